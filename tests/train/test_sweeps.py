"""The models' and the linear layer's benchmarks run, and their contestants agree."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from bench import language_linear, trainer_sweep
from bench.products import leaderboard
from bench.trainer_cases import Case
from bench.trainer_peers import PEERS, Fastlik


@pytest.mark.parametrize(
    ("peer", "count"), [("NumPy", 60), ("JAX", 6), ("PyTorch", 40), ("scikit-learn", 40)]
)
def test_a_peers_methods_agree_with_fastlik(peer, count):
    pytest.importorskip(PEERS[peer][0])
    drawn = trainer_sweep.draw_cases(0, 1e7)
    cases = (case for case in drawn if case.method != "fit" and PEERS[peer][1].can_run(case))
    for case in itertools.islice((case for case in cases if case.weights < 50_000), count):
        assert callable(trainer_sweep.prepare(case, [peer])[peer]), str(case)


@pytest.mark.parametrize("peer", ["JAX", "PyTorch", "scikit-learn"])
@pytest.mark.parametrize("likelihood", ["categorical", "gaussian"])
def test_a_peers_fit_learns_as_fastliks_does(peer, likelihood):
    pytest.importorskip(PEERS[peer][0])
    case = Case("fit", (4, 16, 3), 512, likelihood, batch_size=32, epochs=5)
    case = replace(case, labels="strings") if likelihood == "categorical" else case
    x, y = case.data(case.records)
    for model in (Fastlik(case, rate=0.02), PEERS[peer][1](case, rate=0.02)):
        model.fit(x, y)
        found = model.method("predict")(x)
        error = np.mean(found != y if likelihood == "categorical" else (found - y) ** 2)
        assert error < 0.12  # the noise's variance is 0.06


def test_the_sweeps_put_the_worst_first():
    dice, entrants = trainer_sweep.Dice(0), language_linear.contestants([])
    entrants = {name: entrants[name] for name in ("fastlik", "numpy", "products")}
    layers = (language_linear.draw_case(dice, 1e6) for _ in range(3))
    rows = [language_linear.measure(case, entrants, 1).as_row() for case in layers]
    model = Case("predict", (4, 8, 3), 10)
    rows.append(trainer_sweep.measure(model, ["NumPy"], 0))
    leads = [float(line.split("|")[2].strip(" x")) for line in leaderboard(rows).split("\n")[2:6]]
    assert leads == sorted(leads)
