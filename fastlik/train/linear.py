"""Plain maximum likelihood for a linear model, run to convergence.

Minibatch steps only come near the optimum, so this is L-BFGS, in float64, on the gradient that the
same compiled steps add up. It works in whitened coordinates, where correlated columns do not slow
it: least squares then takes a single step.
"""

import math
import warnings
from threading import Event
from typing import Any

import numpy as np

from fastlik import _core
from fastlik.train.fitting import Fit, Report
from fastlik.train.member import Member
from fastlik.train.problem import Problem, Sample
from fastlik.train.records import Array, records_per_copy

BATCH_VALUES = 2**16
MAX_WHITENED_COLUMNS = 1024  # beyond this, their covariance would dwarf the model
MAX_ITERATIONS = 1000
GRADIENT_TOLERANCE = 1e-9
NULL_EIGENVALUE = 1e-13  # of the largest; directions below this hold only rounding error


class LinearFit(Fit):
    def __init__(self, problem: Problem, train: Sample, threads: int, stop: Event) -> None:
        super().__init__(problem, train, threads, stop)
        self.network = problem.new_network("float64")
        self.layer = self.network.layers()[0]
        self.batch_size = min(len(train.rows), max(64, BATCH_VALUES // sum(problem.widths)))
        self.best_layer = self.layer.copy()
        self.best_loss = math.inf
        self.best_score = -math.inf

    def run(self, report: Report) -> None:
        # The guard also keeps the idle threads of NumPy's and SciPy's BLAS off our cores.
        _core.with_serial_blas(self._minimize, report)
        if len(self.history["train"]) >= MAX_ITERATIONS:
            warnings.warn(
                f"the linear fit had not converged after {MAX_ITERATIONS} iterations. Its "
                "likelihood may have no maximum, as when classes are separable: pass a "
                "weight_decay or a validation share",
                RuntimeWarning,
                stacklevel=5,  # the call of `fit`
            )

    def _minimize(self, report: Report) -> None:
        from scipy.optimize import minimize

        trainer = _core.Trainer(self.network, "sum", self.batch_size, 0.0, self.threads)
        basis = self._whitening_basis()
        scores = self.history["train"]

        def objective(point: Array) -> tuple[float, Array]:
            coordinates = point.reshape(-1, self.head.n_outputs)
            self.layer[:] = coordinates if basis is None else basis @ coordinates
            loss, gradient = self._loss_and_gradient(trainer)
            return loss, (gradient if basis is None else basis.T @ gradient).ravel()

        def record(xk: Array) -> None:
            scores.append(self.best_score)
            report(len(scores) / MAX_ITERATIONS)

        directions = len(self.layer) if basis is None else basis.shape[1]
        start: Array = np.zeros(directions * self.head.n_outputs)
        options: Any = {"maxiter": MAX_ITERATIONS, "gtol": GRADIENT_TOLERANCE, "ftol": 1e-15}
        minimize(objective, start, jac=True, method="L-BFGS-B", callback=record, options=options)
        if not scores:
            record(start)

    def _whitening_basis(self) -> Array | None:
        """Columns that span the useful weights and bias, each giving outputs of mean square 1."""
        sample, size = self.train, len(self.layer)
        if size > MAX_WHITENED_COLUMNS:
            return None
        moments = np.zeros((size, size))
        for rows in self.pieces(sample, records_per_copy(sample.x)):
            inputs = np.ones((len(rows), size))
            inputs[:, :-1] = sample.x[rows].reshape(len(rows), -1) - self.network.centre
            inputs[:, :-1] *= self.network.scale
            if sample.weight is not None:
                inputs *= np.sqrt(sample.weight[rows, None])
            moments += inputs.T @ inputs
        values, vectors = np.linalg.eigh(moments / len(sample.rows))
        useful = values > NULL_EIGENVALUE * values[-1]
        return np.asarray(vectors[:, useful] / np.sqrt(values[useful]))

    def _loss_and_gradient(self, trainer: _core.Trainer) -> tuple[float, Array]:
        sample, loss_function = self.train, self.head.loss(plain=True)
        size = self.whole_batches_per_call(self.batch_size, passes=2)
        unused_rates = np.zeros(size // self.batch_size)
        trainer.first_moments[:] = 0
        totals = np.zeros(1)
        with np.errstate(all="ignore"):
            for rows in self.pieces(sample, size):
                target, weight = sample.targets_and_weights(rows)
                losses = trainer.run(sample.x, rows, loss_function, target, weight, unused_rates)
                totals = totals + losses.sum(axis=0) / len(sample.rows)
        loss = float(totals.sum())
        gradient = self.network.layers(trainer.first_moments)[0] * (
            self.batch_size / len(sample.rows)
        )

        if loss < self.best_loss and np.isfinite(gradient).all():
            self.best_layer, self.best_loss = self.layer.copy(), loss
            self.best_score = self.head.training_score(totals)
        elif self.best_loss == math.inf:
            raise FloatingPointError("the likelihood or its gradient is not finite at outputs of 0")
        # A line search cannot back off from an overflow, but it can from a high plateau.
        plateau = self.best_loss + 10 * (abs(self.best_loss) + 1)
        if loss < plateau and np.isfinite(gradient).all():
            return loss, gradient
        return plateau, np.zeros_like(gradient)

    def finish(self, *, hurried: bool = False) -> Member:
        network = self.problem.new_network()
        network.set_layers([self.best_layer])
        return Member(network, self.calibrate_finally(network, None, hurried), self.history)
