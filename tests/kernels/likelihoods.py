"""One entry for each elementwise likelihood. Every generic test, in every folder, reads this."""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest

import fastlik as fl
from fastlik.likelihoods import ALL


class Entry(NamedTuple):
    loss: Callable  # the textbook formula, on mpmath's numbers
    # For the target and then each parameter: a few ordinary values that every float type holds.
    values: tuple
    wide: Callable  # (rng, n) -> the target and parameters, over the whole range that is promised
    # (target, parameters) -> the absolute floor in the error bound of the loss and each gradient.
    floors: Callable
    bad_targets: tuple = ()


def _signed_powers(rng, n, least, most):
    return rng.choice([-1, 1], n) * np.exp(rng.uniform(least, most, n))


def _wide_gaussian(rng, n):
    log_sigma, mean = rng.uniform(-15, 15, n), _signed_powers(rng, n, -10, 10)
    return mean + np.exp(log_sigma) * _signed_powers(rng, n, -8, 8), mean, log_sigma


def _wide_poisson(rng, n):
    y = np.exp(rng.uniform(-5, np.log(1e8), n))
    y = np.where(rng.random(n) < 0.7, np.round(y), y)
    y[::11] = np.exp(rng.uniform(-85, 85, len(y[::11])))
    near = np.log(y + 0.1) + _signed_powers(rng, n, -12, 2)
    return y, np.where(rng.random(n) < 0.8, near, rng.uniform(-200, 88, n))


def _wide_student_t(rng, n):
    y, location, log_scale = _wide_gaussian(rng, n)
    log_df = np.where(rng.random(n) < 0.5, rng.uniform(-3, 4, n), rng.uniform(-8, 25, n))
    log_scale[::7] = rng.uniform(-250, 100, len(y[::7]))
    log_df[::13] = rng.uniform(-120, 60, len(y[::13]))
    y[::17] *= 1e25
    return y, location, log_scale, log_df


def _student_t(y, location, log_scale, log_df):
    df, z = mp.exp(log_df), (y - location) / mp.exp(log_scale)
    constant = mp.loggamma(df / 2) - mp.loggamma((df + 1) / 2) + mp.log(df * mp.pi) / 2
    return log_scale + constant + (df + 1) / 2 * mp.log1p(z * z / df)


REALS, LOGS = (-2.5, 0, 0.75, 6), (-1.5, 0, 1.25)
ENTRIES = {
    "gaussian": Entry(
        lambda y, mean, s: s + ((y - mean) / mp.exp(s)) ** 2 / 2 + mp.log(2 * mp.pi) / 2,
        (REALS, REALS, LOGS),
        _wide_gaussian,
        lambda y, *_: (1, 0, 0),
    ),
    "poisson": Entry(
        lambda y, log_mean: mp.exp(log_mean) - y * log_mean + mp.loggamma(y + 1),
        ((0, 1, 2.5, 7, 96), (-2, 0, 1.25, 4.5)),
        _wide_poisson,
        lambda y, *_: (1, 0),
        bad_targets=(-1, np.inf, -np.inf),
    ),
    "student_t": Entry(
        _student_t,
        (REALS, REALS, LOGS, (-0.5, 1.25, 5)),
        _wide_student_t,
        lambda y, location, log_scale, log_df: (1, 0, 0, min(1, mp.exp(-log_df))),
    ),
}


class Likelihood:
    """A class of the library's with its entry, and ways to call it."""

    def __init__(self, kind):
        self.kind, self.name, self.entry = kind, kind.name, ENTRIES[kind.name]
        self.parameters = kind.description().parameters
        self.nll, self.nll_and_grad = (
            getattr(fl, f"{kind.name}_nll{suffix}") for suffix in ("", "_and_grad")
        )

    def __repr__(self):
        return self.name

    def named(self, target, *parameters):
        return {"target": target, **dict(zip(self.parameters, parameters, strict=True))}

    def draw(self, *shapes, dtype=np.float64, seed=0):
        """Named arguments: the target's shape, then the parameters'. The last shape repeats."""
        rng = np.random.default_rng(seed)
        shapes += shapes[-1:] * len(self.parameters)
        pairs = zip(self.entry.values, shapes, strict=False)
        return self.named(
            *(np.array(rng.choice(pool, shape)).astype(dtype) for pool, shape in pairs)
        )

    def sample(self, rng, *parameters):
        """Targets from the distribution itself."""
        shape = np.broadcast_shapes(*map(np.shape, parameters))
        return self.kind().quantile(rng.random(shape), *parameters)


LIKELIHOODS = [Likelihood(kind) for kind in ALL]
each_likelihood = pytest.mark.parametrize("likelihood", LIKELIHOODS, ids=repr)
