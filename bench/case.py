"""What a suite hands to the harness, and what comes back."""

import math
import pkgutil
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Call = Callable[[], Any]
# From a case's spec and inputs to the call to time, or None if the library has no form of the case.
Contestant = Callable[[Any, Any], Call | None]
Judge = Callable[[Any], str | None]  # says what is wrong with a result

# A contestant is ours if its name starts with FASTLIK, a limit if it is in LIMITS, or else a peer.
FASTLIK = "fastlik"
LIMITS = ("Copy", "Threaded copy", "Products")
NO_FORM, MISSING, WRONG = "-", "missing", "wrong"  # these stand in place of a time

NEAR_LIMIT = 1.2  # a case this close to its limit has met its target
_TRUSTED_LIMIT = 5e-4  # seconds; a shorter one is slowed by Python and by waking its threads


class Setting(NamedTuple):
    """The process that a case runs in."""

    cpus: int | None = None  # every library sizes its pool from the CPUs that it starts with
    isa: str | None = None  # fastlik's instruction set
    import_first: str = "numpy"  # a library that loads before fastlik
    narrowed: bool = False  # moved to one CPU once fastlik has loaded
    busy: bool = False  # beside a spinning process per CPU


class Score(NamedTuple):
    """A figure other than a call's time, such as a log likelihood or a peak of memory."""

    value: float
    text: str


@dataclass(frozen=True)
class Case:
    """One row of a table. Its functions are given `spec` and what `inputs(spec)` returned."""

    spec: Any  # a shape, or anything whose `str` names the row
    inputs: Callable[[Any], Any] = lambda spec: None
    contestants: Mapping[str, Contestant] = field(default_factory=dict)
    judge: Callable[[Any, Any], Judge] | None = None
    scores: Callable[[Any, Any], dict[str, Score]] | None = None
    setting: Setting = field(default_factory=Setting)
    per: int = 1  # a call's time is divided by this many steps, rows or elements
    turns: int = 3
    statistic: Callable[[list[float]], float] = statistics.median
    before_turn: Callable[[str], object] = lambda contestant: None
    note: str = ""  # added to the name

    @property
    def name(self) -> str:
        text = "x".join(map(str, self.spec)) if type(self.spec) is tuple else str(self.spec)
        return f"{text}, {self.note}" if self.note else text


def lazy(name: str) -> Contestant:
    """Return the contestant "module:function", whose library is imported only if it runs."""
    return lambda spec, inputs: pkgutil.resolve_name(name)(spec, inputs)


def is_peer(contestant: str) -> bool:
    return not contestant.startswith(FASTLIK) and contestant not in LIMITS


class Row(NamedTuple):
    """A measured case. A figure that cannot be had from it is NaN."""

    name: str
    spec: Any
    times: dict[str, float | str]
    scores: dict[str, Score]

    def seconds(self, *contestants: str) -> float:
        """Return the shortest time among these."""
        times = map(self.times.get, contestants)
        return min((time for time in times if isinstance(time, float)), default=math.nan)

    def score(self, name: str) -> float:
        return self.scores[name].value if name in self.scores else math.nan

    @property
    def fastest_peer(self) -> str | None:
        timed = [name for name in self.times if is_peer(name) and self.seconds(name) > 0]
        return min(timed, key=self.seconds, default=None)

    def lead(self, *peers: str) -> float:
        """Return the best time among `peers`, by default all of them, over ours."""
        return self.seconds(*peers or [self.fastest_peer]) / self.seconds(FASTLIK)

    @property
    def over_limit(self) -> float:
        return 1 / self.lead(*LIMITS)

    @property
    def at_limit(self) -> bool:
        return self.over_limit <= NEAR_LIMIT and self.seconds(*LIMITS) >= _TRUSTED_LIMIT
