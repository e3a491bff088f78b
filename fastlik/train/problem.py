"""The data of a fit: checked once, then divided for each network that is fitted to it."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from fastlik import _core
from fastlik._inputs import column_names
from fastlik.train.categorical import CategoricalHead
from fastlik.train.checks import check_real
from fastlik.train.custom import CustomHead
from fastlik.train.head import Head
from fastlik.train.records import (
    Array,
    as_numbers,
    as_records,
    as_weights,
    check_finite,
    check_lengths,
    in_rows,
)
from fastlik.train.scaling import feature_scaling
from fastlik.train.schema import Schema
from fastlik.train.settings import BuiltIn, Design

MIN_VALIDATION_RECORDS = 30  # fewer are too noisy to choose an epoch or a sigma by


@dataclass(frozen=True)
class Sample:
    """Some records of `x`, by row number. `target` and `weight` line up with `x`."""

    x: Array
    target: Array
    weight: Array | None
    rows: Array

    def subset(self, rows: Array) -> "Sample":
        """Those rows, with weights that average 1 over them."""
        weight = None if self.weight is None else self.weight / self.weight[rows].mean()
        return replace(self, weight=weight, rows=rows)

    def targets_and_weights(self, rows: Array) -> tuple[Array, Array | None]:
        weight = None if self.weight is None else self.weight.take(rows)
        return self.target.take(rows, axis=0), weight


class Problem:
    def __init__(self, design: Design, X: Any, y: Any, sample_weight: Any, validation: Any) -> None:
        x = as_numbers(X, "X")
        if x.size == 0:
            raise ValueError(f"X is empty: its shape is {x.shape}, so there is nothing to fit")
        check_lengths(x, as_records(y, "y"), "y")
        weight = None if sample_weight is None else as_weights(sample_weight, x)

        self.design = design
        self.schema = Schema(x.shape[1:], column_names(X))
        self.head: Head
        if isinstance(design.likelihood, BuiltIn):
            self.head = design.likelihood.make_head(y, weight)
        else:
            self.head = CustomHead.make(design.likelihood, y)
        self.validation = self._read_validation(validation)
        x = in_rows(x)
        self.centre, self.scale = feature_scaling(x, weight, self.schema.columns)
        self.widths = (len(self.centre), *design.hidden, self.head.n_outputs)
        rows = np.arange(len(x)) if weight is None else np.flatnonzero(weight)
        self.records = Sample(x, self.head.encode(y), weight, rows)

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
        if not isinstance(validation, tuple | list) or len(validation) != 2:
            raise TypeError("validation must be a share of the records, an (X, y) pair, or None")
        x = self.schema.read(validation[0], "validation X")
        if len(x) == 0:
            raise ValueError("validation X is empty: for no validation, pass None")
        check_finite(x, "validation X", self.schema.columns)
        target = self.head.encode(validation[1], "validation y")
        check_lengths(x, target, "validation y", "validation X")
        return Sample(in_rows(x), target, None, np.arange(len(x)))

    def new_network(self, dtype: str | None = None) -> _core.Network:
        dtype = dtype or self.design.dtype
        return _core.Network(self.widths, self.design.activation, dtype, self.centre, self.scale)

    def split(self, rng: np.random.Generator, bootstrap: bool) -> tuple[Sample, Sample | None]:
        """The records to train on, and those to validate on."""
        rows, validation = self.records.rows, self.validation
        if isinstance(validation, float):
            rows, held_out = self._hold_out(validation, rng)
            validation = self.records.subset(held_out) if len(held_out) else None
        if bootstrap:
            rows = np.sort(rng.choice(rows, len(rows)))
        return self.records.subset(rows), validation

    def _hold_out(self, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
        rows = rng.permutation(self.records.rows)
        count = max(round(share * len(rows)), min(MIN_VALIDATION_RECORDS, len(rows) // 3))
        may_go = np.ones(len(rows), bool)
        if isinstance(self.head, CategoricalHead):  # every class keeps a record to learn from
            firsts = np.full(self.head.n_outputs, len(rows))
            np.minimum.at(firsts, self.records.target[rows], np.arange(len(rows)))
            may_go[firsts[firsts < len(rows)]] = False
        else:
            may_go[0] = False
        held_out = np.flatnonzero(may_go)[::-1][:count]
        return np.sort(np.delete(rows, held_out)), np.sort(rows[held_out])
