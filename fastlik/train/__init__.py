"""A dense network and a likelihood, fitted by maximum likelihood.

`MLP` and `Ensemble` are the two kinds of `Model`, which checks the caller's data. What it learns is
a `Fitted`: one `Member` or several. A member is a network and a `Head`: the likelihood together
with what it learned of the targets, such as the classes or the units.
"""

from fastlik.train.categorical import Categorical
from fastlik.train.custom import Likelihood
from fastlik.train.ensemble import Ensemble
from fastlik.train.gaussian import Gaussian
from fastlik.train.loading import load
from fastlik.train.mlp import MLP

__all__ = ["MLP", "Categorical", "Ensemble", "Gaussian", "Likelihood", "load"]
