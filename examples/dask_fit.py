"""Fit a softmax regression to a chunked array on a Dask cluster: `python -m examples.dask_fit`.

Each block gives sums, which add up exactly as one call would. Averaging the blocks' means would
not: blocks differ in size, and one whose rows are all ignored has a mean of NaN.
"""

from collections.abc import Callable
from functools import partial

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from scipy.optimize import minimize

import fastlik as fl
from examples.datasets import load_digits

IGNORED = -100
Sums = tuple[float, np.ndarray, int]


def block_sums(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Sums:
    """One block's summed loss, its gradient, and the number of rows that count."""
    logits = x @ weights
    loss, d_logits = fl.cross_entropy_and_grad(logits, y, reduction="sum", out=logits)
    return loss, x.T @ d_logits, np.count_nonzero(y != IGNORED)


def cluster_sums(x: da.Array, y: da.Array, weights: np.ndarray) -> Sums:
    """The same over all blocks. Only the weights and the sums travel."""
    blocks = zip(x.to_delayed().ravel(), y.to_delayed(), strict=True)
    shared = dask.delayed(weights)
    parts = dask.compute(*(dask.delayed(block_sums)(*block, shared) for block in blocks))
    return tuple(sum(column) for column in zip(*parts, strict=True))


def fit(sums: Callable[[np.ndarray], Sums], shape: tuple[int, int], ridge: float) -> np.ndarray:
    """Minimise the mean loss plus `ridge` times half the squared weights."""

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient, count = sums(flat.reshape(shape))
        return loss / count + ridge / 2 * flat @ flat, gradient.ravel() / count + ridge * flat

    return minimize(objective, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B").x.reshape(
        shape
    )


def fit_on_cluster(x: da.Array, y: da.Array, classes: int, ridge: float) -> np.ndarray:
    x = x.rechunk({1: -1})  # a block needs whole rows, and the same rows of y
    x, y = dask.persist(x, y.rechunk(x.chunks[:1]))
    return fit(partial(cluster_sums, x, y), (x.shape[1], classes), ridge)


def local_cluster() -> LocalCluster:
    return LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")


def main() -> None:
    digits = load_digits()
    x, y = digits.x_train.reshape(-1, 64) / 16, digits.y_train.copy()
    y[::7] = IGNORED
    with local_cluster() as cluster, Client(cluster):
        chunked = da.from_array(x, chunks=(500, 64)), da.from_array(y)
        weights = fit_on_cluster(*chunked, classes=10, ridge=0.01)
    alone = fit(partial(block_sums, x, y), (64, 10), ridge=0.01)
    holdout = fl.cross_entropy(digits.x_test.reshape(-1, 64) / 16 @ weights, digits.y_test)
    print(f"holdout log likelihood: {-holdout:.4f}")
    print(f"largest difference from the fit in one process: {abs(weights - alone).max():.1e}")


if __name__ == "__main__":
    main()
