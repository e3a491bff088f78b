"""A dense network and a likelihood, fitted by maximum likelihood.

`MLP` and `Ensemble` are the two kinds of `Model`. In the order of a fit:

    model.py, settings.py   take the call, and check its options
    data/                   checks, scales and splits the records
    heads/                  ties the network's outputs to a likelihood
    fit/                    optimises and calibrates each `Member`, which is a network and its head
    predictor.py            answers questions from the members
    store/                  saves them
"""

import os

from fastlik.likelihoods import Gaussian
from fastlik.train.categorical import Categorical
from fastlik.train.ensemble import Ensemble
from fastlik.train.heads.custom import Likelihood
from fastlik.train.mlp import MLP
from fastlik.train.predictor import Predictor
from fastlik.train.store import entries

__all__ = ["MLP", "Categorical", "Ensemble", "Gaussian", "Likelihood", "load"]


def load(path: str | os.PathLike[str], likelihood: Likelihood | None = None) -> MLP | Ensemble:
    """The model that `save` wrote. One with a user's own likelihood needs that `likelihood`.

    No code in the file is run. A damaged or foreign file raises `ValueError`.
    """
    contents = entries.read(path, likelihood)
    network = MLP(**vars(contents.design))
    model = Ensemble(network) if contents.ensemble else network
    model._ensemble = contents.ensemble
    model._fitted = Predictor(contents.schema, contents.members)
    return model
