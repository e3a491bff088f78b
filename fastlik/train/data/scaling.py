"""Column statistics, and the scaling of `X` that they give."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlik import _core
from fastlik.train.data.outliers import FENCE_SPREADS, fences_of, widen_for_trends
from fastlik.train.data.records import TINY, Array, Columns, check_finite, records_per_copy, spans

# Of a column's range. Only very uneven weights give less, and the lightest records would overflow.
MIN_DEVIATION = 1e-6
# Values that differ by no more than this share of their size differ only by rounding.
FLOAT64_ROUNDING, FLOAT32_ROUNDING = 64 * 2.0**-52, 8 * 2.0**-23
# The fences come from a sample of about so many values, with its records within these limits.
SAMPLE_VALUES, MIN_SAMPLE_RECORDS, MAX_SAMPLE_RECORDS = 2**14, 128, 1024
MAX_FENCE = 1e6  # once scaled


@dataclass(frozen=True)
class ColumnStatistics:
    mean: Array
    deviation: Array  # 0 for a constant column, and otherwise with a finite reciprocal
    active_share: Array  # of the records that are off the column's commoner extreme
    extremes: Array  # a row of the lowest values, and one of the highest


class Scaling(NamedTuple):
    """A network sees `(x - centre) * scale`, and the logarithm of how far that passes a fence."""

    centre: Array
    scale: Array
    fences: Array | None  # in scaled units: a row of low ones, and a row of high ones

    def squash(self, x: Array) -> Array:
        """What the network sees, but in x's units. A value within its fences keeps its bits."""
        scaled = _core.scale_records(x, *self)
        flat = np.array(x, np.float64, order="C").reshape(scaled.shape)
        if self.fences is not None:
            rows, columns = np.nonzero((scaled < self.fences[0]) | (scaled > self.fences[1]))
            flat[rows, columns] = self.centre[columns] + scaled[rows, columns] / self.scale[columns]
        return flat


def rounding_of(values: Array) -> Array:
    """For each column: float32's, if it holds fractions that have been through float32."""
    is_narrow = (values.astype(np.float32) == values).all(axis=0) & (values % 1 != 0).any(axis=0)
    return np.where(is_narrow, FLOAT32_ROUNDING, FLOAT64_ROUNDING)


def column_statistics(
    x: Array, weight: Array | None, name: str, names: Columns, limits: Array | None
) -> ColumnStatistics:
    """Weighted statistics of `x` clipped to `limits`, in one pass that checks that it is finite."""
    rows = None if weight is None else np.flatnonzero(weight)
    table = np.zeros((9, math.prod(x.shape[1:])))
    floor, ceiling, origin, sums, sum_of_squares, low, at_low, high, at_high = table
    table[:2] = [[-np.inf], [np.inf]] if limits is None else limits
    origin[:] = x[0 if rows is None else rows[0]].ravel()
    origin[:] = low[:] = high[:] = np.minimum(np.maximum(origin, floor), ceiling)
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
    extremes, half_range = np.array([low, high]), high / 2 - low / 2
    with np.errstate(all="ignore"):
        deviation = np.sqrt(sum_of_squares / total - (sums / total) ** 2)
        varies = half_range > rounding_of(extremes) / 2 * abs(high)
    # Where the squares left float64's range, the column's own range will do.
    usable = (deviation > 1e-150) & (deviation < 1e150)
    deviation = np.where(usable, np.maximum(deviation, 2 * MIN_DEVIATION * half_range), half_range)
    return ColumnStatistics(
        mean=origin + sums / total,
        deviation=deviation * (varies & (deviation > TINY)),
        active_share=np.maximum(1 - np.maximum(at_low, at_high) / total, MIN_DEVIATION**2),
        extremes=extremes,
    )


def sample_fences(x: Array, target: Array | None, weight: Array | None) -> Array:
    """In x's units. They mean nothing if `x` is not finite, which `column_statistics` checks."""
    rows = np.arange(len(x)) if weight is None else np.flatnonzero(weight)
    count = min(max(SAMPLE_VALUES // x[0].size, MIN_SAMPLE_RECORDS), MAX_SAMPLE_RECORDS)
    if len(rows) > count:  # at random, since even steps could keep time with a cycle
        rows = np.sort(np.random.default_rng(0).choice(rows, count, replace=False))
    with np.errstate(all="ignore"):
        sample = x[rows].reshape(len(rows), -1).astype(np.float64)
        weight = None if weight is None else weight[rows]
        fences = fences_of(sample, weight, rounding_of(sample[:16]))
        if target is not None:
            widen_for_trends(fences, sample, target[rows].reshape(len(rows), -1), weight)
    return fences


def feature_scaling(
    x: Array, target: Array | None, weight: Array | None, names: Columns, *, squashes: bool
) -> tuple[Scaling, Array]:
    """One that makes the inputs of order 1, and their variances. Constant columns get a scale of 0.

    Dividing by the standard deviation alone would send a pixel that is rarely lit past 1,000.
    `target` is given if it is a quantity, which may follow a column's tail.
    """
    fences = sample_fences(x, target, weight) if squashes else None
    columns = column_statistics(x, weight, "X", names, fences)
    scale = np.sqrt(columns.active_share) / np.where(columns.deviation, columns.deviation, np.inf)
    if fences is None:
        return Scaling(columns.mean, scale, None), columns.active_share
    with np.errstate(all="ignore"):
        fences = (fences - columns.mean) * scale
        # Where the sample showed no spread, the column's extremes place the fences.
        wide = (columns.extremes - columns.mean) * scale + [[-FENCE_SPREADS], [FENCE_SPREADS]]
    fences = np.where(np.isfinite(fences), fences, wide)
    return Scaling(columns.mean, scale, fences.clip(-MAX_FENCE, MAX_FENCE)), columns.active_share
