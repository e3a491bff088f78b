"""The interface between the trainer and a likelihood."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from fastlik import _core
from fastlik.train.data.outliers import cap_on_squares
from fastlik.train.data.records import BLOCK_VALUES, Array, column_means, spans

# What `_core.Trainer.run` descends. A function takes (output, target).
Loss: TypeAlias = _core.CompiledLoss | Callable[[Array, Array], tuple[Array, Array]]
# Looks up what `Head.state` gave, in a model file.
Saved: TypeAlias = Callable[[str], Array]


class Head(ABC):
    """A likelihood, with what it has learned of the targets. Never changed once a fit starts.

    `outputs` are those of one network or more, `(members, n, n_outputs)`, and `target` is what
    `encode` makes of `y`. Predictions may overwrite `outputs`.
    """

    n_outputs: int
    start: Array | float = 0.0  # the outputs that training starts from
    bias_only = 0  # so many of the last outputs have no weights
    log_units = 0.0  # the log likelihood of a standardised target, less that in y's own units
    fits_training_residuals = False  # whether to calibrate on them when there is no validation
    has_bounds = False  # whether `bounded` does anything
    gradient_size = math.inf  # typical of a record's; infinite if none needs clipping

    @classmethod
    @abstractmethod
    def make(cls, likelihood: Any, y: Any, weight: Array | None) -> Self:
        """For a fit to `y`."""

    @classmethod
    @abstractmethod
    def restore(cls, likelihood: Any, saved: Saved) -> Self:
        """From what `state` gave."""

    @abstractmethod
    def encode(self, y: Any, name: str = "y") -> Array:
        """Check `y`, and put it in the network's terms."""

    @abstractmethod
    def loss(self, *, plain: bool) -> Loss:
        """What training descends: if `plain`, the negative log likelihood and nothing else."""

    @abstractmethod
    def log_likelihoods(self, outputs: Array, target: Array) -> Array:
        """In y's own units: float64, `(members, n)`."""

    @abstractmethod
    def log_likelihoods_and_gradients(self, outputs: Array, target: Array) -> tuple[Array, Array]:
        """The same, and the gradient of their negatives with respect to `outputs`."""

    @abstractmethod
    def predict(self, outputs: Array) -> Array:
        """For the members' equal mixture."""

    @abstractmethod
    def spread(self, outputs: Array) -> Array:
        """The standard deviation, over members, of their probabilities or means."""

    @abstractmethod
    def errors(self, prediction: Array, y: Any, weight: Array | None) -> dict[str, float]:
        """What `evaluate` reports beside the log likelihood."""

    def measure_gradient(self, target: Array, at: Array | float, dtype: str) -> None:
        """Sets `gradient_size`, from the gradients at these outputs."""
        largest = []
        with np.errstate(all="ignore"):
            for span in spans(len(target), max(1, BLOCK_VALUES // self.n_outputs)):
                outputs = np.full((1, len(target[span]), self.n_outputs), at, dtype)
                gradient = self.log_likelihoods_and_gradients(outputs, target[span])[1]
                largest.append(abs(gradient[0]).max(axis=1, keepdims=True))
            squares = np.square(np.concatenate(largest), dtype=np.float64)
            size = math.sqrt(np.minimum(squares, cap_on_squares(squares)).mean())
        self.gradient_size = size if size > 0 else math.inf

    def joined(self, heads: Sequence[Any]) -> Self:
        """The head of several members, given each one's as `calibrate` left it."""
        return self

    def training_score(self, mean_losses: Array) -> float:
        """The mean log likelihood that the column means of `Trainer.run`'s result amount to."""
        return -float(mean_losses.sum())

    def fit_statistics(self, outputs: Array, target: Array) -> Array:
        """For one network, a row per record with all that `calibrate` needs."""
        return self.log_likelihoods(outputs, target).T

    def calibrate(
        self, statistics: Array, weight: Array | None, *, spent: int | None
    ) -> tuple[Self, float]:
        """The head that best fits those records, and its mean log likelihood on them.

        `spent` is None for training records. For held-out ones it is the degrees of freedom that
        choosing a model by them has used up.
        """
        return self, float(column_means(statistics, weight)[0])

    def bounded(self, outputs: Array, *, trims: bool) -> Self:
        """The head that holds one network's outputs to what they are on the data, `(n, n_outputs)`.

        If it `trims`, the few most confident records do not count.
        """
        return self

    def in_raw_units(self, weights: Array, bias: Array) -> tuple[Array, Array]:
        """The last layer, with the targets' scaling folded in."""
        return weights, bias

    def state(self) -> dict[str, Array]:
        """What a model file keeps."""
        return {}
