"""Any elementwise likelihood's loss and gradients from mpmath, with the error that is allowed.

mpmath is slow, so each distinct element is worked out once. Large arrays are drawn from few values.
"""

from functools import cache
from itertools import combinations_with_replacement

import mpmath as mp
import numpy as np

from .likelihoods import ENTRIES

EPSILONS = 32
DIGITS, STEP = 220, "1e-45"


@cache
def _element(name, y, *parameters):
    """The loss and each gradient; then for each, the size that its error is measured against."""
    entry, count = ENTRIES[name], len(parameters)
    if np.isnan([y, *parameters]).any():
        return (np.nan,) * (2 + 2 * count)
    with mp.workdps(DIGITS):
        step = mp.mpf(STEP)

        @cache
        def loss(*moved):
            given = (each + step * moved.count(i) for i, each in enumerate(parameters))
            return entry.loss(mp.mpf(y), *given)

        slopes = [(4 * loss(i) - loss(i, i) - 3 * loss()) / (2 * step) for i in range(count)]
        second = {}
        for i, j in combinations_with_replacement(range(count), 2):
            second[i, j] = second[j, i] = (loss(i, j) - loss(i) - loss(j) + loss()) / step**2
        values = [loss(), *slopes]
        changes = [slopes, *([second[i, j] for j in range(count)] for i in range(count))]
        sizes = [
            abs(value)
            + floor
            + sum(abs(c) * max(abs(p), 1) for c, p in zip(by, parameters, strict=True))
            for value, by, floor in zip(values, changes, entry.floors(y, *parameters), strict=True)
        ]
        return tuple(map(float, values + sizes))


def terms(name, live, y, *parameters):
    """Two arrays, of values and of their sizes, with the loss and then each gradient on axis 0."""
    columns = [each[live] for each in np.broadcast_arrays(y, *parameters)]
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, index = np.unique(column, return_inverse=True)
        codes = codes * len(distinct) + index
    _, firsts, index = np.unique(codes, return_index=True, return_inverse=True)
    table = [_element(name, *(float(column[i]) for column in columns)) for i in firsts]
    found = np.zeros((*y.shape, 2 + 2 * len(parameters)))
    found[live] = np.reshape(table, (-1, found.shape[-1]))[index]
    return np.split(np.moveaxis(found, -1, 0), 2)
