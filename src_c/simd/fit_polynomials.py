"""Print the coefficients in exp.h, log.h and gamma.h, highest power first. Needs mpmath."""

from collections.abc import Callable

import mpmath
import numpy as np

mpmath.mp.dps = 60
EXP_RANGE = mpmath.log(2) / 2 * 1.001
LOG_RANGE = (3 - 2 * mpmath.sqrt(2)) ** 2


def exp_remainder(r: mpmath.mpf) -> mpmath.mpf:
    """q in exp(r) = 1 + r + r^2 q(r)."""
    return mpmath.hyp1f1(1, 3, r) / 2


def log_remainder(z: mpmath.mpf) -> mpmath.mpf:
    """q in log((1 + s) / (1 - s)) = 2 s + s^3 q(z), where z = s^2."""
    return mpmath.hyp2f1(1, 1.5, 2.5, z) * 2 / 3


def stirling_remainder(u: mpmath.mpf) -> mpmath.mpf:
    """x delta(x), where u = 1 / x^2."""
    x = 1 / mpmath.sqrt(u)
    stirling = (x - 0.5) * mpmath.log(x) - x + mpmath.log(2 * mpmath.pi) / 2
    return x * (mpmath.loggamma(x) - stirling)


def stirling_slope(u: mpmath.mpf) -> mpmath.mpf:
    """x^2 delta'(x), where u = 1 / x^2."""
    x = 1 / mpmath.sqrt(u)
    return x * x * (mpmath.digamma(x) - mpmath.log(x) + 1 / (2 * x))


def show(function: Callable, interval: list[mpmath.mpf], terms: int, dtype: type) -> None:
    coefficients, error = mpmath.chebyfit(function, interval, terms, error=True)
    print(f"{function.__name__}, {dtype.__name__}: off by at most {float(error):.1e}")
    suffix = "f" if dtype is np.float32 else ""
    print(", ".join(f"{dtype(c)!s}{suffix}" for c in coefficients))


if __name__ == "__main__":
    show(exp_remainder, [-EXP_RANGE, EXP_RANGE], 5, np.float32)
    show(exp_remainder, [-EXP_RANGE, EXP_RANGE], 10, np.float64)
    show(exp_remainder, [-EXP_RANGE / 8, EXP_RANGE / 8], 6, np.float64)
    show(exp_remainder, [-EXP_RANGE / 16, EXP_RANGE / 16], 5, np.float64)
    for entries in (8, 16):
        # The error counts r^2 times, so the best two nodes are 1.29 times as far out as usual.
        reach = 1.29 * EXP_RANGE / entries
        show(exp_remainder, [-reach, reach], 2, np.float32)
    print("2^(i / 16):", ", ".join(str(float(2 ** (mpmath.mpf(i) / 16))) for i in range(16)))
    show(log_remainder, [0, LOG_RANGE], 3, np.float32)
    show(log_remainder, [0, LOG_RANGE], 7, np.float64)
    for function in (stirling_remainder, stirling_slope):
        show(function, [1e-20, 1 / 16], 4, np.float32)
        show(function, [1e-20, 1 / 16], 11, np.float64)
