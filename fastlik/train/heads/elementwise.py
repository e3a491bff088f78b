"""The head of any elementwise likelihood.

The network works on scaled targets. Its outputs are the parameters in turn, with one for each
column of `y`. A parameter that does not depend on the record has only a bias. All but the first are
held within `bounds`, since far from the data a network's outputs mean little.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fastlik import _core, _errors
from fastlik._inputs import column_names
from fastlik.likelihoods.base import Elementwise, Unit
from fastlik.train.data.records import (
    TINY,
    Array,
    as_numbers,
    check_finite,
    column_means,
    explain_bad_input,
)
from fastlik.train.heads.base import Head, Loss, Saved

TRIMMED_SHARE = 0.001  # of the data's scales, the smallest, which fall below the floor
FLOOR_MARGIN = 4e-6  # so that no record of the data sits on the floor's kink
HEADROOM = 10  # no scale is more than so many times the data's largest
STARTING_ERROR = 0.1  # typical of an untrained network's outputs
BISECTIONS = 64


def widest_bounds(count: int) -> Array:
    return np.array([[_core.MIN_LOG_SCALE] * count, [np.inf] * count])


def squared_error(prediction: Array, y: Array, weight: Array | None) -> dict[str, float]:
    squares = np.square(y - prediction, dtype=np.float64)
    return {"squared_error": float(column_means(squares.reshape(len(y), -1), weight).sum())}


def as_targets(likelihood: Elementwise, y: Any, name: str) -> Array:
    values = as_numbers(y, name)
    if values.ndim > 2 or 0 in values.shape[1:]:
        raise ValueError(f"{name} must have shape (n,) or (n, d), not {values.shape}")
    domain = likelihood.description().target_domain
    if domain.excludes(values).any():
        check_finite(values, name, column_names(y))
        raise _errors.outside_domain(name, values, domain, values.shape, None, None)
    return values


def usable_scale(centre: Array, scale: Array) -> Array:
    """A constant column gets so small a scale that the network cannot move its prediction."""
    negligible = 1e-9 * np.where(centre == 0, 1, abs(centre))
    return np.where(scale > 0, scale, np.maximum(negligible, TINY))


@dataclass(eq=False)
class ElementwiseHead(Head):
    likelihood: Elementwise
    is_scalar: bool  # y was (n,)
    centre: Array
    scale: Array
    bounds: Array  # the lowest and highest outputs; with an axis of members second, once joined

    def __post_init__(self) -> None:
        self.width = len(self.centre)
        self.n_outputs = self.width * len(self.likelihood.units)
        self.bias_only = self.n_outputs - self.width * self.likelihood.varying
        self.has_bounds = self.n_outputs > self.width
        self.has_scale = self.likelihood.units[:2] == (Unit.LOCATION, Unit.LOG_SCALE)
        self.log_units = float(np.log(self.scale).sum())
        self.inverse_scale = 1 / self.scale

    @classmethod
    def make(cls, likelihood: Elementwise, y: Any, weight: Array | None) -> Self:
        values = as_targets(likelihood, y, "y")
        check_finite(values, "y", column_names(y))
        weight = np.ones(len(values)) if weight is None else weight
        columns = values.reshape(len(values), -1)[weight > 0].astype(np.float64)
        centre, scale = likelihood.scaling(columns, weight := weight[weight > 0])
        scale = usable_scale(centre, scale)
        bounds = widest_bounds(len(centre) * (len(likelihood.units) - 1))
        head = cls(likelihood, values.ndim == 1, centre, scale, bounds)
        scaled = (columns - centre) / scale
        head.start = np.concatenate(likelihood.best_constant(scaled, weight))
        if head.has_scale:  # training multiplies the gradients by it
            head.gradient_size = 1.0
        else:
            head.measure_gradient(scaled, head.start + STARTING_ERROR, "float64")
        return head

    @classmethod
    def restore(cls, likelihood: Elementwise, saved: Saved) -> Self:
        centre, scale = columns = np.array([saved("centre"), saved("scale")], np.float64)
        is_scalar = bool(saved("is_scalar"))
        if centre.ndim != 1 or (is_scalar and len(centre) != 1):
            raise ValueError("its targets' shape is inconsistent")
        if not (np.isfinite(columns).all() and (scale > 0).all()):
            raise ValueError("its targets' scaling is not finite and positive")
        count = len(centre) * (len(likelihood.units) - 1)
        bounds = saved("bounds").astype(np.float64, casting="equiv") if count else widest_bounds(0)
        has_shape = bounds.shape == (2, count)
        if not (has_shape and (np.isfinite(bounds[0]) & (bounds[0] <= bounds[1])).all()):
            raise ValueError("its bounds on the outputs are inconsistent")
        return cls(likelihood, is_scalar, centre, scale, bounds)

    def state(self) -> dict[str, Array]:
        state = {"is_scalar": np.array(self.is_scalar), "centre": self.centre, "scale": self.scale}
        return state | {"bounds": self.bounds} if self.bounds.size else state

    def joined(self, heads: Sequence[Self]) -> Self:
        return replace(self, bounds=np.stack([head.bounds for head in heads], axis=1))

    def encode(self, y: Any, name: str = "y") -> Array:
        values = as_targets(self.likelihood, y, name)
        if math.prod(values.shape[1:]) != self.width:
            expected = "(n,)" if self.is_scalar else f"(n, {self.width})"
            raise ValueError(f"{name} must have shape {expected} as in fit, not {values.shape}")
        try:
            return _core.scale_records(values, self.centre, self.inverse_scale)
        except _core.NonFiniteInput:
            raise explain_bad_input(values, name, column_names(y)) from None

    def loss(self, *, plain: bool) -> Loss:
        description = self.likelihood.description()
        return _core.CompiledLoss(description, weighs_by_scale=self.has_scale and not plain)

    def bounded(self, outputs: Array, *, trims: bool) -> Self:
        ordered = np.sort(outputs[:, self.width :], axis=0).astype(np.float64)
        lowest = ordered[int(TRIMMED_SHARE * len(outputs)) if trims else 0]
        bounds = np.array([lowest - FLOOR_MARGIN, ordered[-1] + math.log(HEADROOM)])
        return replace(self, bounds=np.fmax(bounds, _core.MIN_LOG_SCALE))

    def training_score(self, mean_losses: Array) -> float:
        return -float(mean_losses.sum()) - self.log_units

    def in_raw_units(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        ones = np.ones(self.width)
        factors = [self.scale if each is Unit.LOCATION else ones for each in self.likelihood.units]
        biases = self.likelihood.in_raw_units(self._split(bias), self.centre, self.scale)
        return weights * np.concatenate(factors), np.concatenate(biases)

    # ---- From outputs to answers ----

    def _split(self, outputs: Array) -> list[Array]:
        return np.split(outputs, len(self.likelihood.units), axis=-1)

    def _held(self, outputs: Array) -> Array:
        held = outputs.astype(np.float64)
        low, high = self.bounds[..., None, :]
        held[..., self.width :] = held[..., self.width :].clip(low, high)
        return held

    def _parameters(self, outputs: Array) -> list[Array]:
        """In y's units, `(members, n, d)` each."""
        scaled = self._split(self._held(outputs))
        return self.likelihood.in_raw_units(scaled, self.centre, self.scale)

    def _like_y(self, columns: Array) -> Array:
        return columns[:, 0] if self.is_scalar else columns

    def _score(self, held: Array, target: Array, *, with_gradient: bool) -> Any:
        return self.likelihood.kernel(with_gradient=with_gradient)(
            target=np.broadcast_to(target, (len(held), *target.shape)),
            reduction="none",
            **dict(zip(self.likelihood.description().parameters, self._split(held), strict=True)),
        )

    def log_likelihoods(self, outputs: Array, target: Array) -> Array:
        losses = self._score(self._held(outputs), target, with_gradient=False)
        return np.asarray(-losses.sum(axis=-1) - self.log_units)

    def log_likelihoods_and_gradients(self, outputs: Array, target: Array) -> tuple[Array, Array]:
        losses, *gradients = self._score(held := self._held(outputs), target, with_gradient=True)
        d_outputs = np.where(held == outputs, np.concatenate(gradients, axis=-1), 0)
        return -losses.sum(axis=-1) - self.log_units, d_outputs

    def predict(self, outputs: Array) -> Array:
        return self._like_y(self.likelihood.mean(*self._parameters(outputs)).mean(axis=0))

    def spread(self, outputs: Array) -> Array:
        return self._like_y(self.likelihood.mean(*self._parameters(outputs)).std(axis=0))

    def sigma(self, outputs: Array) -> Array:
        parameters = self._parameters(outputs)
        within = self.likelihood.variance(*parameters).mean(axis=0)
        return self._like_y(np.sqrt(within + self.likelihood.mean(*parameters).var(axis=0)))

    def interval(self, outputs: Array, level: float) -> tuple[Array, Array]:
        parameters = self._parameters(outputs)
        low, high = (self._quantile((1 + side * level) / 2, parameters) for side in (-1, 1))
        return self._like_y(low), self._like_y(high)

    def _quantile(self, q: float, parameters: list[Array]) -> Array:
        """The mixture's lies between its members' own, and bisection finds it from the cdf."""
        own = self.likelihood.quantile(q, *parameters)
        low, high = own.min(axis=0), own.max(axis=0)
        is_whole = self.likelihood.description().target_domain.is_discrete
        for _ in range(BISECTIONS):
            if not (low < high).any():
                break
            middle = np.floor(low / 2 + high / 2) if is_whole else low / 2 + high / 2
            reaches = self.likelihood.cdf(middle, *parameters).mean(axis=0) >= q
            low = np.where(reaches, low, np.minimum(middle + is_whole, high))
            high = np.where(reaches, middle, high)
        return np.asarray(high)

    def errors(self, prediction: Array, y: Any, weight: Array | None) -> dict[str, float]:
        return squared_error(prediction, as_numbers(y, "y").reshape(prediction.shape), weight)
