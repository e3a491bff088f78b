"""The peers in the models' benchmarks do the same work as fastlik."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from bench.models import KINDS, Spec
from bench.suites import Dice
from bench.suites.trainer import trainer_sweep
from tests.test_bench import LIBRARIES, count_agreements


@pytest.mark.parametrize(
    ("peer", "count"), [("NumPy", 60), ("JAX", 6), ("PyTorch", 40), ("scikit-learn", 40)]
)
def test_a_peers_methods_agree_with_fastlik(peer, count):
    dice = Dice(0)
    drawn = (trainer_sweep(dice, 1e7) for _ in itertools.count())
    cases = (c for c in drawn if c.judge and peer in c.contestants and c.spec.weights < 50_000)
    assert count_agreements(itertools.islice(cases, count), peer) == count


@pytest.mark.parametrize("peer", ["JAX", "PyTorch", "scikit-learn"])
@pytest.mark.parametrize("likelihood", ["categorical", "gaussian"])
def test_a_peers_fit_learns_as_fastliks_does(peer, likelihood):
    pytest.importorskip(LIBRARIES[peer])
    spec = Spec("fit", (4, 16, 3), 512, likelihood, batch_size=32, epochs=5)
    spec = replace(spec, labels="strings") if likelihood == "categorical" else spec
    x, y = spec.data(spec.records)
    for name in "fastlik", peer:
        model = KINDS[name](spec, rate=0.02)
        model.fit(x, y)
        found = model.method("predict")(x)
        error = np.mean(found != y if likelihood == "categorical" else (found - y) ** 2)
        assert error < 0.12  # the noise's variance is 0.06
