"""What the caller chooses, checked; and the defaults for what they leave open."""

import math
import operator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastlik.train.categorical import Categorical
from fastlik.train.custom import Likelihood
from fastlik.train.gaussian import Gaussian

DEFAULT_HIDDEN = (64, 64)


def check_count(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def check_number(value: Any, name: str, *, may_be_zero: bool) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf or (value == 0 and not may_be_zero):
        wanted = "finite and not negative" if may_be_zero else "finite and above 0"
        raise ValueError(f"{name} must be {wanted}, not {value}")


def check_share(value: Any, name: str, hint: str) -> None:
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, Real)):
        raise TypeError(f"{name} must be a number between 0 and 1, {hint}, not {value!r}")
    if not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, {hint}, not {value}")


def check_choice(value: Any, name: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


@dataclass(frozen=True)
class Design:
    """The arguments of `MLP`."""

    likelihood: Categorical | Gaussian | Likelihood
    hidden: tuple[int, ...]
    activation: str
    dtype: str
    seed: int | None

    @classmethod
    def checked(
        cls, likelihood: Any, hidden: Any, activation: str, dtype: Any, seed: int | None
    ) -> "Design":
        is_likelihood = isinstance(likelihood, Categorical | Gaussian | Likelihood)
        if isinstance(likelihood, type) or not is_likelihood:
            raise TypeError(
                "likelihood must be fl.Categorical(), fl.Gaussian() or an object with the methods "
                f"n_outputs, loss_and_grad and predict, not {likelihood!r}"
            )
        widths = hidden if np.iterable(hidden) else (hidden,)
        hidden = tuple(check_count(width, "each of hidden") for width in widths)
        check_choice(activation, "activation", "relu", "tanh")
        dtype = np.dtype(dtype).name
        check_choice(dtype, "dtype", "float32", "float64")
        seed = None if seed is None else check_count(seed, "seed", least=0)
        return cls(likelihood, hidden, activation, dtype, seed)


@dataclass(frozen=True)
class EnsembleOptions:
    size: int
    bootstrap: bool


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that steer the optimiser. None asks for the default."""

    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    optimizer: str
    weight_decay: float | None

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_count(self.epochs, "epochs")
        if self.batch_size is not None:
            check_count(self.batch_size, "batch_size")
        if self.learning_rate is not None:
            check_number(self.learning_rate, "learning_rate", may_be_zero=False)
        if self.weight_decay is not None:
            check_number(self.weight_decay, "weight_decay", may_be_zero=True)
        check_choice(self.optimizer, "optimizer", "adam", "sgd")

    @property
    def are_plain(self) -> bool:
        """Whether nothing here asks for stochastic steps or for a penalty."""
        steps = self.epochs, self.batch_size, self.learning_rate, self.optimizer
        return steps == (None, None, None, "adam") and not self.weight_decay
