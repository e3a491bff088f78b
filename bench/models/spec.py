"""One call of a model's method, and the data that it is given."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

Likelihood = Literal["categorical", "gaussian", "heteroscedastic"]
Form = Literal["float32", "float64", "uint8", "Fortran", "DataFrame"]
Labels = Literal["indices", "strings", "objects"]

METHODS_WITH_Y = ("fit", "log_likelihood", "input_gradient")


@dataclass(frozen=True)
class Spec:
    method: str
    widths: tuple[int, ...]  # the inputs first, the outputs last
    records: int
    likelihood: Likelihood = "categorical"
    activation: str = "relu"
    dtype: str = "float32"  # the network's
    form: Form = "float32"  # of X
    labels: Labels = "indices"
    members: int = 1
    is_estimator: bool = False  # through fastlik.sklearn
    batch_size: int = 1
    epochs: int = 1

    @property
    def weights(self) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths))

    @property
    def targets(self) -> int:
        return self.widths[-1] // (2 if self.likelihood == "heteroscedastic" else 1)

    def __str__(self) -> str:
        words = [
            "sklearn." * self.is_estimator + self.method,
            f"{self.members} x {'-'.join(map(str, self.widths))}".removeprefix("1 x "),
            self.likelihood * (self.likelihood != "categorical"),
            self.activation * (self.activation != "relu"),
            self.dtype,
            f"n={self.records:,}",
            f"X={self.form}" * (self.form != self.dtype),
            self.labels * (self.labels != "indices"),
            f"batch={self.batch_size} epochs={self.epochs}" * (self.method == "fit"),
        ]
        return " ".join(filter(None, words))

    def data(self, records: int) -> tuple[Any, np.ndarray]:
        """`X` as the case holds it, and targets that a network can learn: linear functions."""
        rng, features = np.random.default_rng(0), self.widths[0]
        slopes = rng.standard_normal((features, self.targets), np.float32) / features**0.5
        # Within the fences, since the peers get fastlik's weights but not its `transform`.
        x = rng.standard_normal((records, features), np.float32).clip(-3.5, 3.5)
        y = x @ slopes
        if self.likelihood != "categorical":
            return self._hold(x), y + rng.standard_normal(y.shape, np.float32) / 4
        y = y.argmax(1)
        y[: self.targets] = np.arange(self.targets)[:records]  # every class is seen
        if self.labels != "indices":
            names = np.array([f"class {label:03}" for label in range(self.targets)])
            y = names.astype(object if self.labels == "objects" else str)[y]
        return self._hold(x), y

    def _hold(self, x: np.ndarray) -> Any:
        if self.form == "uint8":
            return (x + 3).clip(0).astype(np.uint8)
        if self.form == "Fortran":
            return np.asfortranarray(x, self.dtype)
        if self.form == "DataFrame":
            import pandas as pd

            return pd.DataFrame(x.astype(np.float64)).add_prefix("column ")
        return x.astype(self.form, copy=False)
