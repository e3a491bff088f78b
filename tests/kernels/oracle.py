"""A plain NumPy twin of each kernel, in a wider type, with the error that the kernel may make.

Each function takes the kernel's arguments (less `out`) and returns an `Expected` for each of the
kernel's results. The accuracy rule of docs/accuracy.md is written here and nowhere else.
Call under `np.errstate(all="ignore")`: infinities and NaN are ordinary values here.
"""

import math
from functools import partial
from typing import NamedTuple

import ml_dtypes
import numpy as np

from . import exact
from .likelihoods import LIKELIHOODS

F16, BF16, F32, F64 = map(np.dtype, ["float16", ml_dtypes.bfloat16, "float32", "float64"])
FINFO = {dtype: ml_dtypes.finfo(dtype) for dtype in (F16, BF16, F32, F64)}
WIDER = {F32: F64, F64: np.dtype(np.longdouble)}
HALF_LOG_2PI = np.longdouble("0.918938533204672741780329736405617640")
ULPS = 8


class RejectedError(Exception):
    """The kernel must raise a ValueError that names this argument."""


class Expected(NamedTuple):
    value: np.ndarray
    slack: np.ndarray  # the absolute error allowed
    dtype: object  # `float` for a Python float
    unspecified: object = False  # where an intermediate overflows, so that nothing is promised


def float_type(x, default=None):
    """An array's float type in native byte order; `default` for integers and Python numbers."""
    if not isinstance(x, np.ndarray):
        return default
    dtype = x.dtype if x.dtype.isnative else x.dtype.newbyteorder()
    return dtype if dtype in FINFO else default


def computing_type(*arrays):
    sizes = [dtype.itemsize for dtype in map(float_type, arrays) if dtype is not None]
    return F32 if max(sizes, default=8) < 8 else F64


def ulp(value, dtype):
    """The spacing of `dtype` at `value`."""
    info = FINFO[dtype]
    exponent = np.frexp(np.maximum(abs(value), float(info.tiny)))[1]
    return np.ldexp(value.dtype.type(float(info.eps)), exponent - 1)


def _flushable(value, computing, slack=0):
    """|value| where, give or take `slack`, it is below the normal range and so may be 0."""
    size = abs(value)
    return np.where(size - slack < 1.001 * float(FINFO[computing].tiny), size, 0)


def _stored(value, slack, computing, dtype, unspecified=False):
    """A result of type `dtype`: narrowing from the computing type may cost one more unit."""
    near_underflow = np.minimum(slack, 2 * float(FINFO[computing].tiny))
    slack = slack + _flushable(value, computing, near_underflow)
    if dtype != computing:
        slack = slack + ulp(value, dtype)
    return Expected(value, slack, dtype, unspecified)


def _leading(sample_weight, shape, wide):
    weight = np.asarray(1 if sample_weight is None else sample_weight).astype(wide)
    return np.ones(shape, wide) * weight.reshape(weight.shape + (1,) * (len(shape) - weight.ndim))


def _sum_overflows(size):
    """Whether finite terms of this total magnitude can overflow a float64 sum on the way."""
    return (size > FINFO[F64].max) & (size < np.inf)


def _reduced(loss, slack, total, reduction, computing, unspecified=np.False_):
    each = _stored(loss, slack, computing, computing, unspecified)
    if reduction == "none":
        return each
    divisor = (total or np.nan) if reduction == "mean" else 1
    size = abs(loss).sum()
    slack = each.slack.sum() + float(FINFO[F64].eps) * size
    unspecified = unspecified.any() | _sum_overflows(size)
    return Expected(loss.sum() / divisor, slack / divisor, float, unspecified)


def _gradient_factor(total, reduction):
    return 1 if reduction != "mean" else 1 / total if total else 0


