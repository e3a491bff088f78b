"""LightGBM's holdout NLL with the Gaussian objective, on files such as uci_concrete.npz.

A file holds `X`, `y`, and `test_idx`: the test rows of each standard split.
"""

import argparse
from pathlib import Path

import numpy as np

import fastlik as fl
from bench.timing import verdict
from examples.boosting import fit_and_predict

NGBOOST = {"concrete": 3.04, "energy": 0.60, "kin8nm": -0.49, "naval": -5.34}  # arXiv:2405.09536


def report_quality(path: Path) -> None:
    with np.load(path) as arrays:
        x, y, splits = arrays["X"], arrays["y"], arrays["test_idx"]
    losses = []
    for test in splits:
        train = np.setdiff1d(np.arange(len(y)), test)
        mean, sigma = fit_and_predict(x[train], y[train], x[test], num_threads=1)
        losses.append(fl.gaussian_nll(mean, y[test], sigma=sigma))
    nll, error = np.mean(losses), np.std(losses, ddof=1) / np.sqrt(len(losses))
    published = NGBOOST[path.stem.removeprefix("uci_")]
    target = f"{path.stem}: within 0.05 of NGBoost's {published}"
    print(verdict(target, f"{nll:.3f} +- {error:.3f}", nll <= published + 0.05))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.integrations_quality", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    for file in parser.parse_args().files:
        report_quality(file)
