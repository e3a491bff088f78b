"""The Gaussian likelihood.

The network works on standardised targets. Its outputs are the means and, if heteroscedastic, then
the log sigmas. A closed-form `shift` is added to log sigma afterwards: for a constant sigma that is
the whole of it, and otherwise it corrects the overconfidence that comes of fitting. A learned
log sigma is first held within `bounds`, since far from the data a network's outputs mean little.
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
from fastlik.train.outliers import cap_on_squares, outlier_limits
from fastlik.train.records import (
    TINY,
    Array,
    as_numbers,
    column_means,
    explain_bad_input,
)
from fastlik.train.scaling import column_statistics

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# An exact fit, as of a constant target, must still have a density.
MIN_MEAN_SQUARE = float(np.finfo(np.float64).eps) ** 2
GROSS_EXCESS = 10  # past so many times the cap, a squared residual counts for less and less
TRIMMED_SHARE = 0.001  # of the data's sigmas, the smallest, which fall below the floor
FLOOR_MARGIN = 4e-6  # so that no record of the data sits on the floor's kink
SIGMA_HEADROOM = 10  # no sigma is more than so many times the data's largest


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
        limits = outlier_limits(values if weight is None else values[weight > 0])
        columns = column_statistics(values, weight, "y", column_names(y), limits)
        # A constant column gets so small a scale that the network cannot move its prediction.
        negligible = 1e-9 * np.where(columns.mean == 0, 1, abs(columns.mean))
        scale = np.where(columns.deviation > 0, columns.deviation, np.maximum(negligible, TINY))
        shift, bounds = np.zeros_like(scale), widest_bounds(len(scale))
        return GaussianHead(
            bool(self.heteroscedastic), values.ndim == 1, columns.mean, scale, shift, bounds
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
        try:
            bounds = saved("bounds").astype(np.float64, casting="equiv")
        except KeyError:  # format version 1
            bounds = widest_bounds(len(centre))
        if (
            bounds.shape != (2, len(centre))
            or not (np.isfinite(bounds[0]) & (bounds[0] <= bounds[1])).all()
        ):
            raise ValueError("its bounds on sigma are inconsistent")
        return GaussianHead(self.heteroscedastic, is_scalar, centre, scale, shift, bounds)


def widest_bounds(width: int) -> Array:
    return np.array([[_core.MIN_LOG_SIGMA] * width, [np.inf] * width])


@dataclass(eq=False)
class GaussianHead(Head):
    heteroscedastic: bool
    is_scalar: bool  # y was (n,)
    centre: Array
    scale: Array
    shift: Array  # a row per member, once joined
    bounds: Array  # the lowest and the highest log sigma before the shift; likewise

    def __post_init__(self) -> None:
        self.width = len(self.centre)
        self.n_outputs = self.width * (2 if self.heteroscedastic else 1)
        self.fits_training_residuals = not self.heteroscedastic
        # A mean's gradient is its residual, over sigma if that is learned.
        self.gradient_size = 1.0 if self.heteroscedastic else float(np.exp(self.shift.max()))
        self.has_bounds = self.heteroscedastic
        self.log_units = float(np.log(self.scale).sum())
        self.inverse_scale = 1 / self.scale

    @cached_property
    def gaussians(self) -> _core.Gaussians:
        low, high = self.bounds
        return _core.Gaussians(self.centre, self.scale, low, high, self.shift, self.is_scalar)

    def joined(self, heads: Sequence[Self]) -> Self:
        bounds = np.stack([head.bounds for head in heads], axis=1)
        return replace(self, shift=np.array([head.shift for head in heads]), bounds=bounds)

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

    def errors(self, prediction: Array, y: Any, weight: Array | None) -> dict[str, float]:
        return squared_error(prediction, as_numbers(y, "y").reshape(prediction.shape), weight)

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

    def calibrate(
        self, statistics: Array, weight: Array | None, *, spent: int | None
    ) -> tuple[Self, float]:
        squares, penalty = statistics[:, : self.width], 0.0
        # Uncapped, sigma would depend on which side of the split an outlier fell.
        if spent is not None and (squares > (cap := cap_on_squares(squares))).any():
            excess = np.maximum(squares / cap, 1)
            penalty = column_means(np.log(excess), weight).sum()  # a larger error is still worse
            squares[:] = np.minimum(squares, cap) * np.minimum(1, GROSS_EXCESS / excess)
        means = column_means(statistics, weight)
        shift, score = self._best_shift(means[: self.width])
        if spent:
            shift -= 0.5 * math.log(max(1 - spent / len(squares), 0.25))
        return replace(self, shift=shift), score - float(means[self.width :].sum() + penalty)

    def bounded(self, outputs: Array, *, trims: bool) -> Self:
        log_sigmas = np.sort(outputs[:, self.width :], axis=0).astype(np.float64)
        lowest = log_sigmas[int(TRIMMED_SHARE * len(outputs)) if trims else 0]
        bounds = np.array([lowest - FLOOR_MARGIN, log_sigmas[-1] + math.log(SIGMA_HEADROOM)])
        return replace(self, bounds=np.fmax(bounds, _core.MIN_LOG_SIGMA))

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
            "bounds": self.bounds,
        }


def squared_error(prediction: Array, y: Array, weight: Array | None) -> dict[str, float]:
    squares = np.square(y - prediction, dtype=np.float64)
    return {"squared_error": float(column_means(squares.reshape(len(y), -1), weight).sum())}
