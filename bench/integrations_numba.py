"""The cases of `python -m bench.integrations_sweep numba`: one call from compiled code.

They are the main sweep's, cut down to matrices and vectors. The peer is the loop that one would
otherwise write in Numba, with `fastmath` and no checks. Such calls sit inside the caller's own
parallel loop, so both have one thread.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numba
import numpy as np
from numba.extending import register_jitable

import fastlik.numba as fln
from bench import sweep
from bench.cases import Case
from bench.inputs import SMOOTHING, make_inputs, total_bytes
from bench.integrations_sweep import Contest
from bench.peers import with_numpy
from fastlik.__main__ import HALF_LOG_2PI

Array = np.ndarray

ELEMENTS_PER_TURN = 20_000  # a small call is repeated, so that the call from Python does not count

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
def _gaussian(
    mean: Array, target: Array, log_sigma: Array, d_mean: Array | None, d_scale: Array | None
) -> float:
    return fln.gaussian_nll(mean, target, log_sigma=log_sigma, d_mean=d_mean, d_scale=d_scale)[1]


@register_jitable
def _softmax(x: Array, out: Array) -> None:
    fln.softmax(x, out)


@register_jitable
def _log_softmax(x: Array, out: Array) -> None:
    fln.log_softmax(x, out)


@register_jitable
def _logsumexp(x: Array, out: Array) -> None:
    fln.logsumexp_rows(x, out)


OURS_AND_PEER = {
    "cross_entropy": (_cross_entropy, _cross_entropy_by_hand),
    "gaussian_nll": (_gaussian, _gaussian_by_hand),
    "softmax": (_softmax, _softmax_by_hand),
    "log_softmax": (_log_softmax, _log_softmax_by_hand),
    "logsumexp": (_logsumexp, _logsumexp_by_hand),
}


@cache
def _repeated(function: Callable) -> Callable:
    def repeat(counter: Array, arguments: tuple) -> float | None:
        for _ in range(counter[0] - 1):
            counter[1] += function(*arguments) == -1  # a side effect, so that no call is dropped
        return function(*arguments)

    repeat.__qualname__ = f"repeat{function.__name__}"  # its own file in Numba's cache
    return numba.njit(repeat, cache=True)


@dataclass(frozen=True)
class CompiledCall:
    case: Case
    threads = 1

    def __str__(self) -> str:
        return str(self.case)

    def contest(self) -> Contest:
        case, inputs = self.case, make_inputs(self.case)
        arrays = list(inputs.values())
        if case.family == "gaussian_nll":
            outputs = [np.empty_like(arrays[0]) if case.grad else None for _ in range(2)]
        elif case.family == "logsumexp":
            outputs = [np.empty(case.shape[0], case.dtype)]
        else:
            outputs = [None if case.function == "cross_entropy" else np.empty_like(arrays[0])]
        options = [SMOOTHING * case.smoothing] if case.family == "cross_entropy" else []
        written = [output for output in outputs if output is not None]
        repeats = max(1, ELEMENTS_PER_TURN // (math.prod(case.shape) + 10))

        def call(function: Callable) -> tuple:
            loss = function(np.array([repeats, 0]), (*arrays, *outputs, *options))
            return (*([] if loss is None else [loss]), *written)

        ours, peer = (partial(call, _repeated(each)) for each in OURS_AND_PEER[case.family])
        expected = with_numpy.lookup(case, inputs)()
        sizes = total_bytes(inputs), [output.nbytes for output in written]
        return Contest(ours, {"Numba": peer}, expected, case.dtype, *sizes, repeats, written)


def draw_cases(seed: int, largest_bytes: float) -> Iterator[CompiledCall]:
    for case in sweep.draw_cases(seed, largest_bytes):
        if case.dtype not in ("float32", "float64"):
            continue
        elements = math.prod(case.shape)
        if case.family == "gaussian_nll":
            shape, layout = (elements,), "C" if case.layout in ("F", "sliced") else case.layout
        else:
            classes = case.shape[-1 if case.axis is None else case.axis]
            shape, layout = (elements // classes, classes), case.layout
        plain = Case(case.function, shape, case.dtype, layout, smoothing=case.smoothing)
        # `fastmath` assumes that nothing is infinite.
        yield CompiledCall(replace(plain, logits="spread") if case.logits == "spread" else plain)
