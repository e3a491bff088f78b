"""What happens without an optional library, and the examples with them."""

import importlib
import re

import numpy as np
import pytest

from tests.runtime.process import python


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        (
            "lightgbm",
            "from fastlik import boosting; boosting.gaussian_objective('lightgbm', [0, 1])",
        ),
        ("xgboost", "from fastlik import boosting; boosting.cross_entropy_objective('xgboost', 3)"),
        ("numba", "import fastlik.numba"),
        ("sklearn", "import fastlik.sklearn"),
        ("torch", "import fastlik.torch"),
    ],
)
def test_a_missing_library_names_its_extra(extra, code):
    finished = python("-c", f"import sys; sys.modules[{extra!r}] = None; {code}")
    error = finished.stderr.splitlines()[-1]
    assert error.startswith("ModuleNotFoundError")
    assert f"fastlik[{extra}]" in error


def figures(example, library, capsys):
    pytest.importorskip(library)
    importlib.import_module(f"examples.{example}").main()
    return [float(found) for found in re.findall(r"-?\d+\.\d+(?:e-\d+)?", capsys.readouterr().out)]


def test_the_compiled_callers_agree(capsys):
    in_python, *compiled = figures("compiled_callers", "numba", capsys)
    assert compiled == pytest.approx([in_python] * 2, abs=0.011)


def test_the_booster_beats_a_constant_model(capsys):
    constant, boosted, least_sigma, greatest_sigma = figures("boosting", "lightgbm", capsys)
    assert boosted < constant - 0.1
    assert greatest_sigma > 1.2 * least_sigma


def test_the_cluster_agrees_with_one_process(capsys):
    log_likelihood, difference = figures("dask_fit", "distributed", capsys)
    assert log_likelihood > -np.log(10) / 4  # guessing gives -log(10)
    assert difference < 1e-8
