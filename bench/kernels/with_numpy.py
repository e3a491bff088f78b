"""NumPy written with care (in place, gradients by hand), and the same on top of scipy.special."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.case import Call
from bench.kernels import formulas
from bench.kernels.inputs import SMOOTHING, Inputs, as_arrays
from bench.kernels.likelihoods import LIKELIHOODS
from bench.kernels.spec import Spec
from fastlik.__main__ import numpy_cross_entropy_and_grad, numpy_gaussian_nll_and_grad


def lookup(spec: Spec, inputs: Inputs) -> Call:
    """Labels are looked up. This adapter has every case, and the others are checked against it."""
    is_plain = spec.options.keys() <= {"layout", "logits", "api", "threads", "isa"}
    if is_plain and spec.grad and spec.dtype == spec.computing_dtype:
        if spec.family == "gaussian_nll":
            return partial(numpy_gaussian_nll_and_grad, **inputs)
        if spec.family == "cross_entropy" and len(spec.shape) == 2:
            return partial(numpy_cross_entropy_and_grad, *inputs.values())
    if spec.elementwise:
        return _call(partial(_elementwise, LIKELIHOODS[spec.family].by_hand), spec, inputs)
    return _call(_softmax_family if "x" in inputs else _cross_entropy, spec, inputs)


def one_hot(spec: Spec, inputs: Inputs) -> Call | None:
    """The textbook form: log probabilities times one-hot rows, which are built beforehand."""
    if spec.family != "cross_entropy" or spec.target != "labels":
        return None
    classes = formulas.along_classes(np.arange(spec.shape[spec.axis]), spec)
    rows = np.empty_like(inputs["logits"], spec.computing_dtype)
    np.equal(np.expand_dims(inputs["target"], spec.axis), classes, out=rows)
    return _call(partial(_cross_entropy, rows=rows), spec, inputs)


def scipy_special(spec: Spec, inputs: Inputs) -> Call | None:
    from scipy import special

    if spec.elementwise:
        return None
    if spec.family == "cross_entropy":
        return _call(partial(_cross_entropy, log_softmax=special.log_softmax), spec, inputs)
    function = getattr(special, spec.function)
    return _call(lambda spec, arrays: function(arrays["x"], axis=spec.axis), spec, inputs)


def _call(function: Callable, spec: Spec, inputs: Inputs) -> Call:
    """Bind `function`. NumPy's 16-bit arithmetic is slow, so such input is widened first."""
    dtype, inputs = spec.computing_dtype, as_arrays(spec, inputs)
    if dtype == spec.dtype:
        return partial(function, spec, inputs)
    narrow = [name for name, value in inputs.items() if value.dtype == spec.dtype]
    gradient_dtypes = [inputs[name].dtype for name in spec.parameters if spec.grad]

    def widened() -> object:
        result = function(spec, inputs | {name: inputs[name].astype(dtype) for name in narrow})
        if spec.grad:
            return result[0], *(
                d.astype(to) for d, to in zip(result[1:], gradient_dtypes, strict=True)
            )
        return result.astype(spec.dtype) if spec.function.endswith("softmax") else result

    return widened


def _softmax_family(spec: Spec, arrays: Inputs) -> np.ndarray:
    largest = arrays["x"].max(spec.axis, keepdims=True)
    result = arrays["x"] - largest
    if spec.function == "log_softmax":
        result -= np.log(np.exp(result).sum(spec.axis, keepdims=True))
        return result
    total = np.exp(result, out=result).sum(spec.axis, keepdims=True)
    if spec.function == "logsumexp":
        return (largest + np.log(total)).squeeze(spec.axis)
    result *= 1 / total
    return result


