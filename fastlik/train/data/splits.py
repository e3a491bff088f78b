"""Which records are held out for validation, and which of them must stay together.

A unit is a set of records that are never parted: a caller's group, or the copies of a row.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from fastlik import _core
from fastlik.train.data.records import Array, as_exact_records, check_lengths, spans
from fastlik.train.data.scaling import Scaling
from fastlik.train.heads.categorical import check_present, is_missing
from fastlik.train.network import limit_copy, records_by_work

# Fewer are too noisy to choose an epoch or a sigma by. Larger units are sooner memorised.
MIN_HELD_RECORDS, MIN_HELD_UNITS = 30, 60
FOLDS, POOLED_UNITS = 5, 200  # cross-validation takes folds until it has held out so many
# Records with one row and several targets are taken for one subject's only if there are at most so
# many, among at least so many rows. Otherwise the row is a category, which new records will share.
MAX_SUBJECT_RECORDS, MIN_SUBJECTS = 20, 50
MIN_COPIED_ROWS = 10


def read_groups(groups: Any, x: Array) -> Array:
    """A whole number for each record's group."""
    labels = as_exact_records(groups, "groups")
    if labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"groups must have shape ({len(x)},), not {labels.shape}")
    check_lengths(x, labels, "groups")
    labels = labels.astype(object) if labels.dtype.kind == "T" else labels
    numbers: dict[Any, int] = defaultdict(lambda: len(numbers))
    try:
        found = _core.index_labels(labels.ravel(), numbers)
    except TypeError as error:
        raise TypeError(f"groups must hold labels such as numbers or strings: {error}") from None
    if any(map(is_missing, numbers)):
        check_present(labels.ravel(), "groups")
    return found


def fingerprints(x: Array, rows: Array, scaling: Scaling) -> Array:
    """A random projection of each record. Two share it only if the model sees them alike."""
    network = _core.Network((len(scaling.centre), 1), "relu", "float64", *scaling)
    layer = network.layers()[0]
    layer[:] = np.random.default_rng(0).uniform(1, 2, layer.shape)
    stack, size = _core.Stack([network]), limit_copy(records_by_work([network]), x)
    return np.concatenate([stack.apply(x, rows[span])[0, :, 0] for span in spans(len(rows), size)])


def find_copies(x: Array, target: Array, rows: Array, scaling: Scaling) -> Array | None:
    """The unit of each of `x[rows]`, or None if every record may go its own way."""
    keys = fingerprints(x, rows, scaling)
    if np.diff(np.sort(keys)).all():
        return None
    _, firsts, units, sizes = np.unique(keys, True, True, True)
    differs = (target[rows] != target[rows[firsts[units]]]).reshape(len(rows), -1).any(axis=1)
    is_mixed = np.bincount(units, differs) > 0
    columns = int(np.count_nonzero(scaling.scale))
    if len(sizes) >= MIN_COPIED_ROWS and is_mixed.mean() < 0.1:
        stays_whole = ~is_mixed | (sizes <= MAX_SUBJECT_RECORDS)
    elif len(sizes) >= max(MIN_SUBJECTS, columns + 2):  # more than a one-hot code has
        stays_whole = sizes <= MAX_SUBJECT_RECORDS
    else:
        return None
    return renumbered(np.where(stays_whole[units], units, len(sizes) + np.arange(len(rows))))


def renumbered(units: Array) -> Array:
    """From 0, with no gaps."""
    return np.asarray(np.unique(units, return_inverse=True)[1])


def hold_out(
    units: Array, labels: Array | None, share: float, crosses: bool, rng: np.random.Generator
) -> list[Array]:
    """Masks of the records to hold out: one or, if it `crosses`, up to five that do not overlap."""
    records, count = len(units), units.max() + 1
    places = rng.permutation(count)[units]  # of each record's unit, in a random order
    sizes = np.bincount(places)
    may_go = sizes <= records / 2
    if labels is not None:  # every class keeps a unit to learn from
        lasts = np.full(labels.max() + 1, -1)
        np.maximum.at(lasts, labels, places)
        may_go[lasts[lasts >= 0]] = False
    elif share > 1 / FOLDS:
        may_go[-1] &= not may_go.all()

    if crosses:
        size = max(share, 1 / FOLDS) * records
        folds = min(int(records / size + 1e-9), math.ceil(POOLED_UNITS * records / count / size))
    else:
        wanted = MIN_HELD_RECORDS if count == records else MIN_HELD_UNITS
        least = min(wanted, count // 3) * records / count
        size, folds = max(round(share * records), least, 1e-9), 1
    sizes = sizes * may_go
    fold = np.where(may_go, (sizes.cumsum() - sizes) // size, -1)[places]
    return [mask for index in range(folds) if (mask := fold == index).any()]


def resample(rows: Array, units: Array | None, rng: np.random.Generator) -> Array:
    """The bootstrap: as many units as there are, drawn with replacement."""
    if units is None:
        return np.sort(rng.choice(rows, len(rows)))
    units = renumbered(units)
    count = units.max() + 1
    return rows.repeat(np.bincount(rng.integers(count, size=count), minlength=count)[units])