class _Softmax:
    """Everything about the softmax over the last axis; per-row values keep that axis."""

    def __init__(self, x):
        self.computing = computing = computing_type(x)
        self.dtype = float_type(x, F64)
        self.eps = float(FINFO[computing].eps)
        x = x.astype(computing).astype(WIDER[computing])
        self.max = x.max(-1, keepdims=True, initial=-np.inf)
        self.undefined = ~np.isfinite(self.max)
        shifted = np.where(self.undefined, np.nan, x - self.max)
        top = shifted == 0
        top &= top.cumsum(-1) == 1
        exps = np.exp(shifted)
        lesser = np.where(top, 0, exps)
        rest = lesser.sum(-1, keepdims=True)
        self.log_sum = np.log1p(rest)
        self.p = exps / (1 + rest)
        self.complement = np.where(top, rest / (1 + rest), 1 - self.p)
        self.surprise = self.log_sum - shifted

        # Rounding x - max costs exp |x - max| ULP, until it underflows. The top class's loss and
        # gradient are made of the other classes' terms, and inherit their mean distance.
        gap = np.minimum(-shifted, -math.log(FINFO[computing].tiny))
        self.rest_ulps = ULPS + np.where(rest > 0, (lesser * gap).sum(-1, keepdims=True) / rest, 0)
        self.p_ulps = ULPS + gap
        self.label_ulps = np.where(top, self.rest_ulps, self.p_ulps)
        self.flushed = _flushable(self.p, computing)
        self.flushed_mass = self.flushed.sum(-1, keepdims=True)


def _over_axes(x, axis):
    """The softmax of `x` over `axis` (an int, a tuple or None), and how to restore x's shape."""
    x = np.asarray(x)
    axes = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    axes = sorted(a % x.ndim for a in axes)
    order = [a for a in range(x.ndim) if a not in axes] + axes
    moved = x.transpose(order)
    records, classes = moved.shape[: x.ndim - len(axes)], moved.shape[x.ndim - len(axes) :]
    inverse = [order.index(a) for a in range(x.ndim)]
    rows = _Softmax(moved.reshape(*records, math.prod(classes)))
    return rows, tuple(axes), lambda a: a.reshape(moved.shape).transpose(inverse)


def softmax(x, axis=-1):
    rows, _, restore = _over_axes(x, axis)
    slack = rows.p_ulps * ulp(rows.p, rows.computing)
    return _stored(restore(rows.p), restore(slack), rows.computing, rows.dtype)


def log_softmax(x, axis=-1):
    rows, _, restore = _over_axes(x, axis)
    slack = rows.label_ulps * ulp(rows.surprise, rows.computing) + rows.flushed_mass
    return _stored(restore(-rows.surprise), restore(slack), rows.computing, rows.dtype)


def logsumexp(x, axis=None, *, keepdims=False):
    rows, axes, _ = _over_axes(x, axis)
    value = np.where(rows.undefined, rows.max, rows.max + rows.log_sum)[..., 0]
    slack = rows.eps * (ULPS * abs(rows.max) + rows.rest_ulps * rows.log_sum) + rows.flushed_mass
    slack = slack[..., 0]
    if keepdims:
        value, slack = np.expand_dims(value, axes), np.expand_dims(slack, axes)
    return _stored(value, slack, rows.computing, rows.computing)


def _target_rows(target, logits, axis, weighted, ignore_index, wide):
    """The target as rows over the last axis, all zero in a skipped record."""
    if target.shape == logits.shape:
        rows = np.moveaxis(target, axis, -1).astype(F64).astype(wide)
        rows = np.where(weighted, rows, 0)
        if ((rows < 0) | (rows == np.inf)).any():
            raise RejectedError("target")
        return rows
    labels = target.astype(F64)[..., None]
    used = weighted & (labels != (np.nan if ignore_index is None else ignore_index))
    rows = used & (labels == np.arange(logits.shape[axis]))
    if (used != rows.any(-1, keepdims=True)).any():
        raise RejectedError("target")
    return rows.astype(wide)