def _cross_entropy(
    spec: Spec,
    arrays: Inputs,
    *,
    rows: np.ndarray | None = None,
    log_softmax: Callable | None = None,
) -> object:
    """With factors c, the loss is `sum(c) log_total - sum(c x)`; the gradient `sum(c) p - c`."""
    logits, axis = arrays["logits"], spec.axis
    x = log_softmax(logits, axis) if log_softmax else logits - logits.max(axis, keepdims=True)
    if spec.target == "soft":
        rows = arrays["target"]
    factors = _LabelFactors(spec, arrays) if rows is None else _RowFactors(spec, arrays, rows)

    losses, total = -factors.dot(x), 1
    if spec.grad or not log_softmax:
        np.exp(x, out=x)
    if not log_softmax:
        total = x.sum(axis, keepdims=True)
        losses += factors.total * np.log(total)
    loss = formulas.reduce(np, spec, arrays, losses.squeeze(axis))
    if not spec.grad:
        return loss

    upstream = _upstream(spec, arrays, x.dtype)
    if upstream.ndim:
        upstream = np.expand_dims(upstream, axis)
    x *= upstream * factors.total / total
    factors.subtract_from(x, upstream)
    return loss, x


class _LabelFactors:
    """The factors of `-log p` for labels: one at the label, and smoothing's at every class."""

    def __init__(self, spec: Spec, arrays: Inputs) -> None:
        self.axis, classes = spec.axis, spec.shape[spec.axis]
        self.labels = np.expand_dims(formulas.safe_labels(np, spec, arrays["target"]), self.axis)
        self.at_label = arrays["class_weight"][self.labels] if spec.class_weight else 1
        self.total, self.everywhere = self.at_label, None
        if spec.smoothing:
            weight = arrays.get("class_weight", np.ones(classes, arrays["logits"].dtype))
            self.everywhere = formulas.along_classes(weight * (SMOOTHING / classes), spec)
            self.at_label = self.at_label * (1 - SMOOTHING)
            self.total = self.at_label + self.everywhere.sum()

    def dot(self, x: np.ndarray) -> np.ndarray:
        result = self.at_label * np.take_along_axis(x, self.labels, self.axis)
        if self.everywhere is not None:
            result += _dot(x, self.everywhere, self.axis)
        return result

    def subtract_from(self, x: np.ndarray, upstream: np.ndarray) -> None:
        picked = np.take_along_axis(x, self.labels, self.axis)
        np.put_along_axis(x, self.labels, picked - upstream * self.at_label, self.axis)
        if self.everywhere is not None:
            x -= upstream * self.everywhere


class _RowFactors:
    """The factors of `-log p` for one-hot or soft rows."""

    def __init__(self, spec: Spec, arrays: Inputs, rows: np.ndarray) -> None:
        self.axis, self.masked = spec.axis, spec.logits == "masked"
        self.factors = formulas.class_coefficients(spec, arrays | {"target": rows})
        self.total = self.factors.sum(self.axis, keepdims=True) if spec.class_weight else 1

    def dot(self, x: np.ndarray) -> np.ndarray:
        return _dot(np.where(self.factors > 0, x, 0) if self.masked else x, self.factors, self.axis)

    def subtract_from(self, x: np.ndarray, upstream: np.ndarray) -> None:
        x -= upstream * self.factors


def _dot(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    axes = list(range(a.ndim))
    kept = [other for other in axes if other != axes[axis]]
    return np.expand_dims(np.einsum(a, axes, b, axes[a.ndim - b.ndim :], kept), axis)


def _upstream(spec: Spec, arrays: Inputs, dtype: np.dtype) -> np.ndarray:
    """Return the derivative of the result with respect to each record's loss."""
    weights = formulas.record_weights(spec, arrays)
    share = dtype.type(1 / formulas.denominator(np, spec, arrays, weights))
    return share if weights is None else weights * share


def _elementwise(by_hand: Callable, spec: Spec, arrays: Inputs) -> object:
    upstream = _upstream(spec, arrays, arrays["target"].dtype) if spec.grad else None
    losses, *gradients = by_hand(arrays, upstream)
    loss = formulas.reduce(np, spec, arrays, losses)
    return (loss, *gradients) if gradients else loss
