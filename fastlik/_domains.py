"""The values that a likelihood's target or parameter may take."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Domain(enum.Enum):
    """In the order of fl_domain. NaN is outside only ZERO_OR_ONE: elsewhere it gives a NaN loss."""

    ANY_NUMBER = "any number"
    ABOVE_ZERO = "positive"
    FINITE_ABOVE_ZERO = "finite and above 0"
    COUNT = "finite and at least 0"
    PROBABILITY = "in [0, 1]"
    ZERO_OR_ONE = "0 or 1"

    @property
    def words(self) -> str:
        return self.value

    @property
    def is_discrete(self) -> bool:
        """Whether a distribution over it gives whole numbers."""
        return self in (Domain.COUNT, Domain.PROBABILITY, Domain.ZERO_OR_ONE)

    def excludes(self, x: NDArray[Any]) -> NDArray[np.bool_]:
        if self is Domain.ANY_NUMBER:
            return np.zeros((), bool)
        outside = {
            Domain.ABOVE_ZERO: lambda: x <= 0,
            Domain.FINITE_ABOVE_ZERO: lambda: (x <= 0) | (x == np.inf),
            Domain.COUNT: lambda: (x < 0) | (x == np.inf),
            Domain.PROBABILITY: lambda: (x < 0) | (x > 1),
            Domain.ZERO_OR_ONE: lambda: (x != 0) & (x != 1),
        }
        return np.asarray(outside[self]())  # type: ignore[no-untyped-call]
