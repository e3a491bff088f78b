"""One fitted network, and what it says about a block of checked records."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fastlik import _blas, _core
from fastlik.train.gaussian import GaussianHead
from fastlik.train.head import Head
from fastlik.train.records import Array


def normal_quantile(level: float) -> float:
    """The z for which a standard normal variable is within +-z with probability `level`."""
    return -NormalDist().inv_cdf((1 - level) / 2)


@dataclass(eq=False)
class Member:
    network: _core.Network
    head: Head
    history: dict[str, list[float]]

    def apply(self, x: Array, d_output: Array | None = None) -> Array:
        if not self.network.needs_blas(len(x)):
            return self.network.apply(x, None, d_output)
        with _blas.single_threaded():
            return self.network.apply(x, None, d_output)

    def predict(self, x: Array) -> Array:
        return self.head.predict(self.apply(x))

    def expectation(self, x: Array) -> Array:
        return self.head.expectation(self.apply(x))

    def log_likelihood(self, x: Array, target: Array) -> Array:
        return self.head.log_likelihood(self.apply(x), target)

    def predict_and_score(self, x: Array, target: Array) -> tuple[Array, Array]:
        output = self.apply(x)
        log_likelihood = self.head.log_likelihood(output, target)
        return self.head.predict(output), log_likelihood

    def input_gradient(self, x: Array, target: Array) -> Array:
        d_scaled = self.apply(x, self.head.gradient(self.apply(x), target))
        return (d_scaled * self.network.scale).reshape(x.shape)

    def mean_and_sigma(self, x: Array) -> tuple[Array, Array]:
        assert isinstance(self.head, GaussianHead)
        output = self.apply(x)
        return self.head.expectation(output), self.head.sigma(output)

    def interval(self, x: Array, level: float) -> tuple[Array, Array]:
        mean, sigma = self.mean_and_sigma(x)
        margin = normal_quantile(level) * sigma
        return mean - margin, mean + margin

    def raw_weights(self) -> list[tuple[Array, Array]]:
        layers = [layer.astype(np.float64) for layer in self.network.layers()]
        first = layers[0]
        first[:-1] *= self.network.scale[:, None]
        first[-1] -= self.network.centre @ first[:-1]
        pairs = [(layer[:-1], layer[-1]) for layer in layers]
        return [*pairs[:-1], self.head.in_raw_units(*pairs[-1])]
