"""Run a snippet in a new interpreter, for what is decided at import or may end the process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import fastlik as fl

SETTINGS = ("FASTLIK_", "OMP_", "GOMP_")


def python(*arguments, **variables):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(SETTINGS)}
    return subprocess.run(
        [sys.executable, *map(textwrap.dedent, arguments)],
        env=environment | variables,
        cwd=Path(fl.__file__).parents[1],  # so that it imports the same fastlik
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )


def output_of(code, **variables):
    finished = python("-c", code, **variables)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()
