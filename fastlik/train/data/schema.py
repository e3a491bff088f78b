"""What one record of the fitted `X` looked like, which later ones must match."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from fastlik._inputs import column_names
from fastlik.train.data.records import Array, as_numbers

_last_match: tuple[Any, Any] = None, None  # a pandas index, and the names that it was found to have


def has_columns(X: Any, names: Collection[str] | None) -> bool:
    """Reading a wide frame's names takes longer than a prediction, so the last match is kept."""
    global _last_match
    columns: Any = getattr(X, "columns", None)
    if columns is None or names is None:
        return columns is names
    last_columns, last_names = _last_match
    is_index = hasattr(columns, "is_")  # which never changes
    if is_index and names is last_names and columns.is_(last_columns):
        return True
    if column_names(X) != tuple(names):
        return False
    if is_index:
        _last_match = columns, names
    return True


@dataclass(frozen=True)
class Schema:
    shape: tuple[int, ...]
    columns: tuple[str, ...] | None

    def read(self, X: Any, name: str = "X") -> Array:
        x = as_numbers(X, name)
        if self.columns is not None and not has_columns(X, self.columns):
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