def cross_entropy_and_grad(
    logits,
    target,
    *,
    axis=-1,
    reduction="mean",
    sample_weight=None,
    class_weight=None,
    label_smoothing=0.0,
    ignore_index=-100,
):
    logits, target = np.asarray(logits), np.asarray(target)
    rows = _Softmax(np.moveaxis(logits, axis, -1))
    computing, wide, classes = rows.computing, rows.p.dtype, logits.shape[axis]
    weight = _leading(sample_weight, rows.p.shape[:-1], wide)[..., None]
    t = _target_rows(target, logits, axis, weight != 0, ignore_index, wide)
    mass = t.sum(-1, keepdims=True)
    live = mass != 0
    w = 1 if class_weight is None else np.asarray(class_weight).astype(wide)
    smoothing = wide.type(label_smoothing)
    c = w * ((1 - smoothing) * t + smoothing * mass / classes)
    c_sum = c.sum(-1, keepdims=True)

    # A NaN target has no class weight of its own, and must not spoil the other records' gradients.
    share = 1 if class_weight is None else (w * t).sum(-1, keepdims=True) / mass
    unknown_total = reduction == "mean" and (live & np.isnan(share)).any() and np.any(w)
    total = 1 if unknown_total else np.nansum(weight * share * live)
    factor = weight * _gradient_factor(total, reduction)

    terms = np.where(c == 0, 0, c * rows.surprise)
    loss = weight * np.where(rows.undefined, np.nan, terms.sum(-1, keepdims=True))
    if target.shape != logits.shape and label_smoothing == 0:
        label = t == 1
        loss_slack = (t * rows.label_ulps).sum(-1, keepdims=True) * ulp(loss, computing)
        grad = factor * c_sum * np.where(label, -rows.complement, rows.p)
        slack = np.where(label, rows.label_ulps, rows.p_ulps) * ulp(grad, computing)
        slack += abs(factor) * c_sum * np.where(label, rows.flushed_mass, 0)
    else:
        loss_slack = abs(weight) * rows.eps * (rows.label_ulps * terms).sum(-1, keepdims=True)
        loss_slack += ULPS * float(FINFO[computing].smallest_subnormal)
        grad = factor * (c_sum * rows.p - c)
        slack = abs(factor) * rows.eps * (rows.p_ulps * c_sum * rows.p + ULPS * c)
        slack += ULPS * float(FINFO[computing].smallest_subnormal)

    # Before sample weights, a probability or its product with c may underflow to 0.
    lost = c_sum * rows.flushed_mass
    loss_slack += abs(weight) * (lost + _flushable(c_sum * rows.log_sum, computing, lost))
    lost = c_sum * rows.flushed + _flushable(c_sum * np.minimum(rows.p, rows.complement), computing)
    slack += np.inf if unknown_total else abs(factor) * lost

    moves = live & (factor != 0)  # a mean over no weight has no gradient, even in a NaN row
    loss, loss_slack = (np.where(live, a, 0)[..., 0] for a in (loss, loss_slack))
    grad, slack = (np.moveaxis(np.where(moves, a, 0), -1, axis) for a in (grad, slack))
    return (
        _reduced(loss, loss_slack, total, reduction, computing),
        _stored(grad, slack, computing, rows.dtype),
    )


def cross_entropy(logits, target, **options):
    return cross_entropy_and_grad(logits, target, **options)[0]


def _summed_to(shape, terms):
    """Undo broadcasting from `shape`."""
    padded = (1,) * (terms.ndim - len(shape)) + shape
    return terms.sum(tuple(a for a, n in enumerate(padded) if n == 1)).reshape(shape)


