"""NumPy, in place wherever it can be."""

from functools import partial

import numpy as np

from bench.boosting import Array, Round
from bench.case import Call

FEW_CLASSES = 64  # NumPy reduces shorter rows quicker as columns, even after a transposing copy


def call(_spec: object, work: Round) -> Call:
    functions = {"gaussian": _gaussian, "binary": _binary, "classes": _classes}
    return partial(functions[work.kind], work)


def _mean(work: Round, losses: Array, of_label: Array | None = None) -> float:
    """`of_label` is each record's class weight."""
    if work.weight is None:
        return losses.sum() / (len(losses) if of_label is None else of_label.sum())
    total = work.weight.sum(dtype=work.dtype) if of_label is None else work.weight @ of_label
    return work.weight @ losses / total


def _weighted(work: Round, gradient: Array, hessian: Array) -> tuple:
    """The records are on the last axis, and are returned on the first."""
    if work.weight is not None:
        gradient *= work.weight
        hessian *= work.weight
    return gradient.T, hessian.T


def _gaussian(work: Round) -> object:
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
        return _mean(work, residual) + work.constant
    hessian[1] = 2
    np.subtract(1, residual, out=residual)
    return _weighted(work, gradient, hessian)


def _binary(work: Round) -> object:
    z, (on_one, mass) = work.scores, work.binary_target(work.y)
    if work.is_metric:
        losses = np.exp(z)  # as though no score could overflow
        np.log1p(losses, out=losses)
        if mass is None:
            losses -= on_one * z
            return _mean(work, losses)
        losses *= mass
        losses -= on_one * z
        zero, one = work.of_class
        return _mean(work, losses, work.y * (one - zero) + zero)
    p = np.negative(z, dtype=work.dtype)
    np.exp(p, out=p)
    p += 1
    np.reciprocal(p, out=p)
    hessian = 1 - p
    if mass is not None:
        p *= mass
    hessian *= p
    p -= on_one
    return _weighted(work, p, hessian)


def _classes(work: Round) -> object:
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
        return _mean(work, losses, work.of_class[labels] if is_weighted else None)
    np.exp(p, out=p)
    p *= mass / p.sum(axis=0)
    hessian = mass - p
    hessian *= p
    hessian *= work.hessian_factor / mass
    if work.label_smoothing:
        p -= work.on_every_class[:, None]
    p[at_label] -= on_label
    return _weighted(work, p, hessian)
