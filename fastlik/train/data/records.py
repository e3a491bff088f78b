"""The caller's arrays: checking them, and reading them a block at a time."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastlik import _inputs
from fastlik._checks import check_weights

Array: TypeAlias = NDArray[Any]
Columns: TypeAlias = tuple[str, ...] | None  # a table's column names
Result = TypeVar("Result", bound=Array | tuple[Array, Array])

BLOCK_VALUES = 2**18  # the most numbers in a temporary array that grows with the records
MAX_REORDERED_BYTES = 2**28
TILE_RECORDS, TILE_COLUMNS = 2048, 32  # of a transposing copy, whose lines must stay in cache
TINY = float(np.finfo(np.float64).tiny)


def spans(count: int, size: int) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, start + size)


def records_per_copy(x: Array) -> int:
    return max(1, BLOCK_VALUES // max(1, math.prod(x.shape[1:])))


def map_blocks(function: Callable[..., Result], size: int, x: Array, *others: Array) -> Result:
    """`function(x, *others)`, an array or a pair of them, found `size` records at a time."""
    wholes: list[Array] = []
    for span in spans(len(x), size):
        result = function(x[span], *(other[span] for other in others))
        parts: Any = result if isinstance(result, tuple) else (result,)
        wholes = wholes or [np.empty((len(x), *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[span] = part
    return cast(Result, tuple(wholes) if isinstance(result, tuple) else wholes[0])


def column_sums(matrix: Array) -> Array:
    """In float64. On short rows `sum` would take three times as long."""
    return np.asarray(np.einsum("ij->j", matrix, dtype=np.float64))


def column_means(matrix: Array, weight: Array | None) -> Array:
    if weight is None:
        return column_sums(matrix) / len(matrix)
    # A record of weight 0 is left out, even if its value is infinite.
    share = weight[:, None] / weight.sum()
    return column_sums(np.where(share > 0, matrix, 0) * share)


def weighted_mean(values: Array, weight: Array | None) -> float:
    return float(values.mean() if weight is None else column_means(values[:, None], weight)[0])


def as_records(value: Any, name: str) -> Array:
    """An array of any type with one entry per record. An ndarray is not copied."""
    array = value if type(value) is np.ndarray else _inputs.to_array(value, name)
    if array.ndim == 0:
        raise ValueError(f"{name} must have one entry per record, but it is {value!r}")
    return array


def as_exact_records(value: Any, name: str) -> Array:
    """As `as_records`, but Python objects stay objects if NumPy would change one.

    It would turn both 1 and "1" into "1", cut an Enum's name short, and round a large integer that
    stands beside a float.
    """
    array = as_records(value, name)
    if array.dtype.kind not in "USf" or hasattr(value, "__array__"):
        return array
    given = np.array(value, object)
    is_kept = (array.astype(object) == given) | (array != array)
    return array if is_kept.all() else given


def as_numbers(value: Any, name: str) -> Array:
    array = value if type(value) is np.ndarray and value.ndim else as_records(value, name)
    if array.dtype.kind in "fiub" or array.dtype.name == "bfloat16":
        return array
    try:
        if array.dtype == object:
            return array.astype(np.float64)
        cause = f"not {array.dtype}"
    except (TypeError, ValueError, OverflowError) as error:
        cause = f"with none missing: {error}"
    cause = _inputs.describe_non_numeric_column(value, array) or cause
    raise TypeError(f"{name} must hold real numbers, {cause}")


def check_finite(array: Array, name: str, columns: Columns = None) -> None:
    for span in spans(len(array), records_per_copy(array)):
        finite = np.isfinite(array[span])
        if not finite.all():
            position = np.argwhere(~finite)[0]
            position[0] += span.start
            value = array[tuple(position)]
            where = (
                f" in the column {columns[position[1]]!r}," if columns and array.ndim == 2 else ""
            )
            raise ValueError(
                f"{name}{position.tolist()} is {'NaN' if np.isnan(value) else value},{where} but "
                f"{name} must be finite: drop such records, or fill the values in, as "
                "sklearn.impute.SimpleImputer does"
            ) from None


def explain_bad_input(x: Array, name: str, columns: Columns = None) -> ValueError:
    """The error for an array that made C raise `NonFiniteInput`."""
    check_finite(x, name, columns)
    return ValueError(f"{name} holds values so far from those fitted that they overflow")


def check_lengths(x: Array, other: Array, name: str, x_name: str = "X") -> None:
    if len(x) != len(other):
        raise ValueError(
            f"{x_name} has {len(x)} records but {name} has {len(other)}: their lengths must match"
        )


def as_weights(sample_weight: Any, x: Array, prefix: str = "") -> Array | None:
    if sample_weight is None:
        return None
    name = f"{prefix}sample_weight"
    weight = as_numbers(sample_weight, name)
    if weight.ndim == 1:
        check_lengths(x, weight, name, f"{prefix}X")
    weight = check_weights(weight, len(x), name)
    weight /= weight.max()  # so that sums cannot overflow
    weight[weight < TINY] = 0  # nor ratios
    return weight


def in_rows(x: Array) -> Array:
    """`x`, or a copy in C order if its records are scattered and it is not too large.

    In Fortran order, which DataFrames have, a shuffled record costs a cache line for each value.
    """
    is_scattered = x.size > len(x) and abs(x.strides[0]) < min(map(abs, x.strides[1:]))
    if not is_scattered or x.nbytes > MAX_REORDERED_BYTES:
        return x
    copy = np.empty(x.shape, x.dtype)
    for rows, columns in product(spans(len(x), TILE_RECORDS), spans(x.shape[-1], TILE_COLUMNS)):
        copy[rows, ..., columns] = x[rows, ..., columns]
    return copy
