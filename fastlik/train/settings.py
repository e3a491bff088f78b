"""What the caller chooses, checked. fit/plan.py has the defaults for what they leave open."""

from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from fastlik._checks import check_choice, check_count, check_flag, check_number
from fastlik.likelihoods.base import Elementwise
from fastlik.train.categorical import Categorical
from fastlik.train.heads.custom import Likelihood

BuiltIn: TypeAlias = Categorical | Elementwise

DEFAULT_HIDDEN = (64, 64)
MAX_LAYERS, MAX_MEMBERS, MAX_GIVEN_EPOCHS = 100_000, 100_000, 10**12


@dataclass(frozen=True)
class Design:
    """The arguments of `MLP`."""

    likelihood: BuiltIn | Likelihood
    hidden: tuple[int, ...]
    activation: str
    dtype: str
    seed: int | None

    @classmethod
    def checked(
        cls, likelihood: Any, hidden: Any, activation: str, dtype: Any, seed: int | None
    ) -> "Design":
        is_likelihood = isinstance(likelihood, BuiltIn | Likelihood)
        if isinstance(likelihood, type) or not is_likelihood:
            raise TypeError(
                "likelihood must be a built-in one such as fl.Categorical() or fl.Gaussian(), or "
                "an object with the methods n_outputs, loss_and_grad and predict, "
                f"not {likelihood!r}"
            )
        widths = hidden if np.iterable(hidden) and not isinstance(hidden, str) else (hidden,)
        first = islice(widths, MAX_LAYERS + 1)
        hidden = tuple(check_count(width, "each of hidden") for width in first)
        check_count(len(hidden), "the number of hidden layers", 0, MAX_LAYERS)
        activation = check_choice(activation, "activation", "relu", "tanh")
        dtype = np.dtype(dtype).name
        check_choice(dtype, "dtype", "float32", "float64")
        seed = None if seed is None else check_count(seed, "seed", least=0)
        return cls(likelihood, hidden, activation, dtype, seed)


@dataclass(frozen=True)
class EnsembleOptions:
    size: int
    bootstrap: bool

    @classmethod
    def checked(cls, size: Any, bootstrap: Any) -> "EnsembleOptions":
        return cls(check_count(size, "size"), check_flag(bootstrap, "bootstrap"))


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that steer the optimiser. None asks for the default."""

    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    optimizer: str
    weight_decay: float | None

    @classmethod
    def checked(
        cls, epochs: Any, batch_size: Any, learning_rate: Any, optimizer: Any, weight_decay: Any
    ) -> "Settings":
        if epochs is not None:
            epochs = check_count(epochs, "epochs", most=MAX_GIVEN_EPOCHS)
        if batch_size is not None:
            batch_size = check_count(batch_size, "batch_size")
        if learning_rate is not None:
            learning_rate = check_number(learning_rate, "learning_rate", may_be_zero=False)
        if weight_decay is not None:
            weight_decay = check_number(weight_decay, "weight_decay", may_be_zero=True)
        optimizer = check_choice(optimizer, "optimizer", "adam", "sgd")
        return cls(epochs, batch_size, learning_rate, optimizer, weight_decay)

    @property
    def are_plain(self) -> bool:
        """Whether nothing here asks for stochastic steps or for a penalty."""
        steps = self.epochs, self.batch_size, self.learning_rate, self.optimizer
        return steps == (None, None, None, "adam") and not self.weight_decay
