"""The arrays of a case: seeded, and the same for every contestant."""

import math
from collections.abc import Callable
from functools import partial

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np

from bench.kernels.likelihoods import LIKELIHOODS
from bench.kernels.spec import Broadcast, Spec

# Keyed by the names of fastlik's arguments, in their order. A scalar is a Python float.
Inputs = dict[str, np.ndarray | float]

SMOOTHING = 0.1
IGNORE_INDEX = -100

_PERIOD = 1_000_003  # random values repeat after this many, so that huge inputs are quick to make


def allocator(shape: tuple[int, ...], spec: Spec) -> Callable[[], np.ndarray]:
    """Return a call that makes a new array in the case's dtype and layout."""
    dtype = np.dtype(spec.dtype)
    if spec.layout == "sliced" and len(shape) > 1:
        wider = (shape[0], shape[1] + 1, *shape[2:])
        return lambda: np.empty(wider, dtype)[:, :-1]
    if spec.layout == "stepped":
        doubled = (*shape[:-1], 2 * shape[-1])
        return lambda: np.empty(doubled, dtype)[..., ::2]
    return partial(np.empty, shape, dtype, "F" if spec.layout == "F" else "C")


def column_allocator(spec: Spec) -> Callable[[], tuple]:
    """Return a call that makes interleaved arrays, as a network's outputs hold the parameters."""
    shape, dtype = (*spec.shape, len(spec.parameters)), spec.dtype
    columns = [np.s_[..., column] for column in range(shape[-1])]
    return lambda: tuple(map(np.empty(shape, dtype).__getitem__, columns))


def as_arrays(spec: Spec, inputs: Inputs) -> Inputs:
    """Return the inputs with each Python float as a NumPy scalar of the computing type."""
    scalar = np.dtype(spec.computing_dtype).type
    return {
        name: scalar(value) if type(value) is float else value for name, value in inputs.items()
    }


def make_inputs(spec: Spec) -> Inputs:
    rng = np.random.default_rng(0)
    if spec.elementwise:
        return _elementwise_inputs(spec, rng)
    logits = _normal(spec.shape, rng)
    if spec.logits == "spread":
        logits *= 30  # most exponentials underflow, some through the subnormals
    if spec.logits == "masked":
        logits[_normal(spec.shape, rng) < 1.28] = -np.inf  # nine in ten
    axis = -1 if spec.axis is None else spec.axis
    labels = rng.integers(spec.shape[axis], size=np.delete(spec.shape, axis))
    if spec.ignored:
        ignored = rng.random(labels.shape) < 0.2
        ignored.flat[0] = False  # never all of them
        labels[ignored] = 0  # where peers look, before they multiply by 0: keep it finite
    if spec.logits == "masked":
        np.put_along_axis(logits, np.expand_dims(labels, axis), 1, axis)
    if spec.family != "cross_entropy":
        return {"x": _laid_out(logits, spec)}

    inputs = {"logits": _laid_out(logits, spec), "target": labels}
    if spec.ignored:
        labels[ignored] = IGNORE_INDEX
    if spec.target == "soft":
        target = _normal(spec.shape, rng).astype(spec.computing_dtype, copy=False)
        np.exp(target, out=target)
        target *= np.isfinite(logits)
        target /= target.sum(axis, np.float64, keepdims=True)
        inputs["target"] = _laid_out(target, spec)
    if spec.sample_weight:
        inputs["sample_weight"] = _weights(labels.shape, spec, rng)
    if spec.class_weight:
        inputs["class_weight"] = _weights(spec.shape[axis], spec, rng)
    return inputs


def _elementwise_inputs(spec: Spec, rng: np.random.Generator) -> Inputs:
    def values(per: Broadcast) -> np.ndarray:
        rows = (spec.shape[0],) + (1,) * (len(spec.shape) - 1)
        shapes = {"full": spec.shape, "scalar": (), "row": rows, "column": spec.shape[-1:]}
        return _normal(shapes[per], rng)

    first, *others = spec.parameters
    arrays = {first: values(spec.mean_per), "target": None}
    for name in others:
        draw = 0.3 * values(spec.scale_per)
        arrays[name] = np.exp(draw) if name in ("sigma", "var") else draw
    arrays["target"] = LIKELIHOODS[spec.family].target(values("full"))
    inputs = {name: _laid_out(a, spec) if a.ndim else float(a) for name, a in arrays.items()}
    if spec.layout == "columns":
        for name, column in zip(spec.parameters, column_allocator(spec)(), strict=True):
            inputs[name], column[...] = column, arrays[name]
    if spec.sample_weight:
        inputs["sample_weight"] = _weights(spec.shape[0], spec, rng)
    return inputs


def _normal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return np.resize(rng.standard_normal(min(math.prod(shape), _PERIOD), np.float32), shape)


def _weights(shape: int | tuple[int, ...], spec: Spec, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(0.5, 2, shape).astype(spec.computing_dtype)


def _laid_out(values: np.ndarray, spec: Spec) -> np.ndarray:
    array = allocator(values.shape, spec)()
    array[...] = values
    return array
