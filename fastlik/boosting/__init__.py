"""Objectives and metrics for LightGBM and XGBoost, through their native or scikit-learn interfaces.

An objective is the callable that the booster takes. Its `params` are the booster settings that it
needs, and its `metric` is the matching evaluation function.
"""

from fastlik.boosting.categorical import CrossEntropyObjective, cross_entropy_objective
from fastlik.boosting.gaussian import GaussianObjective, gaussian_objective, mean_and_sigma

__all__ = [
    "CrossEntropyObjective",
    "GaussianObjective",
    "cross_entropy_objective",
    "gaussian_objective",
    "mean_and_sigma",
]
