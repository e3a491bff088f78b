"""The code in the README and the docs runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    code = code_of(page)
    for library in {"dask", "lightgbm", "numba", "torch", "xgboost"}:
        if re.search(rf"^(import|from) .*\b{library}\b", code, re.M):
            pytest.importorskip(library)
    (tmp_path / "page.py").write_text(code)
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(
        r"\]\((?!https?:)([^)#]+)[^)]*\)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    )
    assert not [link for link in links if not (page.parent / link).exists()]
