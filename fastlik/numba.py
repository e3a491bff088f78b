"""The kernels inside `numba.njit` functions, `parallel=True` and `cache=True` included.

Categorical functions take one row `(K,)` or a matrix `(n, K)` of float32 or float64, in any layout.
Nothing raises at run time, since Numba can lose an exception inside `prange`: each function returns
a `Status`, and a loss that is NaN on failure. Outputs are the caller's arrays. Inputs that are not
of the type that fastlik.cython_api takes are converted, which allocates.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from fastlik._numba_calls import REALS, caller, extending, numba, types
from fastlik.cython_api import LIKELIHOODS, MESSAGES, Reduction, Status
from fastlik.likelihoods import Gaussian

__all__ = [
    "Status",
    "check",
    "cross_entropy",
    "gaussian_nll",
    "log_softmax",
    "logsumexp",
    "logsumexp_rows",
    "nll",
    "softmax",
]

Function = TypeVar("Function", bound=Callable[..., Any])

_OK, _NO_MEMORY = int(Status.OK), int(Status.NO_MEMORY)
_BAD_SIZE, _BAD_TARGET, _OVERLAP = map(int, (Status.BAD_SIZE, Status.BAD_TARGET, Status.OVERLAP))
_NAMES, _NUMBERS = tuple(LIKELIHOODS), tuple(LIKELIHOODS.values())
_MEAN, _SUM, _NONE = map(int, Reduction)
_label_loss, _soft_loss = caller("cross_entropy"), caller("soft_cross_entropy")
_nll, _logsumexp = caller("nll"), caller("logsumexp")
_softmax, _log_softmax = caller("softmax"), caller("log_softmax")


def _compiled(function: Function) -> Function:
    return cast(Function, numba.njit(function, nogil=True, forceinline=True))


def _by_type(chooser: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """`chooser` gets the arguments' Numba types, and returns the code to compile for them."""
    if numba.config.DISABLE_JIT:
        return lambda *arguments: chooser(*map(numba.typeof, arguments))(*arguments)
    extending.overload(chooser, strict=False, jit_options={"forceinline": True})(chooser)
    return chooser


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise numba.TypingError(message)


def _rank(kind: Any) -> int:
    _require(
        kind == types.none or isinstance(kind, types.Array | types.Number | types.Boolean),
        f"an argument is {kind}: pass an array or a number",
    )
    return int(getattr(kind, "ndim", 0))


def _element(kind: Any) -> Any:
    return types.unliteral(getattr(kind, "dtype", kind))


@_by_type
def _matrix_shape(x: Any) -> Any:
    _require(
        _rank(x) in (1, 2) and x.dtype in REALS,
        f"the logits are {x}: pass a row or a matrix of float32 or float64",
    )
    return (lambda x: x.shape) if x.ndim == 2 else (lambda x: (1, len(x)))


@_by_type
def _length(vector: Any, default: Any) -> Any:
    """Numbers and None have the `default` length."""
    _require(_rank(vector) <= 1, f"{vector} has too many axes: pass a 1-D array")
    return (lambda vector, default: len(vector)) if _rank(vector) else (lambda _, default: default)


@_by_type
def _has_shape_of(array: Any, x: Any) -> Any:
    if array == types.none:
        return lambda array, x: True
    _require(_rank(array) == x.ndim, f"{array} must have as many axes as the logits, {x.ndim}")
    return lambda array, x: array.shape == x.shape


@_by_type
def _input(value: Any, like: Any) -> Any:
    """`value`, with the element type of `like`."""
    dtype = _element(like)
    if value == types.none or _element(value) == dtype:
        return lambda value, like: value
    if isinstance(dtype, types.Integer):
        is_allowed = isinstance(_element(value), types.Integer | types.Boolean)
    else:
        is_allowed = isinstance(_element(value), types.Integer | types.Boolean | types.Float)
    _require(is_allowed, f"{value} is not allowed where {dtype} is expected")
    convert = numba.np.numpy_support.as_dtype(dtype).type
    if isinstance(value, types.Array):
        return lambda value, like: value.astype(convert)
    return lambda value, like: convert(value)


@_by_type
def _number(value: Any, like: Any) -> Any:
    """As `_input`, for an option that is passed by value."""
    _require(value != types.none and _rank(value) == 0, f"an option is {value}: pass a number")
    if isinstance(value, types.Array):
        return lambda value, like: _input(value[()], like)
    return lambda value, like: _input(value, like)


@_by_type
def _repeats(out: Any) -> Any:
    """Whether an output has one element several times."""
    if out == types.none:
        return lambda out: False
    return lambda out: len(out) > 1 and out.strides[0] == 0


