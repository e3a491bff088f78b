"""Keeping a few extreme records from deciding a column's scale, or a sigma."""

import numpy as np

from fastlik.train.data.records import Array

FENCE_SPREADS = 10  # from the median; a normal column's spread is 0.67 standard deviations
# Wider fences, as multiples. One is taken if a line then leaves so much less unexplained.
WIDTHS, MAX_UNEXPLAINED_RATIO = 4.0 ** np.arange(6), 0.95
MIN_TAIL_VALUES = 5
MIN_CAP = 100  # in mean squares: ten standard deviations
CAP_SHARE = 0.25  # of the other records' sum of squares


def cap_on_squares(squares: Array) -> Array:
    """For each column, the most that one record should add to a sum of these squares.

    It is set by all but the largest three or 1%. It grows with the records, so a tail that many
    records bear out is left alone.
    """
    count = len(squares)
    kept = count - max(count // 100, min(3, count // 5))
    typical = np.partition(squares, kept - 1, axis=0)[:kept].mean(axis=0)
    return np.where(typical > 0, typical * max(MIN_CAP, CAP_SHARE * count), np.inf)


def outlier_limits(values: Array) -> Array:
    """Two rows, between which each column's squares about its median are within that cap."""
    with np.errstate(all="ignore"):
        columns = values.reshape(len(values), -1).astype(np.float64)
        median = np.partition(columns, len(columns) // 2, axis=0)[len(columns) // 2]
        reach = np.sqrt(cap_on_squares(np.square(columns - median)))
        return np.array([median - reach, median + reach])


def fences_of(sample: Array, weight: Array | None, rounding: Array) -> Array:
    """Each column's low and high fence, as two rows. They are infinite if it is constant.

    The spread is from the median to the nearer quartile. A value counts by the square root of its
    frequency, and the commonest no more than the next, so that neither a frequent sentinel nor the
    zeros of a sparse column hide the other values. Those within `rounding` of each other, as a
    share of their size, are one value.
    """
    columns = np.ascontiguousarray(sample.T)
    values = np.sort(columns, axis=1)
    is_first = np.ones(values.shape, bool)
    is_first[:, 1:] = np.diff(values, axis=1) > rounding[:, None] * abs(values[:, 1:])
    firsts = np.flatnonzero(is_first)
    if weight is None:
        frequency = np.diff(firsts, append=values.size)
    else:
        frequency = np.add.reduceat(weight[columns.argsort(axis=1)].ravel(), firsts)

    # From here on, the columns' distinct values lie end to end.
    distinct, lengths = values.ravel()[firsts], is_first.sum(axis=1)
    ends = lengths.cumsum()
    starts, mass = ends - lengths, np.sqrt(frequency)
    is_commonest = mass == np.maximum.reduceat(mass, starts).repeat(lengths)
    is_alone = (np.add.reduceat(is_commonest, starts) == 1) & (lengths > 1)
    runner_up = np.maximum.reduceat(mass * ~is_commonest, starts)
    mass = np.minimum(mass, np.where(is_alone, runner_up, np.inf).repeat(lengths))

    # Each column's masses add up to 1. The nudge settles ties the same way whatever the rounding.
    cumulative = np.cumsum(mass / np.add.reduceat(mass, starts).repeat(lengths))
    shares = np.arange(len(starts)) + np.array([[0.25], [0.5], [0.75]]) - 1e-7
    low, median, high = distinct[cumulative.searchsorted(shares)]
    gaps = np.array([median - low, high - median])
    spread = np.where(gaps > 0, gaps, np.inf).min(axis=0)
    return np.array([median - FENCE_SPREADS * spread, median + FENCE_SPREADS * spread])


def widen_for_trends(fences: Array, sample: Array, target: Array, weight: Array | None) -> None:
    """Moves a column's fences out where the target goes on following it, as delay follows delay.

    A logarithm would only bend that line. Mistyped values and sentinels show no such trend.
    """
    is_outside = (sample < fences[0]) | (sample > fences[1])
    share = np.full(len(sample), 1 / len(sample)) if weight is None else weight / weight.sum()
    target = target - share @ target
    for column in np.flatnonzero(is_outside.sum(axis=0) >= MIN_TAIL_VALUES):
        if len(np.unique(sample[is_outside[:, column], column])) < MIN_TAIL_VALUES:
            continue
        median, reach = fences[:, column].mean(), np.ptp(fences[:, column]) / 2
        clipped = np.clip((sample[:, column] - median) / reach, -WIDTHS[:, None], WIDTHS[:, None])
        clipped -= clipped @ share[:, None]
        explained = np.square(clipped * share @ target) / (share @ np.square(target))
        unexplained = 1 - np.nan_to_num(explained).max(axis=1) / (np.square(clipped) @ share)
        best = unexplained.argmin()
        if unexplained[best] < MAX_UNEXPLAINED_RATIO * unexplained[0]:
            # If the trend holds for the whole sample, leave room for records far beyond it.
            if unexplained[best] >= MAX_UNEXPLAINED_RATIO * unexplained[-1]:
                best = min(best + 2, len(WIDTHS) - 1)
            fences[:, column] = median + np.array([-reach, reach]) * WIDTHS[best]
