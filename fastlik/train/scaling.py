"""Column statistics, and the scaling of `X` that they give."""

import math
from dataclasses import dataclass

import numpy as np

from fastlik import _core
from fastlik.train.records import TINY, Array, Columns, check_finite, records_per_copy, spans

# Of a column's range. Only very uneven weights give less, and the lightest records would overflow.
MIN_DEVIATION = 1e-6


@dataclass(frozen=True)
class ColumnStatistics:
    mean: Array
    deviation: Array  # 0 for a constant column, and otherwise with a finite reciprocal
    active_share: Array  # of the records that are off the column's commoner extreme


def column_statistics(
    x: Array, weight: Array | None, name: str, names: Columns
) -> ColumnStatistics:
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
        check_finite(x, name, names)
    if not np.isfinite(sums).all():
        raise ValueError(f"{name} holds values too large to add up in float64: rescale it")

    total = len(x) if weight is None else weight.sum()
    with np.errstate(all="ignore"):
        deviation = np.sqrt(sum_of_squares / total - (sums / total) ** 2)
    # Where the squares left float64's range, the column's own range will do.
    usable = (deviation > 1e-150) & (deviation < 1e150)
    half_range = high / 2 - low / 2
    deviation = np.where(usable, np.maximum(deviation, 2 * MIN_DEVIATION * half_range), half_range)
    return ColumnStatistics(
        mean=origin + sums / total,
        deviation=deviation * (deviation > TINY),
        active_share=np.maximum(1 - np.maximum(at_low, at_high) / total, MIN_DEVIATION**2),
    )


def feature_scaling(x: Array, weight: Array | None, names: Columns) -> tuple[Array, Array]:
    """The centre and scale that make `(x - centre) * scale` of order 1. Constant columns get 0.

    Dividing by the standard deviation alone would send a pixel that is rarely lit past 1,000.
    """
    columns = column_statistics(x, weight, "X", names)
    scale = np.sqrt(columns.active_share) / np.where(columns.deviation, columns.deviation, np.inf)
    return columns.mean, scale
