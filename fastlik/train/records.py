"""The caller's arrays: checking them, and reading them a block at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fastlik import _core, _inputs

Array: TypeAlias = NDArray[Any]
Result = TypeVar("Result", bound=Array | tuple[Array, Array])

BLOCK_VALUES = 2**18  # the most numbers in a temporary array that grows with the records


def spans(count: int, size: int) -> Iterator[slice]:
    for start in range(0, count, size):
        yield slice(start, start + size)


def records_per_copy(x: Array) -> int:
    return max(1, BLOCK_VALUES // max(1, math.prod(x.shape[1:])))


def map_blocks(function: Callable[..., Result], size: int, x: Array, *others: Array) -> Result:
    """`function(x, *others)`, an array or a pair of them, found `size` records at a time."""
    if len(x) <= size:
        return function(x, *others)
    wholes: list[Array] = []
    for span in spans(len(x), size):
        result = function(x[span], *(other[span] for other in others))
        parts: Any = result if isinstance(result, tuple) else (result,)
        wholes = wholes or [np.empty((len(x), *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[span] = part
    return cast(Result, tuple(wholes) if isinstance(result, tuple) else wholes[0])


def as_records(value: Any, name: str) -> Array:
    """An array of any type with one entry per record. An ndarray is not copied."""
    array = _inputs.to_array(value, name)
    if array.ndim == 0:
        raise ValueError(f"{name} must have one entry per record, but it is {value!r}")
    return array


def as_numbers(value: Any, name: str) -> Array:
    array = value if type(value) is np.ndarray and value.ndim else as_records(value, name)
    if array.dtype.kind in "fiub" or array.dtype.name == "bfloat16":
        return array
    if array.dtype != object:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        message = f"{name} must hold real numbers, with none missing: {error}"
        raise TypeError(message) from None


def check_finite(array: Array, name: str) -> None:
    for span in spans(len(array), records_per_copy(array)):
        finite = np.isfinite(array[span])
        if not finite.all():
            position = np.argwhere(~finite)[0]
            position[0] += span.start
            value = array[tuple(position)]
            raise ValueError(
                f"{name}{position.tolist()} is {'NaN' if np.isnan(value) else value}, but {name} "
                "must be finite: drop or fill in such values"
            ) from None


def explain_bad_input(x: Array, name: str) -> ValueError:
    """The error for an array that made C raise `NonFiniteInput`."""
    check_finite(x, name)
    return ValueError(f"{name} holds values so far from those fitted that they overflow")


def check_lengths(x: Array, other: Array, name: str) -> None:
    if len(x) != len(other):
        raise ValueError(
            f"X has {len(x)} records but {name} has {len(other)}: their lengths must match"
        )


def as_weights(sample_weight: Any, x: Array) -> Array:
    weight = as_numbers(sample_weight, "sample_weight").astype(np.float64)
    if weight.ndim != 1:
        raise ValueError(f"sample_weight must have shape ({len(x)},), not {weight.shape}")
    check_lengths(x, weight, "sample_weight")
    check_finite(weight, "sample_weight")
    if weight.min() < 0:
        first = np.argmax(weight < 0)
        raise ValueError(f"sample_weight[{first}] is {weight[first]}, but none may be negative")
    if not weight.any():
        raise ValueError("sample_weight is zero for every record, which leaves nothing to fit")
    weight /= weight.max()  # so that sums cannot overflow
    return weight


def column_names(X: Any) -> tuple[str, ...] | None:
    columns = getattr(X, "columns", None)
    return None if columns is None else tuple(map(str, columns))


@dataclass(frozen=True)
class Schema:
    """What one record of the fitted `X` looked like."""

    shape: tuple[int, ...]
    columns: tuple[str, ...] | None

    def read(self, X: Any, name: str = "X") -> Array:
        x = as_numbers(X, name)
        if self.columns is not None:
            self._check_columns(column_names(X), name)
        if x.shape[1:] != self.shape:
            self._check_shape(x.shape, name)
        return x

    def _check_columns(self, given: tuple[str, ...] | None, name: str) -> None:
        if given is None or self.columns is None or given == self.columns:
            return
        missing = sorted(set(self.columns) - set(given))
        unexpected = sorted(set(given) - set(self.columns))
        difference = (
            f"missing {missing}, unexpected {unexpected}"
            if missing or unexpected
            else f"they must come in the order {list(self.columns)}"
        )
        raise ValueError(f"{name}'s columns differ from those fitted: {difference}")

    def _check_shape(self, shape: tuple[int, ...], name: str) -> None:
        """Images may be given flat, but not with their axes in another arrangement."""
        given, fitted = math.prod(shape[1:]), math.prod(self.shape)
        if given != fitted:
            hint = f"; for one record, pass {name}[None]" if math.prod(shape) == fitted else ""
            raise ValueError(
                f"{name} has {given} features per record, but the model expects {fitted}{hint}"
            )
        if len(shape) > 2 and len(self.shape) > 1:
            raise ValueError(
                f"{name}'s records have shape {shape[1:]}, but those fitted had shape {self.shape}"
            )


@dataclass(frozen=True)
class ColumnStatistics:
    mean: Array
    deviation: Array  # 0 only for a constant column
    active_share: Array  # of the records that are off the column's commoner extreme


def column_statistics(x: Array, weight: Array | None, name: str) -> ColumnStatistics:
    """Weighted statistics, in one pass that also checks that `x` is finite."""
    rows = None if weight is None else np.flatnonzero(weight)
    table = np.zeros((7, math.prod(x.shape[1:])))
    origin, sums, sum_of_squares, low, at_low, high, at_high = table
    origin[:] = low[:] = high[:] = x[0 if rows is None else rows[0]].ravel()
    size = records_per_copy(x) * (64 if _core.reads_in_place(x) else 1)
    if weight is None or rows is None:
        for span in spans(len(x), size):
            _core.add_statistics(x[span], None, None, table)
    else:
        for span in spans(len(rows), size):
            _core.add_statistics(x, rows[span], weight[rows[span]], table)
    if not np.isfinite(sums).all() or (rows is not None and len(rows) < len(x)):
        check_finite(x, name)
    if not np.isfinite(sums).all():
        raise ValueError(f"{name} holds values too large to add up in float64: rescale it")

    total = len(x) if weight is None else weight.sum()
    with np.errstate(all="ignore"):
        deviation = np.sqrt(sum_of_squares / total - (sums / total) ** 2)
    # Where the squares left float64's range, the column's own range will do.
    usable = (deviation > 1e-150) & (deviation < 1e150)
    return ColumnStatistics(
        mean=origin + sums / total,
        deviation=np.where(usable, deviation, high / 2 - low / 2),
        active_share=np.maximum(1 - np.maximum(at_low, at_high) / total, 1e-12),
    )


def feature_scaling(x: Array, weight: Array | None) -> tuple[Array, Array]:
    """The centre and scale that make `(x - centre) * scale` of order 1. Constant columns get 0.

    Dividing by the standard deviation alone would send a pixel that is rarely lit past 1,000.
    """
    columns = column_statistics(x, weight, "X")
    varies = columns.deviation > np.finfo(np.float64).tiny
    scale = np.sqrt(columns.active_share) / np.where(varies, columns.deviation, np.inf)
    return columns.mean, scale
