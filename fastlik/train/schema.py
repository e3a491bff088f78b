"""What one record of the fitted `X` looked like, which later ones must match."""

import math
from dataclasses import dataclass
from typing import Any

from fastlik.train.records import Array, as_numbers


def column_names(X: Any) -> tuple[str, ...] | None:
    return None if (labels := column_labels(X)) is None else tuple(map(str, labels))


def column_labels(X: Any) -> tuple[Any, ...] | None:
    columns: Any = getattr(X, "columns", None)
    if hasattr(columns, "tolist"):  # many times quicker than a loop over pandas's
        return tuple(columns.tolist())
    return None if columns is None else tuple(getattr(X, "column_names", columns))  # Arrow's


@dataclass(frozen=True)
class Schema:
    shape: tuple[int, ...]
    columns: tuple[str, ...] | None

    def read(self, X: Any, name: str = "X") -> Array:
        x = as_numbers(X, name)
        if self.columns is not None and column_labels(X) != self.columns:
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
