"""The targets that a suite's rows are held to."""

import math
import operator
import re
import statistics
from collections.abc import Callable
from typing import NamedTuple

from bench.case import NEAR_LIMIT, Row

Where = str | Callable[[Row], bool]  # a test of a row, or a regex for its name


class Target(NamedTuple):
    what: str
    figure: Callable[[Row], float]  # of one row
    bound: float
    where: Where = ""
    combine: Callable[[list[float]], float] = min
    meets: Callable[[float, float], bool] = operator.ge

    def measure(self, rows: list[Row]) -> float | None:
        """Return the figure over the rows that it applies to and that have one."""
        where = self.where
        applies = where if callable(where) else lambda row: re.search(where, row.name)
        figures = [f for f in map(self.figure, filter(applies, rows)) if not math.isnan(f)]
        return self.combine(figures) if figures else None


def at_most(what: str, figure: Callable[[Row], float], bound: float, where: Where = "") -> Target:
    return Target(what, figure, bound, where, max, operator.le)


def least_lead(what: str, bound: float, *peers: str, where: Where = "") -> Target:
    return Target(f"Least lead {what}", lambda row: row.lead(*peers), bound, where)


def mean_lead(bound: float, what: str = "", where: Where = "") -> Target:
    return Target(f"Mean lead {what}".strip(), Row.lead, bound, where, statistics.geometric_mean)


def none_under(bound: float, what: str = "", where: Where = "") -> Target:
    """Every case leads by `bound`, or else is at its limit."""

    def falls_short(row: Row) -> float:
        return row.lead() < bound and not row.at_limit if row.lead() > 0 else math.nan

    text = f"Cases {what} that lead by under {bound}x and are not within {NEAR_LIMIT}x of the limit"
    return Target(" ".join(text.split()), falls_short, 0, where, sum, operator.le)
