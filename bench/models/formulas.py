"""A model's methods, written once for NumPy, PyTorch and JAX.

A member is a list of `(W, b)` and, for a constant sigma, its logarithm. Several are mixed equally.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from bench.models.spec import Spec

TAIL = 0.05  # on each side of the default interval
ROOT_TWO_PI = math.sqrt(2 * math.pi)
Member = tuple[list[tuple[Any, Any]], Any]


@dataclass
class Formulas:
    """The fields after `xp` are what the libraries spell differently."""

    spec: Spec
    xp: Any
    affine: Callable  # (x, W, b)
    activate: Callable
    softmax: Callable  # along the last axis
    cross_entropy: Callable  # of each record
    normal_cdf: Callable

    def outputs(self, member: Member, x: Any) -> Any:
        *hidden, last = member[0]
        for layer in hidden:
            x = self.activate(self.affine(x, *layer))
        return self.affine(x, *last)

    def mean_and_log_sigma(self, member: Member, output: Any) -> tuple[Any, Any]:
        if self.spec.likelihood == "gaussian":
            return output, member[1]
        return output[:, : self.spec.targets], output[:, self.spec.targets :]

    def losses(self, member: Member, x: Any, y: Any) -> Any:
        output = self.outputs(member, x)
        if self.spec.likelihood == "categorical":
            return self.cross_entropy(output, y)
        mean, log_sigma = self.mean_and_log_sigma(member, output)
        z = (y - mean) * self.xp.exp(-log_sigma)
        return (0.5 * z * z + (log_sigma + math.log(ROOT_TWO_PI))).sum(1)

    def _gaussians(self, members: list[Member], x: Any) -> list[tuple[Any, Any]]:
        pairs = [self.mean_and_log_sigma(member, self.outputs(member, x)) for member in members]
        return [(mean, self.xp.exp(log_sigma)) for mean, log_sigma in pairs]

    def predict(self, members: list[Member], x: Any) -> Any:
        if self.spec.likelihood != "categorical":
            return average([self.outputs(member, x)[:, : self.spec.targets] for member in members])
        if len(members) == 1:
            return self.outputs(members[0], x).argmax(1)
        return self.predict_proba(members, x).argmax(1)

    def predict_proba(self, members: list[Member], x: Any) -> Any:
        return average([self.softmax(self.outputs(member, x)) for member in members])

    def predict_sigma(self, members: list[Member], x: Any) -> Any:
        if len(members) == 1 and self.spec.likelihood == "gaussian":
            return self.xp.tile(self.xp.exp(members[0][1]), (len(x), 1))
        gaussians = self._gaussians(members, x)
        if len(members) == 1:
            return gaussians[0][1]
        centre = average([mean for mean, _ in gaussians])
        return self.xp.sqrt(average([sigma**2 + (mean - centre) ** 2 for mean, sigma in gaussians]))

    def predict_interval(self, members: list[Member], x: Any) -> tuple[Any, Any]:
        gaussians = self._gaussians(members, x)
        return self._quantile(gaussians, TAIL), self._quantile(gaussians, 1 - TAIL)

    def _quantile(self, gaussians: list[tuple[Any, Any]], share: float) -> Any:
        """For a mixture, the fewest of Newton's steps that reach the type's precision."""
        point = average([mean + NormalDist().inv_cdf(share) * sigma for mean, sigma in gaussians])
        for _ in range(0 if len(gaussians) == 1 else 3 if self.spec.dtype == "float32" else 4):
            pairs = [((point - mean) / sigma, sigma) for mean, sigma in gaussians]
            excess = average([self.normal_cdf(z) for z, _ in pairs]) - share
            density = average([self.xp.exp(-0.5 * z * z) / sigma for z, sigma in pairs])
            point = point - ROOT_TWO_PI * excess / density
        return point

    def log_likelihood(self, members: list[Member], x: Any, y: Any) -> Any:
        each = [-self.losses(member, x, y) for member in members]
        if len(each) == 1:
            return each[0]
        stacked = self.xp.stack(each)
        largest = self.xp.amax(stacked, 0)
        return self.xp.log(self.xp.exp(stacked - largest).mean(0)) + largest

    def spread(self, members: list[Member], x: Any) -> Any:
        expect = self.predict_proba if self.spec.likelihood == "categorical" else self.predict
        each = [expect([member], x) for member in members]
        centre = average(each)
        return self.xp.sqrt(average([(one - centre) ** 2 for one in each]))


def average(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else sum(arrays[1:], arrays[0]) / len(arrays)
