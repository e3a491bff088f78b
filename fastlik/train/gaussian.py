"""The Gaussian likelihood.

The network works on standardised targets. Its outputs are the means and, if heteroscedastic, then
the log sigmas. A closed-form `shift` is added to log sigma afterwards: for a constant sigma that is
the whole of it, and otherwise it corrects the overconfidence that comes of fitting.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from fastlik import _core
from fastlik._inputs import column_names
from fastlik.train.checks import check_flag
from fastlik.train.head import Head, Loss, Saved
from fastlik.train.records import TINY, Array, as_numbers, explain_bad_input
from fastlik.train.scaling import column_statistics

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# An exact fit, as of a constant target, must still have a density.
MIN_MEAN_SQUARE = float(np.finfo(np.float64).eps) ** 2


@dataclass(frozen=True)
class Gaussian:
    """Real targets, `(n,)` or `(n, d)`, with independent normal errors.

    Each target column has one sigma or, if `heteroscedastic`, a sigma that depends on the record.
    """

    heteroscedastic: bool = False

    def __post_init__(self) -> None:
        check_flag(self.heteroscedastic, "heteroscedastic")

    def make_head(self, y: Any, weight: Array | None) -> "GaussianHead":
        values = as_numbers(y, "y")
        if values.ndim > 2 or values.size == 0:
            raise ValueError(f"y must have shape (n,) or (n, d), not {values.shape}")
        columns = column_statistics(values, weight, "y", column_names(y))
        # A constant column gets so small a scale that the network cannot move its prediction.
        negligible = 1e-9 * np.where(columns.mean == 0, 1, abs(columns.mean))
        scale = np.where(columns.deviation > 0, columns.deviation, np.maximum(negligible, TINY))
        return GaussianHead(
            bool(self.heteroscedastic), values.ndim == 1, columns.mean, scale, np.zeros_like(scale)
        )

    def restore_head(self, saved: Saved) -> "GaussianHead":
        centre, scale, shift = columns = np.array(
            [saved("centre"), saved("scale"), saved("shift")], np.float64
        )
        is_scalar = bool(saved("is_scalar"))
        if centre.ndim != 1 or (is_scalar and len(centre) != 1):
            raise ValueError("its targets' shape is inconsistent")
        if not (np.isfinite(columns).all() and (scale > 0).all()):
            raise ValueError("its targets' scaling is not finite and positive")
        return GaussianHead(self.heteroscedastic, is_scalar, centre, scale, shift)


@dataclass(eq=False)
class GaussianHead(Head):
    heteroscedastic: bool
    is_scalar: bool  # y was (n,)
    centre: Array
    scale: Array
    shift: Array  # a row per member, once joined

    def __post_init__(self) -> None:
        self.width = len(self.centre)
        self.n_outputs = self.width * (2 if self.heteroscedastic else 1)
        self.fits_training_residuals = not self.heteroscedastic
        self.log_units = float(np.log(self.scale).sum())
        self.inverse_scale = 1 / self.scale

    @cached_property
    def gaussians(self) -> _core.Gaussians:
        return _core.Gaussians(self.centre, self.scale, self.shift, self.is_scalar)

    def joined(self, heads: Sequence[Self]) -> Self:
        return replace(self, shift=np.array([head.shift for head in heads]))

    def encode(self, y: Any, name: str = "y") -> Array:
        values = as_numbers(y, name)
        if values.ndim > 2 or math.prod(values.shape[1:]) != self.width:
            expected = "(n,)" if self.is_scalar else f"(n, {self.width})"
            raise ValueError(f"{name} must have shape {expected} as in fit, not {values.shape}")
        try:
            return _core.scale_records(values, self.centre, self.inverse_scale)
        except _core.NonFiniteInput:
            raise explain_bad_input(values, name, column_names(y)) from None

    def loss(self, *, plain: bool) -> Loss:
        if self.heteroscedastic:
            return "heteroscedastic" if plain else "beta_nll"
        return "squared_error"

    def log_likelihoods(self, outputs: Array, target: Array) -> Array:
        return self.gaussians.score(outputs, target, False)[0]

    def log_likelihoods_and_gradients(self, outputs: Array, target: Array) -> tuple[Array, Array]:
        return self.gaussians.score(outputs, target, True)

    def predict(self, outputs: Array) -> Array:
        return self.gaussians.mean(outputs)

    def spread(self, outputs: Array) -> Array:
        return self.gaussians.spread(outputs)

    def sigma(self, outputs: Array) -> Array:
        return self.gaussians.sigma(outputs)

    def interval(self, outputs: Array, level: float) -> tuple[Array, Array]:
        z = NormalDist().inv_cdf((1 - level) / 2)
        return self.gaussians.quantile(outputs, z), self.gaussians.quantile(outputs, -z)

    def errors(self, prediction: Array, y: Any) -> dict[str, float]:
        return squared_error(prediction, as_numbers(y, "y").reshape(prediction.shape))

    def training_score(self, mean_losses: Array) -> float:
        if self.heteroscedastic:
            return -float(mean_losses.sum()) - self.log_units
        return self._best_shift(2 * mean_losses)[1]

    def fit_statistics(self, outputs: Array, target: Array) -> Array:
        """Squared standardised residuals, and then any log sigmas."""
        residuals: Array = target - outputs[0, :, : self.width]
        if not self.heteroscedastic:
            return np.square(residuals)
        log_sigma = np.maximum(outputs[0, :, self.width :], _core.MIN_LOG_SIGMA)
        return np.concatenate([(residuals * np.exp(-log_sigma)) ** 2, log_sigma], axis=1)

    def calibrate(self, mean_statistics: Array) -> tuple[Self, float]:
        shift, score = self._best_shift(mean_statistics[: self.width])
        return replace(self, shift=shift), score - float(mean_statistics[self.width :].sum())

    def _best_shift(self, mean_squares: Array) -> tuple[Array, float]:
        variance = np.maximum(mean_squares, MIN_MEAN_SQUARE)
        shift = 0.5 * np.log(variance)
        loss = float((shift + 0.5 * mean_squares / variance).sum())
        return shift, -loss - self.width * HALF_LOG_TWO_PI - self.log_units

    def in_raw_units(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        factor, offset = self.scale, self.centre
        if self.heteroscedastic:
            factor = np.concatenate([factor, np.ones(self.width)])
            offset = np.concatenate([offset, self.shift + np.log(self.scale)])
        return weights * factor, bias * factor + offset

    def state(self) -> dict[str, Array]:
        return {
            "is_scalar": np.array(self.is_scalar),
            "centre": self.centre,
            "scale": self.scale,
            "shift": self.shift,
        }


def squared_error(prediction: Array, y: Array) -> dict[str, float]:
    return {"squared_error": float(np.square(y - prediction, dtype=np.float64).sum() / len(y))}
