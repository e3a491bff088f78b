"""A likelihood that the user writes in Python."""

import operator
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from fastlik._inputs import column_names
from fastlik.train.data.records import (
    Array,
    as_exact_records,
    as_numbers,
    check_finite,
)
from fastlik.train.heads.base import Head, Loss, Saved
from fastlik.train.heads.elementwise import squared_error

# The check of a user's gradient. An output is wrong if so large a share of its checks fail.
CHECKED_OUTPUTS, CHECKS_PER_OUTPUT, WRONG_SHARE = 32, 32, 0.2
CHECK_STEP = 2.0**-7


@runtime_checkable
class Likelihood(Protocol):
    """What `MLP` needs of a likelihood. `output` is `(n, n_outputs)`, and `y` is unscaled."""

    def n_outputs(self, y: Array) -> int:
        """How many numbers the network gives for each record."""

    def loss_and_grad(self, output: Array, y: Array) -> tuple[ArrayLike, ArrayLike]:
        """Each record's negative log likelihood `(n,)`, and its gradient `(n, n_outputs)`."""

    def predict(self, output: Array) -> ArrayLike:
        """A point prediction for each record."""


def as_targets(y: Any, name: str) -> Array:
    target = as_exact_records(y, name)
    if target.dtype.kind == "f":
        check_finite(target, name, column_names(y))
    return target


class CustomHead(Head):
    def __init__(self, likelihood: Likelihood, y_shape: tuple[int, ...], n_outputs: int) -> None:
        self.likelihood = likelihood
        self.y_shape = y_shape  # of one record
        self.n_outputs = n_outputs

    @classmethod
    def make(cls, likelihood: Likelihood, y: Any, weight: Array | None) -> Self:
        target = as_targets(y, "y")
        n_outputs = operator.index(likelihood.n_outputs(target))
        if n_outputs < 1:
            raise ValueError(f"the likelihood's n_outputs must be at least 1, not {n_outputs}")
        return cls(likelihood, target.shape[1:], n_outputs)

    @classmethod
    def restore(cls, likelihood: Likelihood, saved: Saved) -> Self:
        y_shape = tuple(map(operator.index, saved("y_shape")))
        return cls(likelihood, y_shape, operator.index(saved("n_outputs")))

    def encode(self, y: Any, name: str = "y") -> Array:
        target = as_targets(y, name)
        if target.shape[1:] != self.y_shape:
            expected = (len(target), *self.y_shape)
            raise ValueError(f"{name} must have shape {expected} as in fit, not {target.shape}")
        return target

    def loss_and_grad(self, output: Array, target: Array) -> tuple[Array, Array]:
        """The user's, checked, since a wrong shape would broadcast into a wrong model."""
        result = self.likelihood.loss_and_grad(output, target)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(
                "the likelihood's loss_and_grad must return a pair, the losses and their gradient, "
                f"not a {type(result).__name__}"
            )
        losses, gradient = map(np.asarray, result)
        if losses.shape != output.shape[:1] or gradient.shape != output.shape:
            raise ValueError(
                f"the likelihood's loss_and_grad must return shapes {output.shape[:1]} and "
                f"{output.shape}, not {losses.shape} and {gradient.shape}"
            )
        return losses, gradient

    def doubt_gradient(self, target: Array, dtype: str) -> str | None:
        """A warning, if the gradient disagrees with central differences of the loss."""
        rng = np.random.default_rng(0)
        tried = np.sort(rng.permutation(self.n_outputs)[:CHECKED_OUTPUTS])
        columns = tried.repeat(CHECKS_PER_OUTPUT)
        rows, target = np.arange(len(columns)), target[rng.integers(len(target), size=len(columns))]
        outputs = rng.normal(0, 0.5, (len(rows), self.n_outputs)).astype(dtype)[None].repeat(3, 0)
        outputs[1:, rows, columns] += np.array([[-CHECK_STEP], [CHECK_STEP]], dtype)
        with np.errstate(all="ignore"):
            scores, gradients = self.log_likelihoods_and_gradients(outputs, target)
            given, slope = gradients[0, rows, columns], (scores[1] - scores[2]) / (2 * CHECK_STEP)
            # A kink or a sharp bend shows as a change of gradient. The loss may be float32's.
            bend = abs(gradients[1:, rows, columns] - given).max(axis=0)
            allowance = 0.02 * abs(slope) + bend + 1e-6 * (abs(scores[0]) + 1) / CHECK_STEP
            is_wrong = (abs(given - slope) > allowance).reshape(len(tried), -1)
        worst = is_wrong.sum(axis=1).argmax()
        if is_wrong[worst].mean() < WRONG_SHARE:
            return None
        at = worst * CHECKS_PER_OUTPUT + is_wrong[worst].argmax()
        return (
            f"the likelihood's gradient disagrees with its loss, so the fit will not minimise that "
            f"loss: for output {columns[at]}, loss_and_grad gives {given[at]:.4g} where the loss "
            f"has a slope of {slope[at]:.4g}"
        )

    def loss(self, *, plain: bool) -> Loss:
        return self.loss_and_grad

    def log_likelihoods(self, outputs: Array, target: Array) -> Array:
        return self.log_likelihoods_and_gradients(outputs, target)[0]

    def log_likelihoods_and_gradients(self, outputs: Array, target: Array) -> tuple[Array, Array]:
        losses, d_outputs = np.empty(outputs.shape[:2]), np.empty_like(outputs)
        for m, output in enumerate(outputs):
            # The user may work in place, on outputs that `evaluate` still needs or the caller's y.
            losses[m], d_outputs[m] = self.loss_and_grad(output.copy(), target.copy())
        return -losses, d_outputs

    def _predictions(self, outputs: Array) -> list[Array]:
        each = [np.asarray(self.likelihood.predict(output)) for output in outputs]
        if each[0].shape[:1] != outputs.shape[1:2]:
            raise ValueError(
                f"the likelihood's predict must return an entry for each of {outputs.shape[1]} "
                f"records, not the shape {each[0].shape}"
            )
        if len(each) > 1 and each[0].dtype.kind in "US":
            raise TypeError("an ensemble averages its members' predictions: they must be numbers")
        return each

    def predict(self, outputs: Array) -> Array:
        each = self._predictions(outputs)
        return each[0] if len(each) == 1 else np.asarray(np.mean(each, axis=0))

    def spread(self, outputs: Array) -> Array:
        return np.asarray(np.std(self._predictions(outputs), axis=0))

    def errors(self, prediction: Array, y: Any, weight: Array | None) -> dict[str, float]:
        """The squared error, if the predictions are numbers shaped like `y`."""
        target = np.asarray(y)
        are_numbers = target.dtype.kind in "fiub" and prediction.dtype.kind == "f"
        if not are_numbers or target.size != prediction.size:
            return {}
        return squared_error(prediction, as_numbers(y, "y").reshape(prediction.shape), weight)

    def state(self) -> dict[str, Array]:
        return {"y_shape": np.array(self.y_shape, np.int64), "n_outputs": np.array(self.n_outputs)}
