"""exp, log and log1p are within 2 ULP, stepping through the bit patterns of their domains."""

import numpy as np
import pytest

import fastlik as fl

from .arrays import COMPUTING_TYPES
from .oracle import WIDER, ulp

REFERENCES = {"exp": np.exp, "exp_nonpositive": np.exp, "log": np.log, "log1p": np.log1p}


def bit_patterns(low, high, dtype, count):
    """About `count` floats, evenly spaced as integers, from `low` >= 0 to `high` inclusive."""
    integer = np.dtype(f"u{dtype.itemsize}")
    first, last = np.array([low, high], dtype).view(integer).tolist()
    step = (last - first) // count | 1
    patterns = np.arange((last - first) // step + 1, dtype=integer) * integer.type(step)
    return np.append((patterns + integer.type(first)).view(dtype), dtype.type(high))


def sweep(name, dtype, count):
    """The whole domain, and again the ranges where the argument reduction is at work."""
    info = np.finfo(dtype)
    if name.startswith("exp"):
        ranges = [(0, info.max), (0.01, 1.1 * np.log(info.max))]
    else:
        ranges = [(info.smallest_subnormal, info.max), (0.25, 4), (0.999, 1.001), (info.eps / 8, 1)]
    x = np.concatenate([bit_patterns(low, high, dtype, count) for low, high in ranges])
    return {"exp": np.append(x, -x), "exp_nonpositive": -x}.get(name, x)


def worst_error(name, dtype, count):
    """The largest error in ULP, and its argument. Below the normal range, 0 is also right."""
    x = sweep(name, dtype, count)
    actual = fl._core.vector_math(name, x)
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(WIDER[dtype]))
        errors = abs(actual - exact) / ulp(exact, dtype)
        errors[np.isinf(actual) & (actual == exact.astype(dtype))] = 0
    errors[(actual == 0) & (abs(exact) < np.finfo(dtype).tiny)] = 0
    return float(errors.max()), x[errors.argmax()]


@pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str)
@pytest.mark.parametrize("name", REFERENCES)
def test_within_2_ulp(isa, name, dtype):
    error, argument = worst_error(name, dtype, 300_000 if dtype.itemsize == 4 else 50_000)
    assert error <= 2, f"{name}({argument!r})"


@pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str)
@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        (
            "exp",
            [0, -0.0, -np.inf, np.inf, 1e4, -1e4, np.nan],
            [1, 1, 0, np.inf, np.inf, 0, np.nan],
        ),
        ("exp_nonpositive", [0, -0.0, -np.inf, -1e4, np.nan], [1, 1, 0, 0, np.nan]),
        ("log", [1], [0]),
        ("log1p", [0, 2.0**-100], [0, 2.0**-100]),
    ],
)
def test_exact_values(isa, dtype, name, x, expected):
    np.testing.assert_array_equal(fl._core.vector_math(name, np.array(x, dtype)), expected)
