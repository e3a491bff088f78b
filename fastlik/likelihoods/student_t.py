"""The Student-t likelihood. src_c/likelihoods/student_t.c has its kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlik.likelihoods.base import Array, Heteroscedastic, Unit, robust_scaling, special

# Of the scaled target. With ties the likelihood grows without end as the scale or df shrinks, and
# past the upper df it has next to no gradient to come back by.
CONSTANT_BOUNDS = [(-math.inf, math.inf), (-3.0, 3.0), (math.log(0.5), math.log(100))]


@dataclass(frozen=True)
class StudentT(Heteroscedastic):
    """Real targets, `(n,)` or `(n, d)`, with heavy-tailed errors. Each column has one df.

    Each column has one scale or, if `heteroscedastic`, a scale that depends on the record.
    """

    name = "student_t"
    summary = "Student's t distribution, every constant included"
    units = (Unit.LOCATION, Unit.LOG_SCALE, Unit.NONE)

    def scaling(self, y: Array, weight: Array) -> tuple[Array, Array]:
        return robust_scaling(y, weight)

    def best_constant(self, y: Array, weight: Array) -> Sequence[Array]:
        return self.search_constant(y, weight, CONSTANT_BOUNDS)

    @staticmethod
    def formula(ops: Any, y: Any, location: Any, log_scale: Any, log_df: Any) -> Any:
        half, z = ops.exp(log_df) / 2, (y - location) * ops.exp(-log_scale)
        constant = ops.lgamma(half) - ops.lgamma(half + 0.5) + (log_df + math.log(math.pi)) / 2
        return log_scale + constant + (half + 0.5) * ops.log1p(z * z / (2 * half))

    def mean(self, location: Array, log_scale: Array, log_df: Array) -> Any:
        return location  # the median, where a df of 1 or less leaves no mean

    def variance(self, location: Array, log_scale: Array, log_df: Array) -> Any:
        with np.errstate(divide="ignore"):
            return np.exp(2 * log_scale) / np.maximum(1 - 2 * np.exp(-log_df), 0)

    def cdf(self, y: Array, location: Array, log_scale: Array, log_df: Array) -> Any:
        return special().stdtr(np.exp(log_df), (y - location) * np.exp(-log_scale))

    def quantile(self, q: float, location: Array, log_scale: Array, log_df: Array) -> Any:
        return location + np.exp(log_scale) * special().stdtrit(np.exp(log_df), q)
