"""Calls from code compiled by Numba: of `fastlik.numba`, and of the loop that one would otherwise
write, with `fastmath` and no checks."""

from collections.abc import Callable
from functools import cache, partial

import numba
import numpy as np
from numba.extending import register_jitable

import fastlik.numba as fln
from bench.case import Call
from bench.kernels.inputs import SMOOTHING
from bench.kernels.likelihoods import Array
from bench.kernels.spec import Spec
from fastlik.__main__ import HALF_LOG_2PI

by_hand = register_jitable(fastmath=True, error_model="numpy", forceinline=True)

# In each function an `out` of None means the loss alone, and the result is the mean loss.


@by_hand
def _largest(row: Array) -> float:
    top = row[0]
    for k in range(len(row)):
        top = max(top, row[k])
    return top


@by_hand
def row_cross_entropy(
    x: Array, label: int, out: Array | None, smoothing: float, share: float
) -> float:
    """The row's loss, and `share` of its gradient."""
    real, top = x.dtype.type, _largest(x)
    exps, gaps, on_each = real(0), real(0), smoothing / len(x)
    for k in range(len(x)):
        e = np.exp(x[k] - top)
        exps += e
        if out is not None:
            out[k] = e
    for k in range(len(x) if smoothing else 0):
        gaps += top - x[k]
    if out is not None:
        scale, shared = real(share) / exps, real(share * on_each)
        for k in range(len(x)):
            out[k] = out[k] * scale - shared
        out[label] -= real(share * (1 - smoothing))
    return np.log(exps) + (1 - smoothing) * (top - x[label]) + on_each * gaps


@by_hand
def _cross_entropy_by_hand(
    logits: Array, labels: Array, out: Array | None, smoothing: float
) -> float:
    total, share = 0.0, 1 / len(logits)
    for i in range(len(logits)):
        if out is None:
            total += row_cross_entropy(logits[i], labels[i], None, smoothing, share)
        else:
            total += row_cross_entropy(logits[i], labels[i], out[i], smoothing, share)
    return total * share


@by_hand
def _gaussian_by_hand(
    mean: Array, target: Array, log_sigma: Array, d_mean: Array | None, d_log_sigma: Array | None
) -> float:
    real, total = mean.dtype.type, 0.0
    scale = real(1 / len(mean))
    for i in range(len(mean)):
        inverse = np.exp(-log_sigma[i])
        z = (mean[i] - target[i]) * inverse
        total += real(0.5) * z * z + log_sigma[i]
        if d_mean is not None:
            d_mean[i], d_log_sigma[i] = scale * z * inverse, scale * (real(1) - z * z)
    return total / len(mean) + HALF_LOG_2PI


@by_hand
def _softmax_by_hand(x: Array, out: Array) -> None:
    for i in range(len(x)):
        top, exps = _largest(x[i]), x.dtype.type(0)
        for k in range(x.shape[1]):
            out[i, k] = np.exp(x[i, k] - top)
            exps += out[i, k]
        for k in range(x.shape[1]):
            out[i, k] /= exps


@by_hand
def _row_logsumexp(row: Array) -> float:
    top, exps = _largest(row), row.dtype.type(0)
    for k in range(len(row)):
        exps += np.exp(row[k] - top)
    return top + np.log(exps)


@by_hand
def _log_softmax_by_hand(x: Array, out: Array) -> None:
    for i in range(len(x)):
        total = _row_logsumexp(x[i])
        for k in range(x.shape[1]):
            out[i, k] = x[i, k] - total


@by_hand
def _logsumexp_by_hand(x: Array, out: Array) -> None:
    for i in range(len(x)):
        out[i] = _row_logsumexp(x[i])


@register_jitable
def _cross_entropy(logits: Array, labels: Array, out: Array | None, smoothing: float) -> float:
    return fln.cross_entropy(logits, labels, out, label_smoothing=smoothing)[1]


@register_jitable
def _gaussian(mean: Array, y: Array, log_sigma: Array, d_mean: Array, d_scale: Array) -> float:
    return fln.gaussian_nll(mean, y, log_sigma=log_sigma, d_mean=d_mean, d_scale=d_scale)[1]


_OURS_AND_PEER = {
    "cross_entropy": (_cross_entropy, _cross_entropy_by_hand),
    "gaussian_nll": (_gaussian, _gaussian_by_hand),
    "softmax": (fln.softmax, _softmax_by_hand),
    "log_softmax": (fln.log_softmax, _log_softmax_by_hand),
    "logsumexp": (fln.logsumexp_rows, _logsumexp_by_hand),
}


@cache
def _repeated(function: Callable) -> Callable:
    def repeat(counter: Array, arguments: tuple) -> float | None:
        for _ in range(counter[0] - 1):
            counter[1] += function(*arguments) == -1  # a side effect, so that no call is dropped
        return function(*arguments)

    repeat.__qualname__ = f"repeat{function.__name__}"  # its own file in Numba's cache
    return numba.njit(repeat, cache=True)


def _whole_call(is_peer: bool, spec: Spec, work: tuple[dict, list, int]) -> Call:
    inputs, outputs, repeats = work
    function, has_loss = _repeated(_OURS_AND_PEER[spec.family][is_peer]), "target" in inputs
    options = [SMOOTHING * spec.smoothing] if spec.family == "cross_entropy" else []
    arguments = *inputs.values(), *outputs, *options
    written = [output for output in outputs if output is not None]
    for output in written:
        output.fill(np.nan)  # the contestants share it

    def call() -> tuple:
        loss = function(np.array([repeats, 0]), arguments)
        return (loss, *written) if has_loss else tuple(written)

    return call


ours, peer = partial(_whole_call, False), partial(_whole_call, True)


def our_rows(logits: Array, labels: Array, gradient: Array) -> float:
    total = 0.0
    for row in numba.prange(len(logits)):
        total += fln.cross_entropy(logits[row], labels[row], out=gradient[row])[1]
    return total


def peer_rows(logits: Array, labels: Array, gradient: Array) -> float:
    total = 0.0
    for row in numba.prange(len(logits)):
        total += row_cross_entropy(logits[row], labels[row], gradient[row], 0.0, 1.0)
    return total


@cache
def row_loop(is_peer: bool, parallel: bool) -> Callable:
    """Return a compiled loop that makes one call per row."""
    return numba.njit(peer_rows if is_peer else our_rows, fastmath=is_peer, parallel=parallel)
