"""A boosting round's objective or metric, as one would write it in NumPy, Numba and JAX.

Like fastlik, each computes derivatives in float32 and a metric in the scores' type. None checks its
input. A record's target is `a_k = weight (on_label_k [k = label] + on_every_class_k)`.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import FunctionType

import numba
import numpy as np

from bench.peers.with_jax import jax, jnp
from bench.timing import Call
from fastlik.__main__ import HALF_LOG_2PI

Array = np.ndarray

FEW_CLASSES = 64  # NumPy reduces shorter rows quicker as columns, even after a transposing copy


@dataclass
class Round:
    scores: Array  # 1-D for two classes
    y: Array
    weight: Array | None
    is_metric: bool
    label_smoothing: float = 0
    class_weight: Array | None = None
    hessian_factor: float = 1
    start: tuple[float, float] | None = None  # only the Gaussian has one

    def __post_init__(self) -> None:
        self.dtype = self.scores.dtype if self.is_metric else np.dtype("f4")
        self.kind = "gaussian" if self.start else "binary" if self.scores.ndim == 1 else "classes"
        classes = 2 if self.scores.ndim == 1 else self.scores.shape[1]
        weights = np.ones(classes) if self.class_weight is None else self.class_weight
        self.of_class = weights.astype(self.dtype)
        self.on_label = (1 - self.label_smoothing) * self.of_class
        self.on_every_class = self.label_smoothing / classes * self.of_class
        self.is_plain = self.class_weight is None and not self.label_smoothing
        # What the Gaussian's mean loss has besides the terms that depend on the scores.
        self.constant = math.log(self.start[1]) + HALF_LOG_2PI if self.start else 0

    def binary_target(self, y: Array) -> tuple:
        """The unweighted `a_1` and `a_0 + a_1`; the latter is None where it is 1."""
        (zero, one), (shared_0, shared_1) = self.on_label, self.on_every_class
        on_one = y if self.is_plain else y * one + shared_1
        is_one = self.class_weight is None
        return on_one, None if is_one else y * (one - zero) + (zero + shared_0 + shared_1)


# ---- NumPy, in place wherever it can be ----


def numpy_call(work: Round) -> Call:
    functions = {"gaussian": _numpy_gaussian, "binary": _numpy_binary, "classes": _numpy_classes}
    return partial(functions[work.kind], work)


def _numpy_mean(work: Round, losses: Array, of_label: Array | None = None) -> float:
    """`of_label` is each record's class weight."""
    if work.weight is None:
        return losses.sum() / (len(losses) if of_label is None else of_label.sum())
    total = work.weight.sum(dtype=work.dtype) if of_label is None else work.weight @ of_label
    return work.weight @ losses / total


def _numpy_weighted(work: Round, gradient: Array, hessian: Array) -> tuple:
    """The records are on the last axis, and are returned on the first."""
    if work.weight is not None:
        gradient *= work.weight
        hessian *= work.weight
    return gradient.T, hessian.T


def _numpy_gaussian(work: Round) -> object:
    (offset, unit), (mean, log_sigma) = work.start, work.scores.T
    gradient, hessian = np.empty((2, 2, len(mean)), work.dtype)
    residual = np.subtract(work.y, offset, out=gradient[1])
    residual *= -1 / unit
    residual += mean
    precision = np.exp(np.multiply(log_sigma, -2, out=hessian[0]), out=hessian[0])
    residual *= np.multiply(residual, precision, out=gradient[0])
    if work.is_metric:
        residual *= 0.5
        residual += log_sigma
        return _numpy_mean(work, residual) + work.constant
    hessian[1] = 2
    np.subtract(1, residual, out=residual)
    return _numpy_weighted(work, gradient, hessian)


def _numpy_binary(work: Round) -> object:
    z, (on_one, mass) = work.scores, work.binary_target(work.y)
    if work.is_metric:
        losses = np.exp(z)  # as though no score could overflow
        np.log1p(losses, out=losses)
        if mass is None:
            losses -= on_one * z
            return _numpy_mean(work, losses)
        losses *= mass
        losses -= on_one * z
        zero, one = work.of_class
        return _numpy_mean(work, losses, work.y * (one - zero) + zero)
    p = np.negative(z, dtype=work.dtype)
    np.exp(p, out=p)
    p += 1
    np.reciprocal(p, out=p)
    hessian = 1 - p
    if mass is not None:
        p *= mass
    hessian *= p
    p -= on_one
    return _numpy_weighted(work, p, hessian)


