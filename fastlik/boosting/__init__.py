"""Objectives and metrics for LightGBM and XGBoost, through their native or scikit-learn interfaces.

An objective is the callable that the booster takes. Its `params` are the booster settings that it
needs, and its `metric` is the matching evaluation function.
"""

from fastlik.boosting import _functions
from fastlik.boosting._functions import *
from fastlik.boosting.categorical import CrossEntropyObjective, cross_entropy_objective
from fastlik.boosting.elementwise import ElementwiseObjective
from fastlik.boosting.gaussian import GaussianObjective, mean_and_sigma

__all__ = [
    "CrossEntropyObjective",
    "ElementwiseObjective",
    "GaussianObjective",
    "cross_entropy_objective",
    "mean_and_sigma",
]
__all__ += _functions.__all__
