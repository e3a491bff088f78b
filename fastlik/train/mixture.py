"""The equal mixture of several members' distributions. It has the methods of a `Member`."""

import math
from dataclasses import dataclass

import numpy as np

from fastlik import _core
from fastlik.train.member import Member, normal_quantile
from fastlik.train.records import Array


@dataclass(eq=False)
class Mixture:
    members: list[Member]

    def _expectations(self, x: Array) -> Array:
        return np.stack([member.expectation(x) for member in self.members])

    def _log_likelihoods(self, x: Array, target: Array) -> Array:
        return np.stack([member.log_likelihood(x, target) for member in self.members])

    def _means_and_sigmas(self, x: Array) -> tuple[Array, Array]:
        means, sigmas = zip(*(member.mean_and_sigma(x) for member in self.members), strict=True)
        return np.stack(means), np.stack(sigmas)

    def predict(self, x: Array) -> Array:
        return self.members[0].head.decide(self.expectation(x))

    def expectation(self, x: Array) -> Array:
        return np.asarray(self._expectations(x).mean(axis=0))

    def spread(self, x: Array) -> Array:
        return np.asarray(self._expectations(x).std(axis=0))

    def log_likelihood(self, x: Array, target: Array) -> Array:
        return self._mix(self._log_likelihoods(x, target))

    def predict_and_score(self, x: Array, target: Array) -> tuple[Array, Array]:
        expectations, log_likelihoods = [], []
        for member in self.members:
            output = member.apply(x)
            log_likelihoods.append(member.head.log_likelihood(output, target))
            expectations.append(member.head.expectation(output))
        prediction = self.members[0].head.decide(np.mean(expectations, axis=0))
        return prediction, self._mix(np.stack(log_likelihoods))

    def _mix(self, log_likelihoods: Array) -> Array:
        return np.asarray(_core.logsumexp(log_likelihoods, axis=0) - math.log(len(self.members)))

    def input_gradient(self, x: Array, target: Array) -> Array:
        """Each member's counts by its share of the record's likelihood."""
        shares = _core.softmax(self._log_likelihoods(x, target), axis=0)
        gradient = np.zeros(x.shape)
        for share, member in zip(shares, self.members, strict=True):
            gradient += (member.input_gradient(x, target).T * share).T
        return gradient

    def mean_and_sigma(self, x: Array) -> tuple[Array, Array]:
        means, sigmas = self._means_and_sigmas(x)
        mean = means.mean(axis=0)
        # The root mean square of both kinds of spread, without squares that could overflow.
        spreads = np.hypot(sigmas, means - mean)
        largest = spreads.max(axis=0)
        return mean, largest * np.sqrt(np.mean((spreads / largest) ** 2, axis=0))

    def interval(self, x: Array, level: float) -> tuple[Array, Array]:
        means, sigmas = self._means_and_sigmas(x)
        return lower_limit(means, sigmas, level), -lower_limit(-means, sigmas, level)


def lower_limit(means: Array, sigmas: Array, level: float) -> Array:
    """The point below which each mixture has half of `1 - level`. Members are along axis 0.

    It lies between the members' own such points. Newton's method finds it, with bisection wherever
    a step would leave that bracket.
    """
    from scipy.special import ndtr

    shape, tail = means.shape[1:], (1 - level) / 2
    means, sigmas = means.reshape(len(means), -1), sigmas.reshape(len(means), -1)
    limits = means - normal_quantile(level) * sigmas
    result, low, high = limits.mean(axis=0), limits.min(axis=0), limits.max(axis=0)
    unsettled = np.arange(len(result))
    for _ in range(200):
        point = result[unsettled]
        z = (point - means) / sigmas
        excess = ndtr(z).mean(axis=0) - tail
        low, high = np.where(excess < 0, point, low), np.where(excess < 0, high, point)
        with np.errstate(all="ignore"):
            density = (np.exp(-0.5 * z * z) / sigmas).mean(axis=0) / math.sqrt(2 * math.pi)
            newton = point - excess / density
        step = np.where((low < newton) & (newton < high), newton, (low + high) / 2)
        keep = (abs(excess) > 1e-12 * tail) & (newton != point) & (low < step) & (step < high)
        if not keep.any():
            break
        unsettled, low, high = unsettled[keep], low[keep], high[keep]
        means, sigmas = means[:, keep], sigmas[:, keep]
        result[unsettled] = step[keep]
    return np.reshape(result, shape)