def _gradient_for(argument, term, slack, unspecified, computing):
    """Sum each element's terms back to the shape of `argument`."""
    # Each float64 addition may round by half an eps, but the error must not grow past a tile.
    additions = min(term.size // max(np.size(argument), 1) - 1, 1024)
    slack = slack + additions * float(FINFO[F64].eps) / 2 * abs(term)
    term, slack, unspecified, size = (
        _summed_to(np.shape(argument), a) for a in (term, slack, unspecified, abs(term))
    )
    unspecified = (unspecified > 0) | _sum_overflows(size)
    return _stored(term, slack, computing, float_type(argument, computing), unspecified)


def gaussian_nll_and_grad(mean, target, *, reduction="mean", sample_weight=None, **scales):
    ((form, scale),) = scales.items()
    computing = computing_type(mean, target, scale)
    wide, info = WIDER[computing], FINFO[computing]
    m, y, s = (np.asarray(a).astype(computing).astype(wide) for a in (mean, target, scale))
    weight = _leading(sample_weight, y.shape, wide)
    live, total = weight != 0, weight.sum()
    factor = weight * _gradient_factor(total, reduction)

    power = 2 if form.endswith("var") else 1  # the scale is sigma to this power, or the log of it
    if form.startswith("log"):
        log_sigma, slope, sigma = s / power, 1 / power, np.exp(s / power)
    elif (live & (s <= 0)).any():
        raise RejectedError(form)
    else:
        log_sigma, slope, sigma = (
            np.log(s) / power,
            1 / (power * s),
            np.sqrt(s) if power == 2 else s,
        )
    residual = m - y
    is_exact = (residual == 0) & (sigma == 0)  # the true sigma is positive, however small
    z = np.where(is_exact, 0, residual / sigma)
    pull = np.where(is_exact, 0, z / sigma)
    no_limit = live & ((log_sigma == -np.inf) | (np.isinf(residual) & np.isinf(sigma)))

    def weighted(by, value, size):
        """Weighted terms and their slack, from the magnitude `size` of what each is made of."""
        term = np.where(live, by * value, 0)
        slack = abs(by) * (ULPS * float(info.eps) * size + _flushable(value, computing))
        slack = slack + _flushable(term, computing) + ULPS * float(info.smallest_subnormal)
        largest = np.maximum(np.maximum(z * z, size), abs(term))
        overflows = live & (largest > 0.999 * float(info.max)) & np.isfinite(residual)
        return term, np.where(live, slack, 0), overflows | no_limit

    def gradient(argument, value, size):
        return _gradient_for(argument, *weighted(factor, value, size), computing)

    # The spacing of a subnormal residual is more than eps times its size.
    coarseness = np.where(residual == 0, 1, np.maximum(1, float(info.tiny) / abs(residual) / ULPS))
    constant = HALF_LOG_2PI.astype(wide) + z * z / 2
    loss, slack, unspecified = weighted(weight, constant + log_sigma, constant + abs(log_sigma))
    return (
        _reduced(loss, slack, total, reduction, computing, unspecified),
        gradient(mean, pull, abs(pull) * coarseness),
        gradient(scale, slope * (1 - z * z), slope * (1 + z * z)),
    )


def gaussian_nll(mean, target, **options):
    return gaussian_nll_and_grad(mean, target, **options)[0]


def _from_mpmath(likelihood, with_gradient, *args, reduction="mean", sample_weight=None, **named):
    """For a likelihood that has no twin above."""
    named |= zip((likelihood.parameters[0], "target"), args, strict=False)
    given = [named[name] for name in ("target", *likelihood.parameters)]
    computing = computing_type(*given)
    wide, info = WIDER[computing], FINFO[computing]
    y, *parameters = (np.asarray(a).astype(computing).astype(F64) for a in given)
    weight = _leading(sample_weight, y.shape, wide)
    live, total = weight != 0, weight.sum()
    if np.isin(y[live], likelihood.entry.bad_targets).any():
        raise RejectedError("target")

    results = []
    values, sizes = exact.terms(likelihood.name, live, y, *parameters)
    for argument, value, size in zip(given, values, sizes, strict=True):
        by = weight * (_gradient_factor(total, reduction) if results else 1)
        term, overflows = np.asarray(by * value), np.asarray(abs(value) > 0.999 * float(info.max))
        slack = abs(by) * (exact.EPSILONS * float(info.eps) * size + _flushable(value, computing))
        overflows &= reduction != "none" or sample_weight is not None
        if results:
            results.append(_gradient_for(argument, term, slack, overflows, computing))
        else:
            results.append(_reduced(term, slack, total, reduction, computing, overflows))
    return tuple(results) if with_gradient else results[0]


for _each in LIKELIHOODS:
    globals().setdefault(f"{_each}_nll", partial(_from_mpmath, _each, False))
    globals().setdefault(f"{_each}_nll_and_grad", partial(_from_mpmath, _each, True))
