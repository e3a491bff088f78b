"""Fitting one or more members: which method, on which threads, and what Ctrl-C leaves."""

import threading
from collections.abc import Sequence
from functools import partial

import numpy as np

from fastlik import _core
from fastlik.train.fit.descent import Descent
from fastlik.train.fit.lbfgs import LinearFit
from fastlik.train.fit.method import Fit
from fastlik.train.fit.problem import Problem
from fastlik.train.fit.progress import Progress
from fastlik.train.fit.workers import run_side_by_side
from fastlik.train.heads.custom import CustomHead
from fastlik.train.member import Member
from fastlik.train.network import count_weights
from fastlik.train.settings import Settings

# A step of a network with fewer weights is too short to divide well, so members run side by side.
SMALL_NETWORK = 50_000
# Weights times records. A shorter epoch is mostly Python, and threads would fight for the GIL.
SHORT_EPOCH = 10**6


class Training:
    """After `run`, or after it has been interrupted, `members` gives what has been fitted."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        seeds: Sequence[np.random.SeedSequence],
        bootstrap: bool,
    ) -> None:
        self.problem, self.settings = problem, settings
        self.seeds, self.bootstrap = seeds, bootstrap
        self.is_linear = not problem.design.hidden and settings.are_plain
        self.refits = self.is_linear or (problem.is_small and settings.epochs is None)
        self.warnings: set[str] = set()
        self.threads = _core.get_num_threads()
        self.stop = threading.Event()
        self.started: dict[int, Fit] = {}
        self.finished: dict[int, Member] = {}

    def run(self, show_progress: bool | None) -> None:
        count, weights = len(self.seeds), count_weights(self.problem.widths)
        # A user's likelihood is called on the caller's thread only.
        side_by_side = (
            min(count, self.threads) > 1
            and weights < SMALL_NETWORK
            and weights * len(self.problem.records.rows) >= SHORT_EPOCH
            and not (self.is_linear or isinstance(self.problem.head, CustomHead))
        )
        with Progress(show_progress, count) as progress:
            if not side_by_side:
                for index in range(count):
                    self._fit_member(index, self.threads, progress)
                return
            fit_alone = partial(self._fit_member, threads=1, progress=progress)
            run_side_by_side(fit_alone, count, self.threads, self.stop)

    def _fit_member(self, index: int, threads: int, progress: Progress) -> None:
        rng = np.random.default_rng(self.seeds[index])
        split = self.problem.split(rng, bootstrap=self.bootstrap, refits=self.refits)
        fit: Fit
        if self.is_linear:
            fit = LinearFit(self.problem, split, threads, self.stop)
        else:
            fit = Descent(self.problem, self.settings, split, rng, threads, self.stop)
        self.started[index] = fit
        fit.run(partial(progress.report, index, fit.history))
        self.finished[index] = fit.finish()
        if fit.warning:
            self.warnings.add(fit.warning)
        del self.started[index]
        progress.report(index, fit.history, 1.0)

    def members(self) -> list[Member]:
        """Those that finished or, if none did, those that were cut short."""
        self.stop.clear()
        if self.finished:
            return [self.finished[index] for index in sorted(self.finished)]
        return [self.started[index].finish(hurried=True) for index in sorted(self.started)]
