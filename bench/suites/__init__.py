"""The suites. Any file here adds one by decorating a function with `suite` or `sweep`."""

import pkgutil
import random
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from bench.case import Case, Row
from bench.targets import Target

Cases = Callable[[Namespace], Iterable[Case]]


class Suite(NamedTuple):
    cases: Cases  # from the command's options; its docstring describes the suite
    targets: Sequence[Target]
    turn_ms: float = 50
    rows_on_page: int | None = None  # if set, the page has only the worst, and the targets' figures
    on_request: Sequence[str] = ()  # costly peers, which run only if `--peers` names them
    chart: Callable[[list[Row]], None] | None = None


_SUITES: dict[str, Suite] = {}


def all_suites() -> dict[str, Suite]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _SUITES


def suite(*targets: Target, **fields: Any) -> Callable[[Cases], Cases]:
    """Register a function that yields cases, under its name."""

    def register(cases: Cases) -> Cases:
        _SUITES[cases.__name__] = Suite(cases, targets, **fields)
        return cases

    return register


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, **weights: float) -> Any:
        return self.choices(list(weights), list(weights.values()))[0]

    def log_uniform(self, largest: float) -> int:
        return round(max(1, largest) ** self.random())


def sweep(*targets: Target, count: int, largest: float, **fields: Any) -> Callable:
    """Register `draw(dice, largest)`, which returns one case of up to so many bytes or flops."""

    def register(draw: Callable[[Dice, float], Case]) -> Callable:
        def cases(options: Namespace) -> list[Case]:
            dice, size = Dice(options.seed), largest * (1e-4 if options.tiny else options.scale)
            return [draw(dice, size) for _ in range(options.cases or count)]

        cases.__name__, cases.__doc__ = draw.__name__, draw.__doc__
        suite(*targets, **{"turn_ms": 5, "rows_on_page": 5} | fields)(cases)
        return draw

    return register


def sized(shape: tuple[int, ...], options: Namespace) -> tuple[int, ...]:
    """Return `shape`, cut down under `--tiny`."""
    return tuple(min(length, 8) for length in shape) if options.tiny else shape
