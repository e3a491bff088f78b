"""NumPy written with care (in place, gradients by hand), and the same on top of scipy.special."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.cases import Case
from bench.inputs import SMOOTHING, Inputs, computing_dtype, differentiated
from bench.peers import formulas
from bench.timing import Call
from fastlik.__main__ import HALF_LOG_2PI, numpy_cross_entropy_and_grad, numpy_gaussian_nll_and_grad


def lookup(case: Case, inputs: Inputs) -> Call:
    """Labels are looked up. This adapter has every case, and the others are checked against it."""
    if case.plain and case.grad and case.dtype == computing_dtype(case):
        if case.family == "gaussian_nll":
            return partial(numpy_gaussian_nll_and_grad, **inputs)
        if len(case.shape) == 2:
            return partial(numpy_cross_entropy_and_grad, *inputs.values())
    functions = {"cross_entropy": _cross_entropy, "gaussian_nll": _gaussian_nll}
    return _call(functions.get(case.family, _softmax_family), case, inputs)


def one_hot(case: Case, inputs: Inputs) -> Call | None:
    """The textbook form: log probabilities times one-hot rows, which are built beforehand."""
    if case.family != "cross_entropy" or case.target != "labels":
        return None
    classes = formulas.along_classes(np.arange(case.shape[case.axis]), case)
    rows = np.empty_like(inputs["logits"], computing_dtype(case))
    np.equal(np.expand_dims(inputs["target"], case.axis), classes, out=rows)
    return _call(partial(_cross_entropy, rows=rows), case, inputs)


def scipy_special(case: Case, inputs: Inputs) -> Call | None:
    from scipy import special

    if case.family == "gaussian_nll":
        return None
    if case.family == "cross_entropy":
        return _call(partial(_cross_entropy, log_softmax=special.log_softmax), case, inputs)
    function = getattr(special, case.function)
    return _call(lambda case, arrays: function(arrays["x"], axis=case.axis), case, inputs)


def _call(function: Callable, case: Case, inputs: Inputs) -> Call:
    """Bind `function`. NumPy's 16-bit arithmetic is slow, so such input is widened first."""
    dtype = computing_dtype(case)
    inputs = {
        name: dtype.type(value) if isinstance(value, float) else value
        for name, value in inputs.items()
    }
    if dtype == case.dtype:
        return partial(function, case, inputs)
    narrow = [name for name, value in inputs.items() if value.dtype == case.dtype]
    gradient_dtypes = [inputs[name].dtype for name in differentiated(case) if case.grad]

    def widened() -> object:
        result = function(case, inputs | {name: inputs[name].astype(dtype) for name in narrow})
        if case.grad:
            return result[0], *(
                d.astype(to) for d, to in zip(result[1:], gradient_dtypes, strict=True)
            )
        return result.astype(case.dtype) if case.function.endswith("softmax") else result

    return widened


def _softmax_family(case: Case, arrays: Inputs) -> np.ndarray:
    largest = arrays["x"].max(case.axis, keepdims=True)
    result = arrays["x"] - largest
    if case.function == "log_softmax":
        result -= np.log(np.exp(result).sum(case.axis, keepdims=True))
        return result
    total = np.exp(result, out=result).sum(case.axis, keepdims=True)
    if case.function == "logsumexp":
        return (largest + np.log(total)).squeeze(case.axis)
    result *= 1 / total
    return result


