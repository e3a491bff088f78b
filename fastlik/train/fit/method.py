"""What the two ways of fitting a network share: passes over the records, and the finish."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from threading import Event

import numpy as np

from fastlik import _core
from fastlik.train.data.records import Array, spans
from fastlik.train.fit.problem import Problem, Sample, Split
from fastlik.train.heads.base import Head
from fastlik.train.member import Member
from fastlik.train.network import limit_copy, records_per_call

Report = Callable[[float], None]  # told what share of the fit is done

DIVERGED = "training diverged: {}. Try a lower learning_rate"
SEPARABLE = (
    "the fit has not converged, because the classes are separable, at least in part: the "
    "likelihood has no maximum, and the probabilities are overconfident. Pass a validation share, "
    "or more weight_decay"
)
BOUNDING_RECORDS = 8192


class Fit(ABC):
    """One network's training. It may be stopped at any point, and still be finished."""

    network: _core.Network
    warning: str | None = None  # why it did not converge

    def __init__(self, problem: Problem, split: Split, threads: int, stop: Event) -> None:
        self.problem = problem
        self.head = problem.head
        self.split = split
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

    def outputs(self, network: _core.Network, sample: Sample) -> Iterator[tuple[Array, Array]]:
        """The network's outputs and the targets, a piece at a time."""
        stack = _core.Stack([network])
        for rows in self.pieces(sample, limit_copy(records_per_call([network]), sample.x)):
            yield stack.apply(sample.x, rows, self.threads), sample.target.take(rows, axis=0)

    def scores(self, head: Head, network: _core.Network, sample: Sample) -> Array:
        """Each record's log likelihood."""
        with np.errstate(all="ignore"):
            each = self.outputs(network, sample)
            return np.concatenate([head.log_likelihoods(*piece)[0] for piece in each])

    def calibrate(self, networks: Sequence[_core.Network], spent: int = 0) -> tuple[Head, float]:
        """The best head for the held-out records, given each fold's network; and its score."""
        samples = [fold.held_out for fold in self.split.folds]
        return self._calibrate(networks, samples, self.split.held_out_weight, spent)

    def _calibrate(
        self,
        networks: Sequence[_core.Network],
        samples: list[Sample],
        weight: Array | None,
        spent: int | None,
    ) -> tuple[Head, float]:
        with np.errstate(all="ignore"):
            statistics = [
                self.head.fit_statistics(*piece)
                for network, sample in zip(networks, samples, strict=True)
                for piece in self.outputs(network, sample)
            ]
            return self.head.calibrate(np.concatenate(statistics), weight, spent=spent)

    def member(self, network: _core.Network, calibrated: Head | None, hurried: bool) -> Member:
        """If validation has not calibrated a head, the training records do."""
        head, train = calibrated or self.head, self.split.train
        most = records_per_call([network]) if hurried else sys.maxsize
        if calibrated is None and head.fits_training_residuals:
            sample = thinned(train, most)
            weight = None if sample.weight is None else sample.weight[sample.rows]
            head = self._calibrate([network], [sample], weight, None)[0]
        if head.has_bounds:
            samples = [train, *(fold.held_out for fold in self.split.folds if fold.train is train)]
            is_linear = not self.problem.design.hidden
            most = most if is_linear else min(most, BOUNDING_RECORDS)
            seen = [
                each
                for sample in samples
                for each, _ in self.outputs(network, thinned(sample, most))
            ]
            head = head.bounded(np.concatenate(seen, axis=1)[0], trims=not is_linear)
        return Member(network, head, self.history)


def thinned(sample: Sample, count: int) -> Sample:
    """At most `count` of the records, evenly spaced."""
    return replace(sample, rows=sample.rows[:: -(-len(sample.rows) // count)])
