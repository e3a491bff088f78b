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

from fastlik import _core
from fastlik.boosting.objective import Derivatives, Library, Objective, read_training_target

# A leaf's step in log sigma is the mean of (z^2 - 1) / 2, so one outlier can make it enormous,
# while the way back is at most 1/2 per round.
MAX_STEP = 2.0
FLOAT32 = np.finfo(np.float32)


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

    def derivatives(self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> Derivatives:
        return _core.boost_gaussian_nll(scores, y, weight, True, self.start)

    def mean_loss(self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> float:
        return _core.boost_gaussian_nll(scores, y, weight, False, self.start)


def gaussian_objective(
    library: Library, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> GaussianObjective:
    """The Gaussian negative log likelihood, with the Fisher information as its Hessian.

    `library` is "lightgbm" or "xgboost". `y` is the training target, from which the starting mean
    and sigma are taken; the booster is given `y` as it is. Pass the booster's raw output to
    `mean_and_sigma`.
    """
    target, weight = read_training_target(y, sample_weight)
    fits = np.abs(target) <= FLOAT32.max
    if not fits.all():
        index = int(np.argmin(fits))
        raise ValueError(
            f"y[{index}] is {target[index]}, which is not finite in the float32 that boosters keep "
            "labels in: drop or mend that record"
        )
    mean = float(np.average(target, weights=weight))
    sigma = math.sqrt(np.average((target - mean) ** 2, weights=weight))
    if sigma <= max(100 * FLOAT32.eps * abs(mean), FLOAT32.tiny):
        raise ValueError(
            f"y has mean {mean:g} and standard deviation {sigma:g}, which is constant or nearly so "
            "in the float32 that boosters keep labels in: subtract an offset from it, or scale it"
        )
    return GaussianObjective(library, (float(np.float32(mean)), float(np.float32(sigma))))


def mean_and_sigma(scores: ArrayLike, start: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """A fitted booster's `(n, 2)` predictions, as means and sigmas in the target's units.

    `start` is the objective's attribute of that name: two numbers to keep with a saved booster.
    """
    values = _core.as_numeric(scores, "scores").astype(np.float64, copy=False)
    if values.ndim != 2 or values.shape[1] != 2:
        raise ValueError(f"scores has shape {values.shape}: pass the booster's (n, 2) predictions")
    mean, sigma = start
    return mean + sigma * values[:, 0], sigma * np.exp(values[:, 1])