def _cross_entropy(
    case: Case,
    arrays: Inputs,
    *,
    rows: np.ndarray | None = None,
    log_softmax: Callable | None = None,
) -> object:
    """With factors c, the loss is `sum(c) log_total - sum(c x)`; the gradient `sum(c) p - c`."""
    logits, axis = arrays["logits"], case.axis
    x = log_softmax(logits, axis) if log_softmax else logits - logits.max(axis, keepdims=True)
    if case.target == "soft":
        rows = arrays["target"]
    factors = _LabelFactors(case, arrays) if rows is None else _RowFactors(case, arrays, rows)

    losses, total = -factors.dot(x), 1
    if case.grad or not log_softmax:
        np.exp(x, out=x)
    if not log_softmax:
        total = x.sum(axis, keepdims=True)
        losses += factors.total * np.log(total)
    loss = formulas.reduce(np, case, arrays, losses.squeeze(axis))
    if not case.grad:
        return loss

    upstream = _upstream(case, arrays, x.dtype)
    if upstream.ndim:
        upstream = np.expand_dims(upstream, axis)
    x *= upstream * factors.total / total
    factors.subtract_from(x, upstream)
    return loss, x


class _LabelFactors:
    """The factors of `-log p` for labels: one at the label, and smoothing's at every class."""

    def __init__(self, case: Case, arrays: Inputs) -> None:
        self.axis, classes = case.axis, case.shape[case.axis]
        self.labels = np.expand_dims(formulas.safe_labels(np, case, arrays["target"]), self.axis)
        self.at_label = arrays["class_weight"][self.labels] if case.class_weight else 1
        self.total, self.everywhere = self.at_label, None
        if case.smoothing:
            weight = arrays.get("class_weight", np.ones(classes, arrays["logits"].dtype))
            self.everywhere = formulas.along_classes(weight * (SMOOTHING / classes), case)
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

    def __init__(self, case: Case, arrays: Inputs, rows: np.ndarray) -> None:
        self.axis, self.masked = case.axis, case.logits == "masked"
        self.factors = formulas.class_coefficients(case, arrays | {"target": rows})
        self.total = self.factors.sum(self.axis, keepdims=True) if case.class_weight else 1

    def dot(self, x: np.ndarray) -> np.ndarray:
        return _dot(np.where(self.factors > 0, x, 0) if self.masked else x, self.factors, self.axis)

    def subtract_from(self, x: np.ndarray, upstream: np.ndarray) -> None:
        x -= upstream * self.factors


def _dot(a: np.ndarray, b: np.ndarray, axis: int) -> np.ndarray:
    axes = list(range(a.ndim))
    kept = [other for other in axes if other != axes[axis]]
    return np.expand_dims(np.einsum(a, axes, b, axes[a.ndim - b.ndim :], kept), axis)


def _upstream(case: Case, arrays: Inputs, dtype: np.dtype) -> np.ndarray:
    """Return the derivative of the result with respect to each record's loss."""
    weights = formulas.record_weights(case, arrays)
    share = dtype.type(1 / formulas.denominator(np, case, arrays, weights))
    return share if weights is None else weights * share


def _gaussian_nll(case: Case, arrays: Inputs) -> object:
    scale = arrays[case.scale]
    log_sigma, inverse = formulas.log_sigma_and_inverse(np, case, scale)
    z = arrays["mean"] - arrays["target"]
    z *= inverse
    losses = z * z if case.grad else np.square(z, out=z)
    d_scale = 1 - losses if case.grad else None
    losses *= 0.5
    losses += log_sigma + HALF_LOG_2PI
    loss = formulas.reduce(np, case, arrays, losses)
    if not case.grad:
        return loss

    upstream = _upstream(case, arrays, z.dtype)
    z *= inverse * upstream
    d_scale *= upstream if case.scale.endswith("sigma") else 0.5 * upstream
    d_scale = _sum_to(d_scale, scale.shape)
    if not case.scale.startswith("log"):
        d_scale /= scale
    return loss, _sum_to(z, arrays["mean"].shape), d_scale


def _sum_to(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if shape == array.shape:
        return array
    if not shape:
        return array.sum()
    if len(shape) == array.ndim:
        return np.einsum("ij->i", array)[:, None]
    # A sum down the columns is not pairwise, and float32 would drift over millions of rows.
    return np.einsum("ij->j", array, dtype=np.float64).astype(array.dtype)
