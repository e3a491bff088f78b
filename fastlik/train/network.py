"""Making a network, and calling it in pieces of a sensible size."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise

import numpy as np

from fastlik import _blas, _core
from fastlik.train.records import BLOCK_VALUES, Array, records_per_copy

# A call into C cannot be interrupted, so each does about this many multiply-adds: some tens of
# milliseconds with AVX2 or AVX-512, and well under a second with neither.
WORK_PER_CALL = 4 * 10**9


def count_weights(widths: Sequence[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))


def initialize(network: _core.Network, rng: np.random.Generator) -> None:
    """Uniform, with a variance of 1 / inputs. A linear model has no symmetry to break."""
    if len(network.widths) == 2:
        return
    for layer in network.layers():
        values = rng.random(layer.shape, np.float32)
        values -= 0.5
        np.multiply(values, math.sqrt(12 / len(layer)), out=layer)
    # Outputs start near 0: even odds, or the target's own mean and sigma.
    layer[:-1] *= 0.5
    layer[-1] = 0


def records_per_call(network: _core.Network, passes: int = 1) -> int:
    """How many records one call may take, if each goes `passes` times through the weights."""
    by_work = WORK_PER_CALL // (passes * network.parameters.size)
    return max(1, min(by_work, BLOCK_VALUES // network.widths[-1]))


def limit_copy(records: int, x: Array) -> int:
    """Fewer records per call, if they have to be copied before C can read them."""
    return records if _core.reads_in_place(x) else min(records, records_per_copy(x))


def products(network: _core.Network, records: int) -> AbstractContextManager[None]:
    """The block in which the network may be called on up to so many records."""
    return _blas.single_threaded() if network.needs_blas(records) else nullcontext()
