"""`python -m fastlik`: what this build runs on, and how it compares with NumPy on this machine.

The NumPy functions here are written with care (in place, labels looked up), and are also the
baselines of the benchmarks and the demo.
"""

import math
import statistics
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastlik as fl

Array = NDArray[Any]
Call = Callable[[], tuple[Any, ...]]

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def numpy_cross_entropy_and_grad(logits: Array, labels: Array) -> tuple[float, Array]:
    """Return the mean cross-entropy of `(n, K)` logits, and its gradient."""
    n = len(logits)
    at_labels = np.arange(n), labels
    grad = logits - logits.max(axis=1, keepdims=True)
    picked = grad[at_labels]
    total = np.exp(grad, out=grad).sum(axis=1)
    loss = float((np.log(total) - picked).sum()) / n
    grad *= (1 / n / total)[:, None]
    grad[at_labels] -= 1 / n
    return loss, grad


def numpy_gaussian_nll_and_grad(
    mean: Array, target: Array, *, log_sigma: Array
) -> tuple[float, Array, Array]:
    """Return the mean Gaussian NLL of three arrays of one shape, and its two gradients."""
    n = target.size
    d_mean = np.exp(-log_sigma)
    z = mean - target
    z *= d_mean
    d_mean *= z
    d_mean *= 1 / n
    z *= z
    loss = (0.5 * float(z.sum()) + float(log_sigma.sum())) / n + HALF_LOG_2PI
    z -= 1
    z *= -1 / n
    return loss, d_mean, z


def _comparisons() -> Iterator[tuple[str, Call, Call]]:
    rng = np.random.default_rng(0)
    for rows, classes in (32, 10), (60_000, 10), (256, 1_000), (64, 50_257):
        logits = rng.standard_normal((rows, classes), dtype=np.float32)
        labels = rng.integers(classes, size=rows)
        yield (
            f"cross-entropy, {rows:,} x {classes:,}",
            partial(numpy_cross_entropy_and_grad, logits, labels),
            partial(fl.cross_entropy_and_grad, logits, labels),
        )
    for size in 64, 100_000:
        mean, target, log_sigma = rng.standard_normal((3, size), dtype=np.float32)
        yield (
            f"Gaussian, {size:,}",
            partial(numpy_gaussian_nll_and_grad, mean, target, log_sigma=log_sigma),
            partial(fl.gaussian_nll_and_grad, mean, target, log_sigma=log_sigma),
        )


def _microseconds(call: Call) -> float:
    calls = math.ceil(0.02 / min(timeit.repeat(call, number=1, repeat=3)))
    return 1e6 * statistics.median(timeit.repeat(call, number=calls, repeat=7)) / calls


def main() -> None:
    for key, value in fl.info().items():
        print(f"{key}: {value}")
    print(f"\n{'float32 loss and gradient':<30}{'NumPy':>14}{'fastlik':>14}{'speed-up':>10}")
    for name, theirs, ours in _comparisons():
        for expected, actual in zip(theirs(), ours(), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())
        slow, fast = _microseconds(theirs), _microseconds(ours)
        print(f"{name:<30}{slow:>11,.1f} us{fast:>11,.1f} us{slow / fast:>9.1f}x")


if __name__ == "__main__":
    main()
