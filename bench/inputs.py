"""The arrays of a case: seeded, and the same for every contestant."""

import math
from collections.abc import Callable
from functools import partial

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np

from bench.cases import Broadcast, Case

# Keyed by the names of fastlik's arguments, in their order. A scalar is a Python float.
Inputs = dict[str, np.ndarray | float]

SMOOTHING = 0.1
IGNORE_INDEX = -100

_PERIOD = 1_000_003  # random values repeat after this many, so that huge inputs are quick to make


def computing_dtype(case: Case) -> np.dtype:
    return np.dtype("float64" if case.dtype == "float64" else "float32")


def differentiated(case: Case) -> tuple[str, ...]:
    """Return the names of the inputs that the loss has gradients for."""
    return ("mean", case.scale) if case.family == "gaussian_nll" else ("logits",)


def allocator(shape: tuple[int, ...], case: Case) -> Callable[[], np.ndarray]:
    """Return a call that makes a new array in the case's dtype and layout."""
    dtype = np.dtype(case.dtype)
    if case.layout == "sliced" and len(shape) > 1:
        wider = (shape[0], shape[1] + 1, *shape[2:])
        return lambda: np.empty(wider, dtype)[:, :-1]
    if case.layout == "stepped":
        doubled = (*shape[:-1], 2 * shape[-1])
        return lambda: np.empty(doubled, dtype)[..., ::2]
    return partial(np.empty, shape, dtype, "F" if case.layout == "F" else "C")


def empty_columns(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Return two interleaved arrays, as a network with two outputs gives a mean and a scale."""
    both = np.empty((*case.shape, 2), case.dtype)
    return both[..., 0], both[..., 1]


def total_bytes(inputs: Inputs) -> int:
    return sum(np.asarray(value).nbytes for value in inputs.values())


def make_inputs(case: Case) -> Inputs:
    rng = np.random.default_rng(0)
    if case.family == "gaussian_nll":
        return _gaussian_inputs(case, rng)
    logits = _normal(case.shape, rng)
    if case.logits == "spread":
        logits *= 30  # most exponentials underflow, some through the subnormals
    if case.logits == "masked":
        logits[_normal(case.shape, rng) < 1.28] = -np.inf  # nine in ten
    axis = -1 if case.axis is None else case.axis
    labels = rng.integers(case.shape[axis], size=np.delete(case.shape, axis))
    if case.ignored:
        ignored = rng.random(labels.shape) < 0.2
        ignored.flat[0] = False  # never all of them
        labels[ignored] = 0  # where peers look, before they multiply by 0: keep it finite
    if case.logits == "masked":
        np.put_along_axis(logits, np.expand_dims(labels, axis), 1, axis)
    if case.family != "cross_entropy":
        return {"x": _laid_out(logits, case)}

    inputs = {"logits": _laid_out(logits, case), "target": labels}
    if case.ignored:
        labels[ignored] = IGNORE_INDEX
    if case.target == "soft":
        target = _normal(case.shape, rng).astype(computing_dtype(case), copy=False)
        np.exp(target, out=target)
        target *= np.isfinite(logits)
        target /= target.sum(axis, np.float64, keepdims=True)
        inputs["target"] = _laid_out(target, case)
    if case.sample_weight:
        inputs["sample_weight"] = _weights(labels.shape, case, rng)
    if case.class_weight:
        inputs["class_weight"] = _weights(case.shape[axis], case, rng)
    return inputs


def _gaussian_inputs(case: Case, rng: np.random.Generator) -> Inputs:
    def values(per: Broadcast) -> np.ndarray:
        rows = (case.shape[0],) + (1,) * (len(case.shape) - 1)
        shapes = {"full": case.shape, "scalar": (), "row": rows, "column": case.shape[-1:]}
        return _normal(shapes[per], rng)

    mean, scale = values(case.mean_per), 0.3 * values(case.scale_per)
    if not case.scale.startswith("log"):
        scale = np.exp(scale)
    # Off-centre, so that the terms of a summed gradient do not cancel and it can be compared.
    target = values("full") + 4
    inputs = {
        name: _laid_out(array, case) if array.ndim else float(array)
        for name, array in (("mean", mean), ("target", target), (case.scale, scale))
    }
    if case.layout == "columns":
        inputs["mean"], inputs[case.scale] = empty_columns(case)
        inputs["mean"][...], inputs[case.scale][...] = mean, scale
    if case.sample_weight:
        inputs["sample_weight"] = _weights(case.shape[0], case, rng)
    return inputs


def _normal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return np.resize(rng.standard_normal(min(math.prod(shape), _PERIOD), np.float32), shape)


def _weights(shape: int | tuple[int, ...], case: Case, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(0.5, 2, shape).astype(computing_dtype(case))


def _laid_out(values: np.ndarray, case: Case) -> np.ndarray:
    array = allocator(values.shape, case)()
    array[...] = values
    return array
