"""The likelihood of labels. Pickled models name this class by its place here."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Categorical:
    """Each record has one label: a number, a bool or a string."""

    name: ClassVar[str] = "categorical"
