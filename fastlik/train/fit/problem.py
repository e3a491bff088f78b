"""The data of a fit: checked once, then divided for each network that is fitted to it."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastlik import _core
from fastlik._checks import check_real
from fastlik._inputs import column_names
from fastlik.train.data.records import (
    Array,
    as_numbers,
    as_records,
    as_weights,
    check_finite,
    check_lengths,
    in_rows,
)
from fastlik.train.data.scaling import feature_scaling
from fastlik.train.data.schema import Schema
from fastlik.train.data.splits import find_copies, hold_out, read_groups, renumbered, resample
from fastlik.train.heads import head_type
from fastlik.train.heads.categorical import CategoricalHead
from fastlik.train.heads.custom import CustomHead
from fastlik.train.settings import Design

# With more, one share is enough to judge by, and is not missed in training.
SMALL_UNITS, SMALL_RECORDS = 500, 2000


@dataclass(frozen=True)
class Sample:
    """Some records of `x`, by row number. `target` and `weight` line up with `x`."""

    x: Array
    target: Array
    weight: Array | None
    rows: Array

    @classmethod
    def whole(cls, x: Array, target: Array, weight: Array | None) -> "Sample":
        """Every record of a weight above 0."""
        return cls(
            x, target, weight, np.arange(len(x)) if weight is None else np.flatnonzero(weight)
        )

    def subset(self, rows: Array) -> "Sample":
        """Those rows, with weights that average 1 over them."""
        weight = None if self.weight is None else self.weight / self.weight[rows].mean()
        return replace(self, weight=weight, rows=rows)

    def targets_and_weights(self, rows: Array) -> tuple[Array, Array | None]:
        weight = None if self.weight is None else self.weight.take(rows)
        return self.target.take(rows, axis=0), weight


class Fold(NamedTuple):
    train: Sample
    held_out: Sample


class Split:
    """The records that the model trains on, and the folds that judge it: none without validation.

    Either the only fold trains on `train` itself, or `train` includes what the folds hold out.
    """

    def __init__(self, train: Sample, folds: list[Fold]) -> None:
        self.train, self.folds = train, folds
        weights = [each.weight[each.rows] for _, each in folds if each.weight is not None]
        self.held_out_weight = np.concatenate(weights) if weights else None


class Problem:
    def __init__(
        self, design: Design, X: Any, y: Any, sample_weight: Any, validation: Any, groups: Any
    ) -> None:
        x = as_numbers(X, "X")
        if x.size == 0:
            raise ValueError(f"X is empty: its shape is {x.shape}, so there is nothing to fit")
        check_lengths(x, as_records(y, "y"), "y")
        weight = as_weights(sample_weight, x)

        self.design = design
        self.schema = Schema(x.shape[1:], column_names(X))
        self.head = head_type(design.likelihood).make(design.likelihood, y, weight)
        self.validation = self._read_validation(validation)
        x = in_rows(x)
        self.records = Sample.whole(x, self.head.encode(y), weight)
        target = self.records.target
        is_quantity = target.dtype.kind in "fiu" and not isinstance(self.head, CategoricalHead)
        self.scaling, self.input_variances = feature_scaling(
            x,
            target if is_quantity else None,
            weight,
            self.schema.columns,
            squashes=bool(design.hidden),
        )
        self.widths = (x[0].size, *design.hidden, self.head.n_outputs)
        self.units = self._find_units(groups)
        records = len(self.records.rows)
        units = records if self.units is None else self.units.max() + 1
        self.is_small = bool(units <= SMALL_UNITS and records <= SMALL_RECORDS)
        self.warning = None
        if isinstance(self.head, CustomHead):
            target = target if weight is None else target[self.records.rows]
            self.head.measure_gradient(target, 0.0, design.dtype)
            self.warning = self.head.doubt_gradient(target, design.dtype)

    def _find_units(self, groups: Any) -> Array | None:
        """A number for each of the records in use, shared by those that must stay together."""
        records, is_split = self.records, isinstance(self.validation, float)
        if groups is None:
            return (
                find_copies(records.x, records.target, records.rows, self.scaling)
                if is_split
                else None
            )
        units = renumbered(read_groups(groups, records.x)[records.rows])
        if is_split and not units.any():
            raise ValueError(
                "groups holds only one group, so none can be held out: leave out groups, or pass "
                "validation as an (X, y) pair or None"
            )
        return units

    def _read_validation(self, validation: Any) -> Sample | float | None:
        if validation is None:
            return None
        if isinstance(validation, Real) and not isinstance(validation, bool):
            if not 0 < check_real(validation, "validation") < 1:
                raise ValueError(
                    f"validation must be a share between 0 and 1, not {validation}: "
                    "for no validation, pass None"
                )
            return float(validation)
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise TypeError(
                "validation must be a share of the records, (X, y), (X, y, sample_weight) or None"
            )
        x = self.schema.read(validation[0], "validation X")
        if len(x) == 0:
            raise ValueError("validation X is empty: for no validation, pass None")
        check_finite(x, "validation X", self.schema.columns)
        target = self.head.encode(validation[1], "validation y")
        check_lengths(x, target, "validation y", "validation X")
        weight = as_weights(validation[2], x, "validation ") if validation[2:] else None
        return Sample.whole(in_rows(x), target, weight)

    def new_network(self, dtype: str | None = None) -> _core.Network:
        """With no weights, and the outputs that training starts from."""
        dtype = dtype or self.design.dtype
        network = _core.Network(self.widths, self.design.activation, dtype, *self.scaling)
        network.layers()[-1][-1] = self.head.start
        return network

    def split(self, rng: np.random.Generator, *, bootstrap: bool, refits: bool) -> Split:
        """If the model `refits`, it trains on the held-out records too."""
        records, rows, units = self.records, self.records.rows, self.units

        def training(mask: Array | slice) -> Sample:
            chosen = rows[mask]
            if bootstrap:
                chosen = resample(chosen, None if units is None else units[mask], rng)
            return records.subset(chosen)

        if not isinstance(self.validation, float):
            train = training(slice(None))
            return Split(train, [Fold(train, self.validation)] if self.validation else [])
        labels = records.target[rows] if isinstance(self.head, CategoricalHead) else None
        crosses = refits and self.is_small
        masks = hold_out(
            np.arange(len(rows)) if units is None else units, labels, self.validation, crosses, rng
        )
        folds = [Fold(training(~mask), replace(records, rows=rows[mask])) for mask in masks]
        return Split(training(slice(None)) if refits or not folds else folds[0].train, folds)
