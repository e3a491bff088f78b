"""The training loop: minibatch steps in C, with shuffling, validation and stopping here.

Training starts with little regularisation, which suits a precise relation. If it soon overfits
noisy data, it starts again with much more. The best epoch of either start is kept.
"""

import math
from dataclasses import replace
from threading import Event
from typing import NamedTuple

import numpy as np

from fastlik import _core
from fastlik.train.data.records import Array, column_sums
from fastlik.train.fit.method import DIVERGED, SEPARABLE, Fit, Report, thinned
from fastlik.train.fit.plan import Plan
from fastlik.train.fit.problem import Problem, Sample, Split
from fastlik.train.heads.base import Head
from fastlik.train.heads.categorical import CategoricalHead
from fastlik.train.member import Member
from fastlik.train.network import initialize, whole_batches_per_call
from fastlik.train.settings import Settings

AVERAGING = 8  # the average remembers about the last 1 / AVERAGING of the epochs
# Overfitting is so many epochs in a row that gain so much on training, and nothing on validation.
OVERFIT_EPOCHS, OVERFIT_MARGIN = 5, 0.005
# Data are noisy if the likelihood's own 1 - R^2 is at least this. Others need fine, large weights.
NOISY_SHARE = 0.1
SPENT_RECORDS = 3  # of a cross-validation's: on the epoch, and on not knowing sigma exactly
PROBE_RECORDS, MEAN_RECORDS = 48, 1024
DIVERGED_LOSS_RATIO = 100  # a loss so many times the untrained one is no fit, though it be finite


class Best(NamedTuple):
    """The epoch with the highest validation score so far."""

    score: float
    head: Head
    parameters: Array


class Learner:
    """A network, its optimiser, and the records that it trains on."""

    def __init__(
        self, problem: Problem, plan: Plan, train: Sample, start: _core.Network, threads: int
    ) -> None:
        self.plan = plan
        self.train = replace(train, rows=train.rows.copy())  # to be shuffled
        self.network = problem.new_network()
        self.network.parameters[:] = start.parameters
        self.average = None if problem.validation is None else problem.new_network()
        self.trainer = _core.Trainer(
            self.network, plan.optimizer, plan.batch_size, threads, problem.head.bias_only
        )
        # Forward, back, the weights' gradient, and the optimiser's share.
        passes = 3 + 30 // plan.batch_size
        self.piece_size = whole_batches_per_call(self.network, train.x, plan.batch_size, passes)
        self.steps = 0

    def update_average(self, epoch: int) -> _core.Network:
        """A running average of the epochs' weights, which has less of the steps' noise.

        A good epoch can thus be found early on, while the learning rate is still high.
        """
        assert self.average is not None
        average, current = self.average.parameters, self.network.parameters
        with np.errstate(all="ignore"):
            average -= current
            average *= epoch / (epoch + AVERAGING)
            average += current
        return self.average