@_by_type
def _output(out: Any, like: Any) -> Any:
    _require(
        out == types.none or (_rank(out) > 0 and out.mutable and out.dtype == _element(like)),
        f"an output is {out}: pass a writeable array of {_element(like)}",
    )
    return lambda out, like: out


@_compiled
def _options(
    records: int,
    classes: int,
    reduction: str,
    losses: Any,
    sample_weight: Any,
    class_weight: Any,
    label_smoothing: float,
    ignore_index: int | None,
) -> tuple[bool, tuple[Any, ...]]:
    """Whether the arrays' lengths are right, and the fields of cython_api's Options."""
    fits = (
        _length(losses, records) == records
        and _length(sample_weight, 1) in (1, records)
        and _length(class_weight, classes) == classes
    )
    code = -1
    if reduction == "mean":
        code = _MEAN
    elif reduction == "sum":
        code = _SUM
    elif reduction == "none":
        code = _NONE
    return fits, (
        _input(sample_weight, 0.0),
        _output(losses, 0.0),
        np.int32(code),
        _input(class_weight, 0.0),
        _number(label_smoothing, 0.0),
        np.int32(ignore_index is not None),
        0 if ignore_index is None else _number(ignore_index, 0),
    )


@_compiled
def _could_be_labels(row: np.ndarray) -> bool:
    """Whether a lone row of counts reads as the 0 or 1 labels of many records. One-hot does not."""
    ones = 0
    for value in row.flat:
        if value != 0 and value != 1:
            return False
        ones += value == 1
    return ones != 1


@_by_type
def _cross_entropy(logits: Any, target: Any, out: Any, options: Any) -> Any:
    def with_labels(logits: Any, target: Any, out: Any, options: Any) -> Any:
        rows, classes = _matrix_shape(logits)
        if _length(target, 1) != rows:
            return _BAD_SIZE, np.nan
        return _label_loss((rows, classes, logits, _input(target, 0), out, options, 0.0))

    def with_rows(logits: Any, target: Any, out: Any, options: Any) -> Any:
        rows, classes = _matrix_shape(logits)
        if not _has_shape_of(target, logits):
            return _BAD_SIZE, np.nan
        if logits.ndim == 1 and _could_be_labels(target):
            return _BAD_TARGET, np.nan
        return _soft_loss((rows, classes, logits, _input(target, logits), out, options, 0.0))

    if _rank(target) < logits.ndim:
        return with_labels
    _require(
        logits.ndim == 2 or isinstance(target.dtype, types.Float),
        "one row of logits has an integer array as its target: pass one label, or a row of floats",
    )
    return with_rows


@_compiled
def cross_entropy(
    logits: np.ndarray,
    target: Any,
    out: np.ndarray | None = None,
    reduction: str = "mean",
    losses: np.ndarray | None = None,
    sample_weight: Any = None,
    class_weight: np.ndarray | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = -100,
) -> tuple[int, float]:
    """`(status, loss)` against integer labels, or against rows of the logits' shape.

    `out` receives the gradient, and may be `logits`. Under `reduction="none"`, the float64 array
    `losses` receives each row's loss, and their sum is returned.
    """
    rows, classes = _matrix_shape(logits)
    fits, options = _options(
        rows, classes, reduction, losses, sample_weight, class_weight, label_smoothing, ignore_index
    )
    if not (fits and _has_shape_of(out, logits)):
        return _BAD_SIZE, np.nan
    status, loss = _cross_entropy(logits, target, _output(out, logits), options)
    return status, loss


@_by_type
def _one_scale(sigma: Any, var: Any, log_sigma: Any, log_var: Any) -> Any:
    """The number of the Gaussian's form, and its scale."""
    given = [kind != types.none for kind in (sigma, var, log_sigma, log_var)]
    _require(sum(given) == 1, "pass exactly one of sigma, var, log_sigma and log_var")
    at = given.index(True)
    number = LIKELIHOODS[Gaussian.form_ids[at]]
    return lambda sigma, var, log_sigma, log_var: (number, (sigma, var, log_sigma, log_var)[at])


@_by_type
def _three(values: Any) -> Any:
    """A tuple, filled up with None."""
    if values == types.none:
        return lambda values: (None, None, None)
    is_tuple = isinstance(values, types.BaseTuple) and 1 <= len(values) <= 3
    _require(is_tuple, f"{values} must be a tuple, with an entry for each parameter")
    return [
        lambda values: (values[0], None, None),
        lambda values: (values[0], values[1], None),
        lambda values: values,
    ][len(values) - 1]


@_by_type
def _computing_type(operands: Any) -> Any:
    """A number of the widest float type among the arrays or, with no array, among the numbers."""
    arrays = [kind for kind in operands if _rank(kind)] or operands
    real = max((_element(kind) for kind in arrays if _element(kind) in REALS), default=REALS[1])
    return lambda operands: real(0)


