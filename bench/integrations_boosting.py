"""The boosting objectives: `python -m bench.integrations_boosting [uci_concrete.npz ...]`.

With no arguments it times them beside NumPy. Given files, it reports LightGBM's holdout NLL on
each. A file holds `X`, `y`, and `test_idx`: the test rows of each standard split.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import fastlik as fl
from bench.timing import describe_machine, format_seconds, markdown_table, race, verdict
from examples.boosting import fit_and_predict
from fastlik.boosting import cross_entropy_objective, gaussian_objective

Pair = tuple[np.ndarray, np.ndarray]
Objective = Callable[[np.ndarray, np.ndarray], Pair]

LAYOUTS = {"lightgbm": (np.float64, "F"), "xgboost": (np.float32, "C")}
NGBOOST = {"concrete": 3.04, "energy": 0.60, "kin8nm": -0.49, "naval": -5.34}  # arXiv:2405.09536


def numpy_cross_entropy(factor: float, smoothing: float, y: np.ndarray, scores: np.ndarray) -> Pair:
    p = scores - scores.max(axis=1, keepdims=True)
    np.exp(p, out=p)
    p /= p.sum(axis=1, keepdims=True)
    hessian = 1 - p
    hessian *= p
    hessian *= factor
    if smoothing:
        p -= smoothing / scores.shape[1]
    p[np.arange(len(y)), y.astype(np.intp)] -= 1 - smoothing
    return p, hessian


def numpy_binary(y: np.ndarray, scores: np.ndarray) -> Pair:
    p = np.negative(scores)
    np.exp(p, out=p)
    p += 1
    np.reciprocal(p, out=p)
    hessian = 1 - p
    hessian *= p
    p -= y[:, None]
    return p, hessian


def numpy_gaussian(start: tuple[float, float], y: np.ndarray, scores: np.ndarray) -> Pair:
    gradient, hessian = np.empty((2, 2, len(y)), scores.dtype)
    residual = np.subtract(y, start[0], out=gradient[1])
    residual *= -1 / start[1]
    residual += scores[:, 0]
    np.exp(np.multiply(scores[:, 1], -2, out=hessian[0]), out=hessian[0])
    hessian[1] = 2
    residual *= np.multiply(residual, hessian[0], out=gradient[0])
    np.subtract(1, residual, out=residual)
    return gradient.T, hessian.T


def as_handed_over(objective: Objective, y: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Both libraries go on to convert the derivatives to float32."""
    return [part.astype(np.float32, copy=False) for part in objective(y, scores)]


def cases(library: str) -> Iterator[tuple[str, np.ndarray, int, Objective, Objective]]:
    rng = np.random.default_rng(0)
    for rows, classes, smoothing in [
        (2000, 10, 0),
        (500_000, 3, 0),
        (100_000, 10, 0.1),
        (20_000, 100, 0),
    ]:
        factor = 2 if library == "xgboost" else classes / (classes - 1)
        yield (
            f"cross-entropy {rows:,} x {classes}" + ", smoothed" * bool(smoothing),
            rng.integers(classes, size=rows),
            classes,
            cross_entropy_objective(library, classes, label_smoothing=smoothing),
            partial(numpy_cross_entropy, factor, smoothing),
        )
    binary = cross_entropy_objective(library, 2)
    yield "binary 100,000", rng.integers(2, size=100_000), 1, binary, numpy_binary
    for rows in (1000, 10_000, 100_000, 2_000_000):
        y = rng.normal(30, 7, rows)
        objective = gaussian_objective(library, y)
        yield f"Gaussian {rows:,}", y, 2, objective, partial(numpy_gaussian, objective.start)


def report_speed() -> None:
    table, ratios = [], []
    for library, (dtype, order) in LAYOUTS.items():
        for name, y, outputs, *objectives in cases(library):
            scores = np.random.default_rng(1).normal(size=(len(y), outputs)).astype(dtype, order)
            ours, numpy = (
                partial(as_handed_over, objective, y.astype(np.float32), scores)
                for objective in objectives
            )
            np.testing.assert_allclose(
                ours(), numpy(), rtol=1e-3, atol=1e-2 if outputs == 2 else 1e-6
            )
            times = race({"fastlik": ours, "NumPy": numpy}, seconds=0.04)
            ratios.append(times["NumPy"] / times["fastlik"])
            table.append(
                [f"{library}, {name}", *map(format_seconds, times.values()), f"{ratios[-1]:.1f}x"]
            )
    print(describe_machine(), "\n")
    print(markdown_table(["Objective", "fastlik", "NumPy", "Ratio"], table), "\n")
    print(verdict("each is 2x NumPy", f"the least is {min(ratios):.1f}x", min(ratios) >= 2))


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
    for argument in sys.argv[1:]:
        report_quality(Path(argument))
    if not sys.argv[1:]:
        report_speed()
