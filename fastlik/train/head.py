"""The interface between the trainer and a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias

from fastlik.train.records import Array

# A loss that `_core.Trainer.run` knows by name, or a function of (output, target).
Loss: TypeAlias = str | Callable[[Array, Array], tuple[Array, Array]]
# Looks up what `Head.state` gave, in a model file.
Saved: TypeAlias = Callable[[str], Array]


class Head(ABC):
    """A likelihood, with what it has learned of the targets. Never changed once made.

    `output` is the network's, `(n, n_outputs)`; `target` is what `encode` makes of `y`.
    """

    n_outputs: int
    log_units = 0.0  # the log likelihood of a standardised target, less that in y's own units
    fits_training_residuals = False  # whether to calibrate on them when there is no validation

    @abstractmethod
    def encode(self, y: Any, name: str = "y") -> Array:
        """Check `y`, and put it in the network's terms."""

    @abstractmethod
    def loss(self, *, plain: bool) -> Loss:
        """What training descends: if `plain`, the negative log likelihood and nothing else."""

    @abstractmethod
    def log_likelihood(self, output: Array, target: Array) -> Array:
        """One per record, in y's own units."""

    @abstractmethod
    def gradient(self, output: Array, target: Array) -> Array:
        """Of each record's negative log likelihood, with respect to `output`."""

    @abstractmethod
    def expectation(self, output: Array) -> Array:
        """What an ensemble averages: probabilities or means."""

    @abstractmethod
    def errors(self, prediction: Array, y: Any) -> dict[str, float]:
        """What `evaluate` reports beside the log likelihood."""

    def decide(self, expectation: Array) -> Array:
        return expectation

    def predict(self, output: Array) -> Array:
        return self.decide(self.expectation(output))

    def training_score(self, mean_losses: Array) -> float:
        """The mean log likelihood that the column means of `Trainer.run`'s result amount to."""
        return -float(mean_losses.sum())

    def fit_statistics(self, output: Array, target: Array) -> Array:
        """A row per record, whose mean over the records is all that `calibrate` needs."""
        return self.log_likelihood(output, target)[:, None]

    def calibrate(self, mean_statistics: Array) -> tuple[Self, float]:
        """The head that best fits those records, and its mean log likelihood on them."""
        return self, float(mean_statistics[0])

    def in_raw_units(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        """The last layer, with the targets' scaling folded in."""
        return weights, bias

    def state(self) -> dict[str, Array]:
        """What a model file keeps."""
        return {}
