"""Turning what users hold into arrays. The bindings come here for all but a plain ndarray."""

import sys
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray


def to_array(value: Any, name: str) -> NDArray[Any]:
    """`value` as an ndarray of any dtype, sharing its memory where NumPy can."""
    if "numpy.ma" in sys.modules and _is_masked(value):
        raise TypeError(
            f"{name} is a masked array, whose mask would be lost: fill it, and give the masked "
            "records a sample_weight of 0 (or masked classes a logit of -inf)"
        )
    if hasattr(type(value), "nnz"):
        raise TypeError(f"{name} is a sparse array: make it dense, as with .toarray()")
    try:
        # np.asarray spends 25 us on a DataFrame, looking for attributes among its columns.
        array = np.asarray(value.to_numpy() if hasattr(type(value), "iat") else value)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"NumPy cannot read {name} ({error}): for PyTorch tensors, use fastlik.torch"
        ) from error
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error
    if array.dtype == object and _has_numeric_columns(value):
        return np.asarray(value.to_numpy(dtype=np.float64, na_value=np.nan))
    return array


def _is_masked(value: Any) -> bool:
    """A masked array, or a list with one among its rows."""
    kinds = set(map(type, value)) if isinstance(value, list | tuple) else {type(value)}
    return any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)


def _has_numeric_columns(value: Any) -> bool:
    """pandas gives objects for nullable columns, and for booleans beside numbers."""
    if not hasattr(value, "iloc"):
        return False
    dtypes = value.dtypes if value.ndim == 2 else [value.dtype]
    return all(dtype.kind in "biuf" for dtype in dtypes)


def column_names(table: Any) -> tuple[str, ...] | None:
    columns: Any = getattr(table, "columns", None)
    if columns is None:
        return None
    # pandas's index is slow to loop over, and an Arrow table's columns are its data.
    if hasattr(columns, "tolist"):
        return tuple(map(str, columns.tolist()))
    return tuple(map(str, getattr(table, "column_names", columns)))


def describe_non_numeric_column(table: Any, array: NDArray[Any]) -> str | None:
    """The end of an error message, if `array` came from a table with text or times in a column."""
    names = column_names(table) if array.ndim == 2 and array.dtype.kind in "OUSMm" else None
    for name, column in zip(names or (), array.T, strict=False):
        for value in column:
            if not isinstance(value, Real | Decimal | np.bool_) or array.dtype.kind == "m":
                return (
                    f"but its column {name!r} holds {value!r}: encode categories as numbers, as "
                    "pandas.get_dummies does, turn times into numbers, and fill in missing values"
                )
    return None


def share_elements(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Exact, unless the strides are so odd that it would be slow to tell; then true."""
    try:
        return bool(np.shares_memory(a, b, 100_000))  # type: ignore[arg-type, misc, unused-ignore]
    except np.exceptions.TooHardError:
        return True
