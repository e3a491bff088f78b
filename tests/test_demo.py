"""The demo runs, and its fits are the right ones."""

import re

import numpy as np
import pytest

import fastlik as fl
from examples import demo
from examples.datasets import load_digits, load_iris


def figures(pattern, output):
    return [float(number) for number in re.findall(pattern + r" (-?[\d.]+)", output)]


def test_iris_fit_is_least_squares_with_the_closed_form_sigma():
    sepal, petal, *_ = load_iris()
    x = sepal ** np.arange(3)
    *w, log_sigma = demo.fit_gaussian(x, petal, fl.gaussian_nll_and_grad).x
    exact = np.linalg.lstsq(x, petal, rcond=None)[0]
    np.testing.assert_allclose(w, exact, rtol=1e-5)
    assert np.exp(log_sigma) == pytest.approx(np.std(petal - x @ exact), rel=1e-6)


def test_digits_load_from_a_file_in_mnists_layout(tmp_path):
    digits = load_digits()
    np.savez(tmp_path / "mnist.npz", **digits._asdict())
    np.testing.assert_equal(load_digits(tmp_path / "mnist.npz"), digits)


def test_demo_fits_well_and_agrees_with_numpy(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["demo"])
    demo.main()
    output = capsys.readouterr().out
    assert fl.info()["isa"] in output
    objectives = figures("objective", output)
    assert objectives[0::2] == pytest.approx(objectives[1::2], abs=1e-3)
    softmax, iris, network = figures("holdout log likelihood", output)
    assert min(softmax, network) > -0.25
    assert iris > -1.5
    assert max(figures("error rate", output)) < 5
