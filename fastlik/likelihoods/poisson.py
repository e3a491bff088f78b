"""The Poisson likelihood. src_c/likelihoods/poisson.c has its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlik.likelihoods.base import Array, Elementwise, Unit, special, stats

LEAST_MEAN = 1e-12  # counts that are all 0 have no maximum


@dataclass(frozen=True)
class Poisson(Elementwise):
    """Counts, `(n,)` or `(n, d)`, whose variance is their mean. They need not be whole."""

    name = "poisson"
    summary = "a Poisson distribution, `log(target!)` included"
    units = (Unit.NONE,)

    def best_constant(self, y: Array, weight: Array) -> Sequence[Array]:
        return [np.log(np.maximum(np.average(y, 0, weight), LEAST_MEAN))]

    @staticmethod
    def formula(ops: Any, y: Any, log_mean: Any) -> Any:
        return ops.exp(log_mean) - y * ops.where(y == 0, 0, log_mean) + ops.lgamma(y + 1)

    def mean(self, log_mean: Array) -> Any:
        return np.exp(log_mean)

    def variance(self, log_mean: Array) -> Any:
        return np.exp(log_mean)

    def cdf(self, y: Array, log_mean: Array) -> Any:
        return np.where(y < 0, 0, special().pdtr(np.floor(y), np.exp(log_mean)))

    def quantile(self, q: float, log_mean: Array) -> Any:
        return stats().poisson.ppf(q, np.exp(log_mean))
