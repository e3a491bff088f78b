"""The Gaussian objective's own names. Pickled boosters refer to this class."""

import numpy as np
from numpy.typing import ArrayLike

from fastlik.boosting.elementwise import ElementwiseObjective, read_scores
from fastlik.likelihoods import Gaussian


class GaussianObjective(ElementwiseObjective):
    """Its `start` is the mean and sigma that scores of 0 stand for."""

    likelihood = Gaussian()


def mean_and_sigma(scores: ArrayLike, start: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """A fitted booster's `(n, 2)` predictions, as means and sigmas in the target's units.

    `start` is the objective's attribute of that name: two numbers to keep with a saved booster.
    """
    values, (mean, sigma) = read_scores(scores, 2), start
    return mean + sigma * values[:, 0], sigma * np.exp(values[:, 1])
