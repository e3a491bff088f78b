"""What the two ways of fitting a network share: passes over the records, and the finish."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from threading import Event

import numpy as np

from fastlik import _core
from fastlik.train.head import Head
from fastlik.train.member import Member
from fastlik.train.network import limit_copy, records_per_call
from fastlik.train.problem import Problem, Sample
from fastlik.train.records import Array, column_sums, spans

Report = Callable[[float], None]  # told what share of the fit is done

DIVERGED = "training diverged: {}. Try a lower learning_rate"


class Fit(ABC):
    """One network's training. It may be stopped at any point, and still be finished."""

    network: _core.Network

    def __init__(self, problem: Problem, train: Sample, threads: int, stop: Event) -> None:
        self.problem = problem
        self.head = problem.head
        self.train = train
        self.threads = threads
        self.history: dict[str, list[float]] = {"train": [], "validation": []}
        self.stop = stop  # Ctrl-C reaches only the main thread, which sets this

    @abstractmethod
    def run(self, report: Report) -> None: ...

    @abstractmethod
    def finish(self, *, hurried: bool = False) -> Member:
        """The fitted network. If `hurried`, with no more than one call's worth of work."""

    def pieces(self, sample: Sample, size: int) -> Iterator[Array]:
        for span in spans(len(sample.rows), size):
            if self.stop.is_set():
                raise KeyboardInterrupt
            yield sample.rows[span]

    def whole_batches_per_call(self, batch_size: int, passes: int) -> int:
        """As a number of records."""
        size = limit_copy(records_per_call([self.network], passes), self.train.x)
        return batch_size * max(1, size // batch_size)

    def calibrate(self, network: _core.Network, sample: Sample) -> tuple[Head, float]:
        """The head that best fits these records, and their mean log likelihood under it."""
        size = limit_copy(records_per_call([network]), sample.x)
        stack, total, total_weight = _core.Stack([network]), np.zeros(1), 0.0
        with np.errstate(all="ignore"):
            for rows in self.pieces(sample, size):
                target, weight = sample.targets_and_weights(rows)
                outputs = stack.apply(sample.x, rows, self.threads)
                statistics = self.head.fit_statistics(outputs, target)
                if weight is not None:
                    statistics = statistics * weight[:, None]
                total = total + column_sums(statistics)
                total_weight += len(rows) if weight is None else weight.sum()
            return self.head.calibrate(np.divide(total, total_weight))

    def calibrate_finally(
        self, network: _core.Network, validation: Sample | None, hurried: bool
    ) -> Head:
        if validation is None and not self.head.fits_training_residuals:
            return self.head
        sample = validation or self.train
        return self.calibrate(
            network, thinned(sample, records_per_call([network])) if hurried else sample
        )[0]


def thinned(sample: Sample, count: int) -> Sample:
    """At most `count` of the records, evenly spaced."""
    return replace(sample, rows=sample.rows[:: -(-len(sample.rows) // count)])
