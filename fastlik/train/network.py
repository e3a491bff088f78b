"""Making a network, and calling it in pieces of a sensible size."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from fastlik import _core
from fastlik.train.data.records import Array, records_per_copy

# A call into C cannot be interrupted, so each does about this many multiply-adds: some tens of
# milliseconds with AVX2 or AVX-512, and well under a second with neither.
WORK_PER_CALL = 4 * 10**9
VALUES_PER_CALL = 2**20  # of its results, which should stay in cache


def count_weights(widths: Sequence[int]) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))


def initialize(
    network: _core.Network, rng: np.random.Generator, input_gain: float, bias_only: int
) -> None:
    """Uniform, with a variance of 1 / inputs. A linear model has no symmetry to break."""
    if len(network.widths) == 2:
        return
    start = network.layers()[-1][-1].copy()
    for layer in network.layers():
        values = rng.random(layer.shape, np.float32)
        values -= 0.5
        np.multiply(values, math.sqrt(12 / len(layer)), out=layer)
    # The outputs stay near their start: even odds, or the best constant model.
    layer[:-1] *= 0.5
    layer[:-1, layer.shape[1] - bias_only :] = 0
    layer[-1] = start
    network.layers()[0][:-1] *= input_gain


def records_by_work(networks: Sequence[_core.Network], passes: int = 1) -> int:
    """How many records one call may take, each `passes` times through networks of one design."""
    return max(1, WORK_PER_CALL // (passes * len(networks) * networks[0].parameters.size))


def records_per_call(networks: Sequence[_core.Network], passes: int = 1, kept: int = 0) -> int:
    """The same, with room for each record's outputs and for `kept` numbers besides."""
    by_memory = VALUES_PER_CALL // (len(networks) * (networks[0].widths[-1] + kept))
    return max(1, min(records_by_work(networks, passes), by_memory))


def limit_copy(records: int, x: Array) -> int:
    """Fewer records per call, if they have to be copied before C can read them."""
    return records if _core.reads_in_place(x) else min(records, records_per_copy(x))


def whole_batches_per_call(network: _core.Network, x: Array, batch_size: int, passes: int) -> int:
    """As a number of records."""
    return batch_size * max(1, limit_copy(records_per_call([network], passes), x) // batch_size)
