"""Maximum likelihood for a linear model, run to convergence.

Minibatch steps only come near the optimum, so this is L-BFGS, in float64, on the gradient that the
same compiled steps add up. It works in whitened coordinates, where correlated columns do not slow
it: least squares then takes a single step.

With validation, ridge penalties are tried from strong to none. One is used only if the plain fit is
clearly worse on the held-out records, or has no maximum.
"""

import math
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from fastlik import _core
from fastlik.train.data.records import Array, records_per_copy
from fastlik.train.fit.method import SEPARABLE, Fit, Report
from fastlik.train.fit.problem import Problem, Sample, Split
from fastlik.train.heads.base import Head
from fastlik.train.heads.categorical import CategoricalHead
from fastlik.train.member import Member
from fastlik.train.network import whole_batches_per_call

BATCH_VALUES = 2**16
MAX_WHITENED_COLUMNS = 1024  # beyond this, their covariance would dwarf the model
MAX_ITERATIONS = 1000
EXACT = {"gtol": 1e-9, "ftol": 1e-15}
ROUGH = {"gtol": 1e-4, "ftol": 1e-5}  # enough to judge a penalty by, and for a penalised fit
NULL_EIGENVALUE = 1e-13  # of the largest; directions below this hold only rounding error
PENALTIES = (1, 0.1, 0.01, 1e-3, 1e-4, 1e-5, 0)  # times half the scaled weights' sum of squares
MAX_PRIOR_RECORDS = 2000  # a penalty is not tried if it would outweigh so many records
STANDARD_ERRORS = 2  # by which a clearly worse score falls short
FLAT_LOSS = 1e-7  # if an output moves by 1 for less gain than this, there is no maximum

NO_MAXIMUM = (
    "the fit has not converged, because the likelihood has no maximum: it keeps rising as some "
    "weights grow without end. Pass a weight_decay or a validation share"
)
UNFINISHED = (
    "the linear fit had not converged after {} iterations. Its likelihood may have no maximum, or "
    "columns of X may be nearly dependent: pass a weight_decay or a validation share"
)


class Point(NamedTuple):
    loss: float
    layer: Array
    score: float


class Trial(NamedTuple):
    """A penalty, and how it did on the held-out records."""

    penalty: float
    score: float
    scores: Array
    head: Head