class Descent(Fit):
    """Each fold has a network, and all go an epoch at a time beside the one that will be kept."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        split: Split,
        rng: np.random.Generator,
        threads: int,
        stop: Event,
    ) -> None:
        super().__init__(problem, split, threads, stop)
        self.rng = rng
        self.runs_to_convergence = settings.epochs is None and not split.folds
        self.best: Best | None = None
        self._start(Plan.make(settings, problem, split))

    def _start(self, plan: Plan) -> None:
        problem, train, threads = self.problem, self.split.train, self.threads
        start = problem.new_network()
        initialize(start, self.rng, plan.input_gain, problem.head.bias_only)
        self.kept = Learner(problem, plan, train, start, threads)
        self.network = self.kept.network
        self.fold_learners = [
            self.kept
            if fold.train is train
            else Learner(
                problem, plan.for_records(len(fold.train.rows)), fold.train, start, threads
            )
            for fold in self.split.folds
        ]

    def run(self, report: Report) -> None:
        untrained_loss = self._probe()
        if second_plan := self._descend(report):
            self._start(second_plan)
            self._descend(report)
        self._restore_best()
        loss = self._probe()
        if not loss <= DIVERGED_LOSS_RATIO * (abs(untrained_loss) + 1):
            cause = f"the loss rose from {untrained_loss:.3g} to {loss:.3g}"
            raise FloatingPointError(DIVERGED.format(cause))
        if self.runs_to_convergence and self._separates_classes():
            self.warning = SEPARABLE

    def _descend(self, report: Report) -> Plan | None:
        """Follows the plan to its end or to overfitting. Returns any plan to start again with."""
        plan, history = self.kept.plan, self.history
        learners = list(dict.fromkeys([self.kept, *self.fold_learners]))
        scores, held_out, peak = list[float](), list[float](), 0
        last_restart = plan.epochs // 3 if plan.may_restart else 0
        for epoch in range(plan.epochs):
            score, *_ = [self._run_epoch(learner, report) for learner in learners]
            if self.split.folds:
                held_out.append(
                    self._validate({each: each.update_average(epoch) for each in learners})
                )
                history["validation"].append(held_out[-1])
            scores.append(score)
            history["train"].append(score)
            if not held_out or held_out[-1] > held_out[peak]:
                peak = epoch
                continue
            stalled, lately = epoch - peak, min(scores[-OVERFIT_EPOCHS:])
            if stalled >= plan.patience and lately > held_out[peak]:
                break
            # Training is no better than validation. A lower rate may yet help, if noise is low.
            if stalled == plan.patience and self._unexplained(held_out[peak]) >= NOISY_SHARE:
                break
            is_overfitting = lately > max(scores[peak], held_out[-1]) + OVERFIT_MARGIN
            if is_overfitting and stalled >= OVERFIT_EPOCHS and epoch < last_restart:
                if (unexplained := self._unexplained(held_out[peak])) >= NOISY_SHARE:
                    return plan.regularised(self.problem, unexplained)
                last_restart = 0
        return None

    def _unexplained(self, score: float) -> float:
        """1 - R^2 for any likelihood, against giving every record the network's mean output."""
        constant = self.problem.new_network()
        outputs, _ = next(self.outputs(self.network, thinned(self.split.train, MEAN_RECORDS)))
        constant.layers()[-1][-1] = outputs[0].mean(axis=0)
        gain = score - self.calibrate([constant] * len(self.split.folds))[1]
        return math.exp(-2 * max(0, gain))

    def _run_epoch(self, learner: Learner, report: Report) -> float:
        """Returns the mean log likelihood, each record's taken just before its own step."""
        plan, sample, loss = learner.plan, learner.train, self.head.loss(plain=False)
        if plan.steps_per_epoch > 1:
            self.rng.shuffle(sample.rows)
        limit = plan.clip * (self.head if self.best is None else self.best.head).gradient_size
        totals = np.zeros(1)
        for rows in self.pieces(sample, learner.piece_size):
            steps = math.ceil(len(rows) / plan.batch_size)
            target, weight = sample.targets_and_weights(rows)
            rates = plan.learning_rates(learner.steps, steps)
            losses = learner.trainer.run(
                sample.x,
                rows,
                loss,
                target,
                weight,
                rates,
                limit,
                plan.weight_decay,
                plan.input_decays,
            )
            learner.steps += steps
            totals = totals + column_sums(losses)
            if not math.isfinite(total := sum(totals.tolist())):
                cause = f"the loss became {total} in epoch {len(self.history['train']) + 1}"
                raise FloatingPointError(DIVERGED.format(cause))
            report(self.kept.steps / self.kept.plan.steps)
        return self.head.training_score(totals / len(sample.rows))

    def _validate(self, averages: dict[Learner, _core.Network]) -> float:
        spent = SPENT_RECORDS if len(self.split.folds) > 1 else 0
        head, score = self.calibrate([averages[each] for each in self.fold_learners], spent)
        if score > (-math.inf if self.best is None else self.best.score):
            self.best = Best(score, head, averages[self.kept].parameters.copy())
        return score

    def _probe(self) -> float:
        """The upper decile of a few training records' losses: high, but not an outlier's."""
        sample = thinned(self.split.train, PROBE_RECORDS)
        scores = np.sort(self.scores(self.head, self.network, sample))
        if not np.isfinite(scores).all():
            return math.inf
        return -float(scores[len(scores) // 10]) - self.head.log_units

    def _separates_classes(self) -> bool:
        if not isinstance(self.head, CategoricalHead) or self.head.n_outputs == 1:
            return False
        return bool(self.scores(self.head, self.network, self.split.train).min() > math.log(0.5))

    def _restore_best(self) -> None:
        if self.best is not None:
            self.network.parameters[:] = self.best.parameters

    def finish(self, *, hurried: bool = False) -> Member:
        self._restore_best()
        if not np.isfinite(self.network.parameters).all():
            raise FloatingPointError(DIVERGED.format("the weights are no longer finite"))
        del self.history["validation"][len(self.history["train"]) :]
        return self.member(self.network, self.best and self.best.head, hurried)
