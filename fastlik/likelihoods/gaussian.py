"""The Gaussian likelihood. src_c/likelihoods/gaussian.c has its kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlik.likelihoods.base import Array, Heteroscedastic, Unit, special


@dataclass(frozen=True)
class Gaussian(Heteroscedastic):
    """Real targets, `(n,)` or `(n, d)`, with independent normal errors.

    Each target column has one sigma or, if `heteroscedastic`, a sigma that depends on the record.
    """

    name = "gaussian"
    form_ids = ("gaussian_sigma", "gaussian_var", "gaussian", "gaussian_log_var")
    summary = "a Gaussian, `log(2 pi) / 2` included"
    units = (Unit.LOCATION, Unit.LOG_SCALE)

    @staticmethod
    def in_main_form(ops: Any, form: str, last_parameter: Any) -> Any:
        is_log = form not in ("gaussian_sigma", "gaussian_var")
        log_scale = last_parameter if is_log else ops.log(last_parameter)
        return log_scale / 2 if form.endswith("var") else log_scale

    def best_constant(self, y: Array, weight: Array) -> Sequence[Array]:
        return np.zeros(y.shape[1]), np.zeros(y.shape[1])  # scaling has standardised it

    @staticmethod
    def formula(ops: Any, y: Any, mean: Any, log_sigma: Any) -> Any:
        return log_sigma + ((y - mean) * ops.exp(-log_sigma)) ** 2 / 2 + math.log(2 * math.pi) / 2

    def mean(self, mean: Array, log_sigma: Array) -> Any:
        return mean

    def variance(self, mean: Array, log_sigma: Array) -> Any:
        return np.exp(2 * log_sigma)

    def cdf(self, y: Array, mean: Array, log_sigma: Array) -> Any:
        return special().ndtr((y - mean) * np.exp(-log_sigma))

    def quantile(self, q: float, mean: Array, log_sigma: Array) -> Any:
        return mean + np.exp(log_sigma) * special().ndtri(q)
