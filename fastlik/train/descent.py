"""The training loop: minibatch steps in C, with shuffling, validation and stopping here."""

import math
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np

from fastlik import _core
from fastlik.train.fitting import DIVERGED, Fit, Report, thinned
from fastlik.train.head import Head
from fastlik.train.member import Member
from fastlik.train.network import initialize
from fastlik.train.plan import Plan
from fastlik.train.problem import Problem, Sample
from fastlik.train.records import Array, column_sums
from fastlik.train.settings import Settings

AVERAGING = 8  # the average remembers about the last 1 / AVERAGING of the epochs
PROBE_RECORDS = 48
DIVERGED_LOSS_RATIO = 100  # a loss so many times the untrained one is no fit, though it be finite


class Best(NamedTuple):
    """The epoch with the highest validation score so far."""

    epoch: int
    score: float
    head: Head
    parameters: Array


class Descent(Fit):
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        train: Sample,
        validation: Sample | None,
        rng: np.random.Generator,
        threads: int,
        stop: Event,
    ) -> None:
        super().__init__(problem, train, threads, stop)
        self.validation = validation
        self.rng = rng
        self.plan = Plan.make(settings, problem, len(train.rows))
        self.network = problem.new_network()
        initialize(self.network, rng)
        self.average = None if validation is None else problem.new_network()
        # Forward, back, the weights' gradient, and the optimiser's share.
        passes = 3 + 30 // self.plan.batch_size
        self.piece_size = self.whole_batches_per_call(self.plan.batch_size, passes)
        self.steps = 0
        self.best: Best | None = None

    def run(self, report: Report) -> None:
        plan, history = self.plan, self.history
        trainer = _core.Trainer(
            self.network, plan.optimizer, plan.batch_size, plan.weight_decay, self.threads
        )
        untrained_loss = self._probe()
        shuffled = replace(self.train, rows=self.train.rows.copy())
        for epoch in range(plan.epochs):
            if plan.steps_per_epoch > 1:
                self.rng.shuffle(shuffled.rows)
            score = self._run_epoch(trainer, shuffled, report)
            if self.validation is not None:
                history["validation"].append(self._validate(self.validation, epoch))
            history["train"].append(score)
            if self._is_overfitting(epoch, score):
                break
        self._restore_best()
        loss = self._probe()
        if not loss <= DIVERGED_LOSS_RATIO * (abs(untrained_loss) + 1):
            cause = f"the loss rose from {untrained_loss:.3g} to {loss:.3g}"
            raise FloatingPointError(DIVERGED.format(cause))

    def _run_epoch(self, trainer: _core.Trainer, sample: Sample, report: Report) -> float:
        """Returns the mean log likelihood, each record's taken just before its own step."""
        plan, loss = self.plan, self.head.loss(plain=False)
        totals = np.zeros(1)
        for rows in self.pieces(sample, self.piece_size):
            steps = math.ceil(len(rows) / plan.batch_size)
            target, weight = sample.targets_and_weights(rows)
            rates = plan.learning_rates(self.steps, steps)
            losses = trainer.run(sample.x, rows, loss, target, weight, rates)
            self.steps += steps
            totals = totals + column_sums(losses)
            if not math.isfinite(total := sum(totals.tolist())):
                cause = f"the loss became {total} in epoch {len(self.history['train']) + 1}"
                raise FloatingPointError(DIVERGED.format(cause))
            report(self.steps / plan.steps)
        return self.head.training_score(totals / len(sample.rows))

    def _validate(self, validation: Sample, epoch: int) -> float:
        """Scores a running average of the epochs' weights, which has less of the steps' noise.

        A good epoch can thus be found early on, while the learning rate is still high.
        """
        assert self.average is not None
        average, current = self.average.parameters, self.network.parameters
        with np.errstate(all="ignore"):
            average -= current
            average *= epoch / (epoch + AVERAGING)
            average += current
        head, score = self.calibrate(self.average, validation)
        if score > (-math.inf if self.best is None else self.best.score):
            self.best = Best(epoch, score, head, average.copy())
        return score

    def _is_overfitting(self, epoch: int, training_score: float) -> bool:
        """If the training records fit no better than the others, a lower rate may yet help both."""
        best = self.best
        if best is None or epoch - best.epoch < self.plan.patience:
            return False
        return training_score > best.score

    def _probe(self) -> float:
        """The upper decile of a few training records' losses: high, but not an outlier's."""
        rows = thinned(self.train, PROBE_RECORDS).rows
        with np.errstate(all="ignore"):
            outputs = _core.Stack([self.network]).apply(self.train.x, rows, self.threads)
            scores = np.sort(self.head.log_likelihoods(outputs, self.train.target[rows])[0])
        if not np.isfinite(scores).all():
            return math.inf
        return -float(scores[len(rows) // 10]) - self.head.log_units

    def _restore_best(self) -> None:
        if self.best is not None:
            self.network.parameters[:] = self.best.parameters

    def finish(self, *, hurried: bool = False) -> Member:
        self._restore_best()
        if not np.isfinite(self.network.parameters).all():
            raise FloatingPointError(DIVERGED.format("the weights are no longer finite"))
        if self.best is None:
            head = self.calibrate_finally(self.network, self.validation, hurried)
        else:
            head = self.best.head
        del self.history["validation"][len(self.history["train"]) :]
        return Member(self.network, head, self.history)