class LinearFit(Fit):
    def __init__(self, problem: Problem, split: Split, threads: int, stop: Event) -> None:
        super().__init__(problem, split, threads, stop)
        self.network = problem.new_network("float64")
        self.layer = self.network.layers()[0]
        self.batch_size = min(len(split.train.rows), max(64, BATCH_VALUES // sum(problem.widths)))
        self.trainer = _core.Trainer(self.network, "sum", self.batch_size, threads)
        self.start = self.layer.copy()
        self.is_free = np.ones(self.layer.shape, bool)
        self.is_free[:-1, self.head.n_outputs - self.head.bias_only :] = False
        self.axes: tuple[Array, Array] | None = None
        self.best = Point(math.inf, self.layer.copy(), -math.inf)  # of the latest minimisation
        self.calibrated: Head | None = None

    def run(self, report: Report) -> None:
        # The guard also keeps the idle threads of NumPy's and SciPy's BLAS off our cores.
        _core.with_serial_blas(self._run, report)

    def _run(self, report: Report) -> None:
        self.axes = self._principal_axes()
        if not self.split.folds:
            self.warning = self._fit_all(0, report)
            return
        for trial in self._shortlist(report):
            self.warning = self._fit_all(trial.penalty, report)
            self.calibrated = trial.head
            if self.warning is None:
                break

    def _shortlist(self, report: Report) -> list[Trial]:
        """The plain fit, unless it is clearly worse than the best penalty; and then that one."""
        folds, trials = self.split.folds, list[Trial]()
        networks = [self.problem.new_network("float64") for _ in folds]
        for penalty in PENALTIES:
            if penalty * len(self.split.train.rows) > MAX_PRIOR_RECORDS and penalty > PENALTIES[-2]:
                continue
            for network, fold in zip(networks, folds, strict=True):
                self._minimize(fold.train, penalty, network.layers()[0], ROUGH, lambda: None)
                network.set_layers([self.best.layer])
            head, score = self.calibrate(networks)
            pairs = zip(networks, folds, strict=True)
            scores = np.concatenate(
                [self.scores(head, each, fold.held_out) for each, fold in pairs]
            )
            trial = Trial(penalty, score, scores, head)
            self.history["validation"].append(score)
            report(len(self.history["validation"]) / (len(PENALTIES) + 1))
            trials += [trial] if penalty else []
            best = max(trials, key=lambda each: each.score)
            if self._is_clearly_worse(trial, best):
                return [best]
        return [trial, best]

    def _is_clearly_worse(self, trial: Trial, best: Trial) -> bool:
        weight = self.split.held_out_weight
        share = 1 / len(best.scores) if weight is None else weight / weight.sum()
        with np.errstate(all="ignore"):
            losses = best.scores - trial.scores
            loss = np.sum(share * losses)
            return not loss <= STANDARD_ERRORS * np.linalg.norm(share * (losses - loss))

    def _fit_all(self, penalty: float, report: Report) -> str | None:
        """Fits every training record. Returns a warning if that does not converge."""
        scores = self.history["train"] = []
        late: list[Point] = []  # the iterates that are within FLAT_LOSS of the latest

        def record() -> None:
            scores.append(self.best.score)
            late[:] = [each for each in late if each.loss < self.best.loss + FLAT_LOSS]
            late.append(self.best)
            report(len(scores) / MAX_ITERATIONS)

        self._minimize(self.split.train, penalty, self.start, ROUGH if penalty else EXACT, record)
        if not scores:
            record()
        if not penalty and self._largest_output(self.best.layer - late[0].layer) > 1:
            return SEPARABLE if isinstance(self.head, CategoricalHead) else NO_MAXIMUM
        return UNFINISHED.format(MAX_ITERATIONS) if len(scores) >= MAX_ITERATIONS else None

    def _largest_output(self, layer: Array) -> float:
        self.layer[:] = layer
        each = self.outputs(self.network, self.split.train)
        return max(float(abs(outputs).max()) for outputs, _ in each)

    def _minimize(
        self, sample: Sample, penalty: float, start: Array, tolerances: Any, record: Any
    ) -> None:
        """Leaves the optimum in `self.best`."""
        from scipy.optimize import minimize

        basis = None if self.axes is None else self.axes[1] / np.sqrt(self.axes[0] + penalty)
        self.best = Point(math.inf, start.copy(), -math.inf)

        def objective(point: Array) -> tuple[float, Array]:
            step = point.reshape(-1, self.head.n_outputs)
            self.layer[:] = start + self.is_free * (step if basis is None else basis @ step)
            loss, gradient = self._loss_and_gradient(sample, penalty)
            gradient *= self.is_free
            return loss, (gradient if basis is None else basis.T @ gradient).ravel()

        directions = len(self.layer) if basis is None else basis.shape[1]
        minimize(
            objective,
            np.zeros(directions * self.head.n_outputs),
            jac=True,
            method="L-BFGS-B",
            callback=lambda _: record(),
            options={"maxiter": MAX_ITERATIONS, **tolerances},
        )

    def _principal_axes(self) -> tuple[Array, Array] | None:
        """The useful directions of weights and bias, as their outputs' mean squares and columns."""
        sample, size = self.split.train, len(self.layer)
        if size > MAX_WHITENED_COLUMNS:
            return None
        moments = np.zeros((size, size))
        for rows in self.pieces(sample, records_per_copy(sample.x)):
            inputs = np.ones((len(rows), size))
            inputs[:, :-1] = _core.scale_records(sample.x[rows], *self.problem.scaling)
            if sample.weight is not None:
                inputs *= np.sqrt(sample.weight[rows, None])
            moments += inputs.T @ inputs
        values, vectors = np.linalg.eigh(moments / len(sample.rows))
        useful = values > NULL_EIGENVALUE * values[-1]
        return values[useful], vectors[:, useful]

    def _loss_and_gradient(self, sample: Sample, penalty: float) -> tuple[float, Array]:
        trainer, loss_function = self.trainer, self.head.loss(plain=True)
        size = whole_batches_per_call(self.network, sample.x, self.batch_size, passes=2)
        unused_rates = np.zeros(size // self.batch_size)
        trainer.first_moments[:] = 0
        totals = np.zeros(1)
        with np.errstate(all="ignore"):
            for rows in self.pieces(sample, size):
                target, weight = sample.targets_and_weights(rows)
                losses = trainer.run(sample.x, rows, loss_function, target, weight, unused_rates)
                totals = totals + losses.sum(axis=0) / len(sample.rows)
            weights = self.layer[:-1]
            loss = float(totals.sum() + penalty / 2 * np.square(weights).sum())
            gradient = self.network.layers(trainer.first_moments)[0] * (
                self.batch_size / len(sample.rows)
            )
            gradient[:-1] += penalty * weights

        if loss < self.best.loss and np.isfinite(gradient).all():
            self.best = Point(loss, self.layer.copy(), self.head.training_score(totals))
        elif self.best.loss == math.inf:
            raise FloatingPointError("the likelihood or its gradient is not finite at the start")
        # A line search cannot back off from an overflow, but it can from a high plateau.
        plateau = self.best.loss + 10 * (abs(self.best.loss) + 1)
        if loss < plateau and np.isfinite(gradient).all():
            return loss, gradient
        return plateau, np.zeros_like(gradient)

    def finish(self, *, hurried: bool = False) -> Member:
        network = self.problem.new_network()
        network.set_layers([self.best.layer])
        return self.member(network, self.calibrated, hurried)
