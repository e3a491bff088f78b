"""Messages for bad values. A kernel reports only what kind it met; here the first one is found."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastlik._domains import Domain
from fastlik._inputs import describe_non_numeric_column

Array = NDArray[Any]


def _first(name: str, values: Array, bad: Array) -> str:
    """`name[position] is value`, for the first flag in `bad`, to which `values` broadcasts."""
    flagged = np.unravel_index(np.argmax(bad), np.shape(bad))[np.ndim(bad) - values.ndim :]
    position = tuple(int(i) if n > 1 else 0 for i, n in zip(flagged, values.shape, strict=True))
    index = f"[{', '.join(map(str, position))}]" if position else ""
    return f"{name}{index} is {values[position]!s}"


def _outside(values: Array, least: Any, most: Any) -> Array:
    """True at NaN too."""
    wide = values.astype(np.float64, copy=False)
    return np.asarray(~((wide >= least) & (wide <= most)))


def _counted(sample_weight: Array | None, shape: tuple[int, ...]) -> Array:
    """Which records of a loss of this shape have a weight."""
    weight = np.ones(()) if sample_weight is None else sample_weight
    return np.broadcast_to(
        (weight != 0).reshape(weight.shape + (1,) * (len(shape) - weight.ndim)), shape
    )


def bad_dtype(name: str, given: Any, array: Array) -> TypeError:
    kind = "longdouble" if array.dtype.char == "g" else array.dtype
    mend = "pass booleans, integers or real floats of up to 64 bits"
    if column := describe_non_numeric_column(given, array):
        return TypeError(f"{name} must hold real numbers, {column}")
    return TypeError(f"{name} has dtype {kind}: {mend}")


def bad_sample_weight(
    sample_weight: Array, mean: bool, computing_type: np.dtype[Any]
) -> ValueError:
    if mean:
        bad = _outside(sample_weight, 0, np.finfo(np.float64).max)
        rule = 'finite, and negative only with reduction="sum" or "none"'
    else:
        bad = _outside(sample_weight, np.finfo(computing_type).min, np.finfo(computing_type).max)
        rule = f"finite in {computing_type}"
    found = _first("sample_weight", sample_weight, bad)
    return ValueError(f"{found}: weights must be {rule}; use 0 to skip a record")


def bad_class_weight(class_weight: Array, computing_type: np.dtype[Any]) -> ValueError:
    found = _first(
        "class_weight", class_weight, _outside(class_weight, 0, np.finfo(computing_type).max)
    )
    return ValueError(f"{found}: class weights must be at least 0, and finite in {computing_type}")


def bad_label(
    labels: Array, classes: int, ignore_index: int | None, sample_weight: Array | None
) -> ValueError:
    if labels.dtype.kind in "iu":
        valid = (labels >= 0) & (labels < classes) | (labels == ignore_index)
    else:
        wide = labels.astype(np.float64, copy=False)
        valid = (wide >= 0) & (wide < classes) & (wide == np.floor(wide))
        if ignore_index is not None:
            valid |= wide == ignore_index
    found = _first("target", labels, ~valid & _counted(sample_weight, labels.shape))
    skip = "weigh it 0" if ignore_index is None else f"label it {ignore_index} (ignore_index)"
    return ValueError(
        f"{found}, but with {classes} classes a label is a whole number in 0..{classes - 1}: "
        f"renumber the labels, or to skip a record {skip}"
    )


def bad_target_row(
    rows: Array, axis: int, sample_weight: Array | None, computing_type: np.dtype[Any]
) -> ValueError:
    counted = np.expand_dims(
        _counted(sample_weight, rows.shape[:axis] + rows.shape[axis + 1 :]), axis
    )
    bad = _outside(rows, 0, np.finfo(computing_type).max) & (rows == rows)
    found = _first("target", rows, bad & counted)
    return ValueError(
        f"{found}, but a target with the logits' shape holds probabilities or counts: "
        f"make each at least 0, and finite in {computing_type}"
    )


def outside_domain(
    name: str,
    values: Array,
    domain: Domain,
    shape: tuple[int, ...],
    sample_weight: Array | None,
    computing_type: np.dtype[Any] | None,
) -> ValueError:
    with np.errstate(all="ignore"):
        bad = domain.excludes(values.astype(computing_type))
    found = _first(name, values, bad & _counted(sample_weight, shape))
    mend = (
        f"for an unconstrained network output, pass log_{name} instead"
        if domain is Domain.ABOVE_ZERO
        else "mend or drop that record"
    )
    rounded = f" in {computing_type}" if computing_type is not None else ""
    return ValueError(f"{found}, but it must be {domain.words}{rounded}: {mend}")
