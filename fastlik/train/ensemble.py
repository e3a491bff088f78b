"""Several networks of one design, mixed equally."""

import numpy as np
from numpy.typing import ArrayLike

from fastlik._checks import check_count
from fastlik.train.data.records import Array
from fastlik.train.mlp import MLP
from fastlik.train.model import Model
from fastlik.train.predictor import Predictor
from fastlik.train.settings import MAX_MEMBERS, EnsembleOptions


class Ensemble(Model):
    """The equal mixture of `size` networks like `model`, which is itself left as it is.

    Each member has its own starting weights, shuffling and validation share. With `bootstrap`, it
    also trains on a resample of its training records.
    """

    _ensemble: EnsembleOptions

    def __init__(self, model: MLP, size: int = 5, bootstrap: bool = False) -> None:
        if not isinstance(model, MLP):
            raise TypeError(f"model must be an fl.MLP, not {model!r}")
        self._design = model._design
        self._ensemble = EnsembleOptions.checked(size, bootstrap)
        check_count(size, "size", most=MAX_MEMBERS)

    def _seeds(self) -> list[np.random.SeedSequence]:
        size = check_count(self.size, "size", most=MAX_MEMBERS)  # a saved model's may be any
        return np.random.SeedSequence(self._design.seed).spawn(size)

    @property
    def model(self) -> MLP:
        """An unfitted network of the members' design."""
        return MLP(**vars(self._design))

    @property
    def size(self) -> int:
        return self._ensemble.size

    @property
    def bootstrap(self) -> bool:
        return self._ensemble.bootstrap

    @property
    def members(self) -> list[MLP]:
        """The fitted networks: fewer than `size` if the fit was interrupted."""
        fitted = self._require_fit()
        models = [self.model for _ in fitted.members]
        for model, member in zip(models, fitted.members, strict=True):
            model._fitted = Predictor(fitted.schema, [member])
        return models

    @property
    def history(self) -> list[dict[str, list[float]]]:
        """Each member's."""
        return [member.history for member in self.members]

    @property
    def weights(self) -> list[list[tuple[Array, Array]]]:
        """Each member's."""
        return [member.weights for member in self.members]

    def spread(self, X: ArrayLike) -> Array:
        """The standard deviation, over members, of the predicted probabilities or means."""
        fitted = self._require_fit()
        return fitted.map(fitted.head.spread, fitted.schema.read(X))

    def __repr__(self) -> str:
        return f"Ensemble({self.model!r}, size={self.size}, bootstrap={self.bootstrap})"
