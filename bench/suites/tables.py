"""The trainer's defaults on real tables, beside LightGBM and a linear model."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

from bench.case import Case, Row, Setting
from bench.suites import suite
from bench.targets import at_most


def _behind(model: str, row: Row) -> float:
    return row.score(model) - min(row.score("LightGBM"), row.score("Linear"))


TARGETS = [
    at_most(f"{model}'s NLL over the better peer's", partial(_behind, model), bound)
    for model, bound in [("Ensemble", 0.03), ("MLP", 0.15)]
]


def _cases(options: Namespace, *, drawn: bool = False, seeds: bool = False) -> Iterator[Case]:
    from bench import real_tables

    chosen = [each for each in real_tables.NAMED if each.name == "Hitters" or not options.tiny]
    scores = real_tables.over_seeds if seeds else real_tables.compare
    for table in real_tables.draw_tables(options.cases or 10, options.seed) if drawn else chosen:
        yield Case(table, real_tables.read, scores=scores, setting=Setting(cpus=1))


@suite(*TARGETS)
def tables(options: Namespace) -> Iterator[Case]:
    """Holdout NLL on eight of the tables on which the defaults were chosen."""
    return _cases(options)


@suite(*TARGETS)
def tables_drawn(options: Namespace) -> Iterator[Case]:
    """The same on tables that `--seed` draws from other packages."""
    return _cases(options, drawn=True)


@suite()
def tables_seeds(options: Namespace) -> Iterator[Case]:
    """One network's best and worst holdout NLL over 20 seeds."""
    return _cases(options, seeds=True)
