"""A Gaussian whose mean and sigma are both boosted.

The two scores are the mean and log sigma of the *standardised* target. Scores of 0 are then the
best constant model, which neither library would fit for a custom objective. And the Hessians start
at 1 whatever the target's units, whereas 1 / sigma^2 in raw units can be so far below a booster's
minimum per leaf that no tree ever splits.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fastlik as fl
from fastlik import _core
from fastlik.boosting.objective import Derivatives, Library, Objective

# A leaf's step in log sigma is the mean of (z^2 - 1) / 2, so one outlier can make it enormous,
# while the way back is at most 1/2 per round.
MAX_STEP = 2.0


class GaussianObjective(Objective):
    """Made by `gaussian_objective`. `start` is the mean and sigma that scores of 0 stand for."""

    name = "gaussian_nll"

    def __init__(self, library: Library, start: tuple[float, float]) -> None:
        super().__init__(library, outputs=2)
        self.start = start

    @property
    def params(self) -> dict[str, Any]:
        own = {"num_target": 2, "base_score": 0.0} if self.library == "xgboost" else {}
        return super().params | own | {"max_delta_step": MAX_STEP}

    def mean_loss(self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> float:
        offset, unit = self.start
        mean, log_sigma = scores.T
        loss = fl.gaussian_nll(mean, (y - offset) / unit, log_sigma=log_sigma, sample_weight=weight)
        return loss + math.log(unit)

    def derivatives(
        self, scores: np.ndarray, y: np.ndarray, weight: np.ndarray | None
    ) -> Derivatives:
        return _core.boost_gaussian(scores, y, weight, *self.start)


def gaussian_objective(
    library: Library, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> GaussianObjective:
    """The Gaussian negative log likelihood, with the Fisher information as its Hessian.

    `library` is "lightgbm" or "xgboost". `y` is the training target, from which the starting mean
    and sigma are taken; the booster is given `y` as it is. Pass the booster's raw output to
    `mean_and_sigma`.
    """
    target = np.asarray(y, np.float64)
    if target.ndim == 2 and target.shape[1] == 1:
        target = target[:, 0]
    if target.ndim != 1 or len(target) == 0:
        raise ValueError(f"y has shape {target.shape}: pass one number per record")
    if not np.isfinite(target).all():
        index = int(np.argmin(np.isfinite(target)))
        raise ValueError(f"y[{index}] is {target[index]}: drop or mend that record")
    weight = np.ones_like(target) if sample_weight is None else np.asarray(sample_weight, float)
    if weight.shape != target.shape or not (weight.min() >= 0 and 0 < weight.sum() < math.inf):
        raise ValueError("sample_weight must be one finite weight per record, >= 0 and not all 0")
    mean = float(np.average(target, weights=weight))
    sigma = math.sqrt(np.average((target - mean) ** 2, weights=weight))
    if sigma <= 100 * np.finfo(np.float32).eps * abs(mean):
        raise ValueError(
            f"y has mean {mean:g} and standard deviation {sigma:g}, which is constant or nearly so "
            "in the float32 that boosters keep labels in: subtract an offset from it"
        )
    return GaussianObjective(library, (float(np.float32(mean)), float(np.float32(sigma))))


def mean_and_sigma(scores: ArrayLike, start: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """A fitted booster's `(n, 2)` predictions, as means and sigmas in the target's units.

    `start` is the objective's attribute of that name: two numbers to keep with a saved booster.
    """
    values = np.asarray(scores, np.float64)
    if values.ndim != 2 or values.shape[1] != 2:
        raise ValueError(f"scores has shape {values.shape}: pass the booster's (n, 2) predictions")
    mean, sigma = start
    return mean + sigma * values[:, 0], sigma * np.exp(values[:, 1])
