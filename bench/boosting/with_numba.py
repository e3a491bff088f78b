"""Numba. An empty `weight` is none, and with an empty `gradient` the mean loss is found."""

import os
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType

import numba
import numpy as np

from bench.boosting import Array, Round
from bench.case import Call


def _gaussian_loop(data: tuple, gradient: Array, hessian: Array) -> float:
    scores, y, weight, start, _, _, _ = data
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


def _binary_loop(data: tuple, gradient: Array, hessian: Array) -> float:
    scores, y, weight, of_class, on_label, on_every_class, _ = data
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


def _classes_loop(data: tuple, gradient: Array, hessian: Array) -> float:
    scores, y, weight, of_class, on_label, on_every_class, factor = data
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


def serial(_spec: object, work: Round, parallel: bool = False) -> Call:
    weight = np.empty(0, "f4") if work.weight is None else work.weight
    constants = np.array(work.start, work.dtype) if work.start else work.of_class
    data = work.scores, work.y, weight, constants, work.on_label, work.on_every_class
    loop = partial(_compiled_loop(work.kind, parallel), (*data, float(work.hessian_factor)))
    nothing = np.empty((0,) * work.scores.ndim, "f4")

    def objective() -> tuple:
        gradient, hessian = np.empty_like(work.scores, "f4"), np.empty_like(work.scores, "f4")
        loop(gradient, hessian)
        return gradient, hessian

    return (lambda: loop(nothing, nothing) + work.constant) if work.is_metric else objective


def in_prange(spec: object, work: Round) -> Call | None:
    return serial(spec, work, parallel=True) if len(os.sched_getaffinity(0)) > 1 else None