def _numpy_classes(work: Round) -> object:
    order = "C" if len(work.of_class) < FEW_CLASSES else "K"
    p = np.array(work.scores.T, work.dtype, order=order)
    labels = work.y.astype(np.intp)
    at_label = labels, np.arange(len(labels))
    is_weighted = work.class_weight is not None
    on_label = work.on_label[labels] if is_weighted else work.on_label[0]
    mass = on_label + work.on_every_class.sum() if is_weighted else 1
    p -= p.max(axis=0)
    if work.is_metric:
        picked = p[at_label] * on_label
        if work.label_smoothing:
            picked += work.on_every_class @ p
        losses = mass * np.log(np.exp(p, out=p).sum(axis=0)) - picked
        return _numpy_mean(work, losses, work.of_class[labels] if is_weighted else None)
    np.exp(p, out=p)
    p *= mass / p.sum(axis=0)
    hessian = mass - p
    hessian *= p
    hessian *= work.hessian_factor / mass
    if work.label_smoothing:
        p -= work.on_every_class[:, None]
    p[at_label] -= on_label
    return _numpy_weighted(work, p, hessian)


# ---- Numba. An empty `weight` is none, and with an empty `gradient` the mean loss is found. ----


def _gaussian_loop(
    scores: Array,
    y: Array,
    weight: Array,
    start: Array,
    _on_label: Array,
    _on_every_class: Array,
    _factor: float,
    gradient: Array,
    hessian: Array,
) -> float:
    real, total, total_weight = start.dtype.type, 0.0, 0.0
    offset, inverse_unit = start[0], real(1) / start[1]
    for i in numba.prange(len(y)):
        w = real(weight[i]) if len(weight) else real(1)
        residual = real(scores[i, 0]) - (y[i] - offset) * inverse_unit
        precision = w * np.exp(real(-2 * scores[i, 1]))
        if len(gradient):
            gradient[i, 0], gradient[i, 1] = residual * precision, w - residual**2 * precision
            hessian[i, 0], hessian[i, 1] = precision, w + w
        else:
            total += 0.5 * residual**2 * precision + w * scores[i, 1]
            total_weight += w
    return total / total_weight


def _binary_loop(
    scores: Array,
    y: Array,
    weight: Array,
    of_class: Array,
    on_label: Array,
    on_every_class: Array,
    _factor: float,
    gradient: Array,
    hessian: Array,
) -> float:
    real, total, total_weight = of_class.dtype.type, 0.0, 0.0
    spread = on_every_class[0] + on_every_class[1]
    for i in numba.prange(len(y)):
        w = real(weight[i]) if len(weight) else real(1)
        label, z = np.uint32(y[i]), real(scores[i])
        mass, on_one = w * (on_label[label] + spread), w * (y[i] * on_label[1] + on_every_class[1])
        if len(gradient):
            p = real(1) / (real(1) + np.exp(-z))
            gradient[i], hessian[i] = mass * p - on_one, mass * p * (real(1) - p)
        else:
            total += mass * np.log(real(1) + np.exp(z)) - on_one * z
            total_weight += w * of_class[label]
    return total / total_weight


def _classes_loop(
    scores: Array,
    y: Array,
    weight: Array,
    of_class: Array,
    on_label: Array,
    on_every_class: Array,
    factor: float,
    gradient: Array,
    hessian: Array,
) -> float:
    real, total, total_weight = of_class.dtype.type, 0.0, 0.0
    spread, classes = real(0), len(of_class)
    for k in range(classes):
        spread += on_every_class[k]
    for i in numba.prange(len(y)):
        w = real(weight[i]) if len(weight) else real(1)
        label, top, exps, picked = np.uint32(y[i]), scores[i, 0], real(0), real(0)
        mass = w * (on_label[label] + spread)
        for k in range(classes):
            top = max(top, scores[i, k])
        for k in range(classes):
            gap = real(scores[i, k] - top)
            e = np.exp(gap)
            exps += e
            if len(gradient):
                gradient[i, k] = e
            else:
                picked += on_every_class[k] * gap
        if len(gradient):
            for k in range(classes):
                p = gradient[i, k] / exps
                gradient[i, k] = mass * p - w * on_every_class[k]
                hessian[i, k] = real(factor) * mass * p * (real(1) - p)
            gradient[i, label] -= w * on_label[label]
        else:
            total += mass * np.log(exps) - w * (picked + on_label[label] * (scores[i, label] - top))
            total_weight += w * of_class[label]
    return total / total_weight


