"""A single network."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from fastlik.train.data.records import Array
from fastlik.train.heads.custom import Likelihood
from fastlik.train.model import Model
from fastlik.train.settings import DEFAULT_HIDDEN, BuiltIn, Design


class MLP(Model):
    """Dense layers whose outputs are the parameters of a likelihood.

    `hidden` gives the layers' widths; `()` is a linear model. `activation` is "relu" or "tanh", and
    `dtype` "float32" or "float64". The same `seed`, data, instruction set and thread count give
    the same bits.
    """

    def __init__(
        self,
        likelihood: BuiltIn | Likelihood,
        hidden: Sequence[int] = DEFAULT_HIDDEN,
        activation: str = "relu",
        dtype: DTypeLike = "float32",
        seed: int | None = 0,
    ) -> None:
        self._design = Design.checked(likelihood, hidden, activation, dtype, seed)

    def _seeds(self) -> list[np.random.SeedSequence]:
        return [np.random.SeedSequence(self.seed)]

    @property
    def hidden(self) -> tuple[int, ...]:
        return self._design.hidden

    @property
    def activation(self) -> str:
        return self._design.activation

    @property
    def dtype(self) -> str:
        return self._design.dtype

    @property
    def seed(self) -> int | None:
        return self._design.seed

    @property
    def history(self) -> dict[str, list[float]]:
        """Each epoch's mean log likelihood: "train", and "validation" (empty if there was none)."""
        history = self._require_fit().members[0].history
        return {name: list(scores) for name, scores in history.items()}

    @property
    def weights(self) -> list[tuple[Array, Array]]:
        """Float64 copies of each layer's `(W, b)`, for `x @ W + b`.

        They take `transform(X)` to logits, or to means and then any log sigmas, in y's units.
        """
        return self._require_fit().members[0].raw_weights()

    def __repr__(self) -> str:
        return (
            f"MLP({self.likelihood!r}, hidden={self.hidden}, activation={self.activation!r}, "
            f"dtype={self.dtype!r}, seed={self.seed})"
        )
