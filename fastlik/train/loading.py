"""Reopening a saved model."""

import os

from fastlik.train import storage
from fastlik.train.custom import Likelihood
from fastlik.train.ensemble import Ensemble
from fastlik.train.fitted import Fitted
from fastlik.train.mlp import MLP


def load(path: str | os.PathLike[str], likelihood: Likelihood | None = None) -> MLP | Ensemble:
    """The model that `save` wrote. One with a user's own likelihood needs that `likelihood`.

    No code in the file is run. A damaged or foreign file raises `ValueError`.
    """
    contents = storage.read(path, likelihood)
    network = MLP(**vars(contents.design))
    model = Ensemble(network) if contents.ensemble else network
    model._ensemble = contents.ensemble
    model._fitted = Fitted(contents.schema, contents.members)
    return model