@cache
def _compiled_loop(kind: str, parallel: bool) -> Callable:
    loop = {"gaussian": _gaussian_loop, "binary": _binary_loop, "classes": _classes_loop}[kind]
    # Numba's cache does not tell serial code from parallel, except by the function's name.
    renamed = FunctionType(loop.__code__, globals())
    renamed.__qualname__ += "_parallel" * parallel
    return numba.njit(renamed, fastmath=True, error_model="numpy", parallel=parallel, cache=True)


def numba_calls(work: Round) -> dict[str, Call]:
    weight = np.empty(0, "f4") if work.weight is None else work.weight
    constants = np.array(work.start, work.dtype) if work.start else work.of_class
    arguments = work.scores, work.y, weight, constants, work.on_label, work.on_every_class
    nothing = np.empty((0,) * work.scores.ndim, "f4")

    def call(parallel: bool) -> Call:
        loop = partial(_compiled_loop(work.kind, parallel), *arguments, float(work.hessian_factor))

        def objective() -> tuple:
            gradient, hessian = np.empty_like(work.scores, "f4"), np.empty_like(work.scores, "f4")
            loop(gradient, hessian)
            return gradient, hessian

        return (lambda: loop(nothing, nothing) + work.constant) if work.is_metric else objective

    has_threads = len(os.sched_getaffinity(0)) > 1
    return {"Numba": call(False)} | ({"Numba, prange": call(True)} if has_threads else {})


# ---- JAX, whose inputs are copied to its own memory untimed. The records are on `axis`. ----


def jax_call(work: Round) -> Call:
    is_transposed = work.scores.ndim == 2 and not work.scores.flags.c_contiguous
    arrays = work.scores.T if is_transposed else work.scores, work.y, work.weight
    program = jax.jit(partial(_jax_round, work, int(is_transposed)))
    run = partial(program, *jax.tree.map(jnp.array, arrays))
    if work.is_metric:
        return lambda: float(run())
    return lambda: tuple(
        np.asarray(part).T if is_transposed else np.asarray(part) for part in run()
    )


def _jax_round(
    work: Round, axis: int, scores: jax.Array, y: jax.Array, weight: jax.Array
) -> object:
    scores, y = scores.astype(work.dtype), y.astype(work.dtype)
    weight = jnp.ones_like(y) if weight is None else weight.astype(work.dtype)
    per_record = partial(jnp.expand_dims, axis=1 - axis) if scores.ndim == 2 else jnp.asarray
    in_mean = weight
    if work.class_weight is not None:
        in_mean *= jnp.asarray(work.of_class)[y.astype(int)]

    if work.kind == "gaussian":
        mean, log_sigma = jnp.unstack(scores, axis=1 - axis)
        residual, precision = mean - (y - work.start[0]) / work.start[1], jnp.exp(-2 * log_sigma)
        losses = 0.5 * residual**2 * precision + log_sigma
        gradient = jnp.stack([residual * precision, 1 - residual**2 * precision], 1 - axis)
        hessian = jnp.stack([precision, jnp.full_like(precision, 2)], 1 - axis)
    elif work.kind == "binary":
        on_one, mass = work.binary_target(y)
        mass, p = 1 if mass is None else mass, jax.nn.sigmoid(scores)
        losses = mass * jax.nn.softplus(scores) - on_one * scores
        gradient, hessian = mass * p - on_one, mass * p * (1 - p)
    else:
        labels, per_class = y.astype(int), partial(np.expand_dims, axis=axis)
        on_label = jnp.asarray(work.on_label)[labels]
        mass, shared = on_label + work.on_every_class.sum(), per_class(work.on_every_class)
        picked = on_label * jnp.take_along_axis(scores, per_record(labels), 1 - axis).ravel()
        if work.label_smoothing:
            picked += (shared * scores).sum(1 - axis)
        losses = mass * jax.nn.logsumexp(scores, 1 - axis) - picked
        p = jax.nn.softmax(scores, 1 - axis)
        is_label = per_class(np.arange(len(work.of_class))) == per_record(labels)
        gradient = per_record(mass) * p - (is_label * per_record(on_label) + shared)
        hessian = work.hessian_factor * per_record(mass) * p * (1 - p)
    if work.is_metric:
        return (weight * losses).sum() / in_mean.sum() + work.constant
    return per_record(weight) * gradient, per_record(weight) * hessian
