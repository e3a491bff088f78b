"""The real data that the examples share."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn import datasets


class Split(NamedTuple):
    """Records to fit, and records held out to judge the fit."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray


def split(x: np.ndarray, y: np.ndarray, *, holdout: float = 0.25, seed: int = 0) -> Split:
    """Hold out a random share of the records."""
    order = np.random.default_rng(seed).permutation(len(x))
    test, train = np.split(order, [round(holdout * len(x))])
    return Split(x[train], y[train], x[test], y[test])


def load_digits(mnist_path: str | Path | None = None) -> Split:
    """Return handwritten digits as uint8 images `(n, height, width)`, and their labels.

    With no path these are scikit-learn's 1,797 images of 8 x 8 pixels from 0 to 16 (Alpaydin and
    Kaynak). A path names MNIST (LeCun, Cortes and Burges) in the layout of Keras's `mnist.npz`:
    70,000 images of 28 x 28 pixels from 0 to 255.
    """
    if mnist_path is None:
        digits = datasets.load_digits()
        return split(digits.images.astype(np.uint8), digits.target)
    with np.load(mnist_path) as arrays:
        return Split(*(arrays[name] for name in Split._fields))


def load_iris(*, seed: int = 0) -> Split:
    """Return the sepal lengths `(n, 1)` and petal lengths `(n,)` of Fisher's irises, in cm."""
    flowers = datasets.load_iris().data
    return split(flowers[:, :1], flowers[:, 2], seed=seed)
