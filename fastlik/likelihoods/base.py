"""What every layer needs to know of a likelihood with one loss per element."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastlik import _core
from fastlik._checks import check_flag
from fastlik.likelihoods.signatures import docstring, signature

Array: TypeAlias = NDArray[Any]


class Unit(enum.Enum):
    """How a parameter changes when the target is taken to `centre + scale * target`."""

    LOCATION = enum.auto()
    LOG_SCALE = enum.auto()
    NONE = enum.auto()


@dataclass(frozen=True)
class Elementwise(ABC):
    """A subclass is a frozen dataclass, whose fields are its options and its saved form.

    Its C file gives the parameters' names and the domains. Here parameters are arrays that
    broadcast together, in the C file's order. `y` is `(n, d)` and float64, with a model for each
    column, and `weight` is `(n,)`.
    """

    name: ClassVar[str]  # the id in C
    form_ids: ClassVar[tuple[str, ...]] = ()  # all its ids, if the last parameter has several forms
    summary: ClassVar[str]  # of the distribution, for the functions' docstrings
    units: ClassVar[tuple[Unit, ...]]  # each parameter's

    @classmethod
    @cache
    def description(cls) -> _core.Description:
        return _core.Description(cls.name)

    @classmethod
    def forms(cls) -> list[_core.Description]:
        return [_core.Description(each) for each in cls.form_ids or [cls.name]]

    @staticmethod
    def in_main_form(ops: Any, form: str, last_parameter: Any) -> Any:
        """The last parameter as `formula` takes it, given as the id `form` does."""
        return last_parameter

    @classmethod
    @cache
    def kernel(cls, *, with_gradient: bool) -> Any:
        """The public function `NAME_nll`, or `NAME_nll_and_grad`."""
        forms = cls.forms()
        return _core.make_function(
            f"{cls.name}_nll_and_grad" if with_gradient else f"{cls.name}_nll",
            signature(forms, with_gradient),
            docstring(cls.name, cls.summary, forms, with_gradient),
            forms,
            with_gradient,
        )

    @property
    def varying(self) -> int:
        """How many of the parameters, from the first, a network gives for each record."""
        return 1

    def scaling(self, y: Array, weight: Array) -> tuple[Array, Array]:
        """The centre and scale that make each column of order 1, as far as its domain allows."""
        zeros, ones = np.zeros(y.shape[1]), np.ones(y.shape[1])
        if Unit.LOG_SCALE not in self.units:
            return zeros, ones
        mean = np.average(y, 0, weight)
        if Unit.LOCATION not in self.units:
            return zeros, mean
        return mean, np.sqrt(np.average((y - mean) ** 2, 0, weight))

    def in_raw_units(self, parameters: Sequence[Any], centre: Any, scale: Any) -> list[Array]:
        """The parameters of `y`, given those of `(y - centre) / scale`."""
        changes = {Unit.LOCATION: (centre, scale), Unit.LOG_SCALE: (np.log(scale), 1)}
        pairs = (changes.get(unit, (0, 1)) for unit in self.units)
        return [add + times * value for (add, times), value in zip(pairs, parameters, strict=True)]

    @abstractmethod
    def best_constant(self, y: Array, weight: Array) -> Sequence[Array]:
        """The maximum likelihood parameters, `(d,)` each, for a `y` that is already scaled."""

    def search_constant(
        self, y: Array, weight: Array, bounds: Sequence[tuple[float, float]]
    ) -> Sequence[Array]:
        """`best_constant` where it has no closed form. The search starts nearest to zeros."""
        from scipy.optimize import minimize

        names, kernel = self.description().parameters, self.kernel(with_gradient=True)

        def objective(point: Array, column: Array) -> tuple[float, Array]:
            parameters = dict(zip(names, point, strict=True))
            loss, *gradients = kernel(target=column, sample_weight=weight, **parameters)
            return loss, np.array(gradients)

        start = np.clip(0.0, *np.transpose(bounds))
        fits = [minimize(objective, start, (column,), jac=True, bounds=bounds) for column in y.T]
        return list(np.transpose([fit.x for fit in fits]))

    @staticmethod
    @abstractmethod
    def formula(*ops_y_and_parameters: Any, **_: Any) -> Any:
        """The textbook loss, where `ops` is `torch`: for other devices and second derivatives."""

    @abstractmethod
    def mean(self, *parameters: Any, **_: Any) -> Any:
        """What a model predicts."""

    @abstractmethod
    def variance(self, *parameters: Any, **_: Any) -> Any: ...

    @abstractmethod
    def cdf(self, y: Array, *parameters: Any, **_: Any) -> Any: ...

    @abstractmethod
    def quantile(self, q: float, *parameters: Any, **_: Any) -> Any:
        """The least `y` whose cdf reaches `q`."""


@dataclass(frozen=True)
class Heteroscedastic(Elementwise):
    """A likelihood whose second parameter, a scale or a shape, may depend on the record."""

    heteroscedastic: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "heteroscedastic", check_flag(self.heteroscedastic, "heteroscedastic")
        )

    @property
    def varying(self) -> int:
        return 2 if self.heteroscedastic else 1


def robust_scaling(y: Array, weight: Array) -> tuple[Array, Array]:
    """The median, and the median distance from it among the records that are not at it."""

    def median(values: Array, weights: Array) -> float:
        order = np.argsort(values)
        totals = np.cumsum(weights[order])
        return float(values[order[np.searchsorted(totals, totals[-1] / 2)]])

    centre = np.array([median(column, weight) for column in y.T])
    return centre, np.array([median(each, weight * (each > 0)) for each in abs(y - centre).T])


def special() -> Any:
    """`scipy.special`, which takes too long to import along with fastlik."""
    return import_module("scipy.special")


def stats() -> Any:
    return import_module("scipy.stats")