@_compiled
def _fits(parameter: Any, gradient: Any, size: int) -> bool:
    length = _length(parameter, 1)
    return bool(length in (1, size) and _length(gradient, length) == length)


@_compiled
def _elementwise(
    number: int,
    parameters: Any,
    target: Any,
    gradients: Any,
    reduction: str,
    losses: Any,
    sample_weight: Any,
) -> tuple[int, float]:
    first, second, third = _three(parameters)
    d_first, d_second, d_third = _three(gradients)
    size = _length(target, 1)
    fits, options = _options(size, 0, reduction, losses, sample_weight, None, 0.0, None)
    fits &= _fits(first, d_first, size) & _fits(second, d_second, size)
    if not (fits and _fits(third, d_third, size)):
        return _BAD_SIZE, np.nan
    real = _computing_type((first, second, third, target))
    inputs = (_input(target, real), _input(first, real), _input(second, real), _input(third, real))
    outputs = (_output(d_first, real), _output(d_second, real), _output(d_third, real))
    if _repeats(d_first) or _repeats(d_second) or _repeats(d_third):  # C would sum into it
        return _OVERLAP, np.nan
    return _nll((size, np.int32(number), *inputs, *outputs, options, 0.0))


@_compiled
def nll(
    likelihood: str,
    parameters: tuple[Any, ...],
    target: Any,
    gradients: tuple[np.ndarray | None, ...] | None = None,
    reduction: str = "mean",
    losses: np.ndarray | None = None,
    sample_weight: Any = None,
) -> tuple[int, float]:
    """`(status, loss)` of `fastlik.{likelihood}_nll`, for numbers and 1-D arrays.

    `parameters` are in that function's order. Each of `gradients` is None, or an array of its
    parameter's length, which is 1 for a number. `losses` is as in `cross_entropy`.
    """
    number = -1
    for at in range(len(_NAMES)):
        if _NAMES[at] == likelihood:
            number = _NUMBERS[at]
    return _elementwise(number, parameters, target, gradients, reduction, losses, sample_weight)


@_compiled
def gaussian_nll(
    mean: Any,
    target: Any,
    sigma: Any = None,
    var: Any = None,
    log_sigma: Any = None,
    log_var: Any = None,
    d_mean: np.ndarray | None = None,
    d_scale: np.ndarray | None = None,
    reduction: str = "mean",
    losses: np.ndarray | None = None,
    sample_weight: Any = None,
) -> tuple[int, float]:
    """`(status, loss)` for numbers and 1-D arrays, with exactly one form of scale.

    `d_mean` and `d_scale` receive the gradients. Each has its argument's length, and 1 for a
    number. `losses` is as in `cross_entropy`.
    """
    number, scale = _one_scale(sigma, var, log_sigma, log_var)
    gradients = d_mean, d_scale
    return _elementwise(number, (mean, scale), target, gradients, reduction, losses, sample_weight)


@_compiled
def softmax(x: np.ndarray, out: np.ndarray) -> int:
    """Write each row's softmax to `out`, which may be `x`. Returns the status."""
    if not _has_shape_of(out, x):
        return _BAD_SIZE
    return _softmax((*_matrix_shape(x), x, _output(out, x)))[0]


@_compiled
def log_softmax(x: np.ndarray, out: np.ndarray) -> int:
    """Write each row's log-softmax to `out`, which may be `x`. Returns the status."""
    if not _has_shape_of(out, x):
        return _BAD_SIZE
    return _log_softmax((*_matrix_shape(x), x, _output(out, x)))[0]


@_compiled
def logsumexp(x: np.ndarray) -> tuple[int, float]:
    """`(status, log(sum(exp(x))))` for one row."""
    return _logsumexp((1, _length(x, _matrix_shape(x)[1]), x, _input(np.nan, x)))


@_compiled
def logsumexp_rows(x: np.ndarray, out: np.ndarray) -> int:
    """Write each row's logsumexp to the 1-D array `out`. Returns the status."""
    rows, classes = _matrix_shape(x)
    if _length(out, rows) != rows:
        return _BAD_SIZE
    return _logsumexp((rows, classes, x, _output(out, x)))[0]


@_compiled
def check(status: int) -> None:
    """Raise the error that `status` stands for, unless it is OK. Call this outside `prange`."""
    if status == _NO_MEMORY:
        raise MemoryError(MESSAGES[_NO_MEMORY])
    # Apart, since Numba 0.60 crashes on a message that is a constant in only one branch.
    if not 0 <= status < len(MESSAGES):
        raise ValueError("not a Status")
    if status != _OK:
        raise ValueError(MESSAGES[status])
