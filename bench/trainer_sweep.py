"""Calls of the models' methods and of the estimators, drawn from a seed; the worst first.

An estimator's one peer is scikit-learn's, which has the same checks to make.
"""

import argparse
import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from bench import agreement
from bench.products import leaderboard, network_products
from bench.report import Row
from bench.store import NO_FORM, WRONG
from bench.sweep import Dice
from bench.timing import Call, describe_machine, race
from bench.trainer_cases import METHODS_WITH_Y, Case, Form, Labels
from bench.trainer_peers import PEERS, Fastlik, peers_for

FEATURES = (1, 4, 13, 54, 200, 784, 3_000)
HIDDEN = ((), (16,), (50,), (64, 64), (64, 64), (256,), (100, 100, 100), (512, 512))
CLASSES = (2, 3, 10, 33, 100)
TARGETS = (1, 1, 2, 4, 17)
FITTED_RECORDS = 256  # of the model whose other methods are timed


def draw_cases(seed: int, most_flops: float) -> Iterator[Case]:
    """Yield cases without end. The number of records is log-uniform, from one upwards."""
    dice = Dice(seed)
    while True:
        is_estimator = dice.chance(0.15)
        likelihood = dice.weighted(categorical=2, gaussian=1, heteroscedastic=not is_estimator)
        has_labels = likelihood == "categorical"
        members = dice.choice((2, 5)) if dice.chance(0.25) and not is_estimator else 1
        methods = {"fit": 2, "predict": 1.5, "predict_proba": has_labels}
        if not is_estimator:
            methods |= {"log_likelihood": 1, "input_gradient": 1, "spread": members > 1}
            methods |= dict.fromkeys(("predict_sigma", "predict_interval"), not has_labels)
        outputs = dice.choice(CLASSES if has_labels else TARGETS)
        outputs *= 2 if likelihood == "heteroscedastic" else 1
        case = Case(
            dice.weighted(**methods),
            (dice.choice(FEATURES), *dice.choice(HIDDEN), outputs),
            records=1,
            likelihood=likelihood,
            activation=dice.weighted(relu=3, tanh=1),
            dtype=dice.weighted(float32=3, float64=1),
            form=dice.choice(get_args(Form)),
            labels=dice.choice(("indices", *get_args(Labels))) if has_labels else "indices",
            members=members,
            is_estimator=is_estimator,
        )
        yield _with_size(case, most_flops, dice)


def _with_size(case: Case, most_flops: float, dice: Dice) -> Case:
    # Reading a value, or finishing a unit, takes as long as some tens of multiplications.
    flops = 2 * case.members * (case.weights + 50 * sum(case.widths))
    if case.method != "fit":
        return replace(case, records=dice.log_uniform(most_flops / flops))
    batch_size, epochs = dice.choice((32, 64, 256)), dice.choice((1, 3, 10))
    step_flops = max(3 * flops * (batch_size + 30), 1e7)  # a peer's step is never quick
    least = math.ceil(2 * case.targets / batch_size)  # or labels look continuous
    batches = max(least, dice.log_uniform(most_flops / step_flops / epochs))
    return replace(case, records=batches * batch_size, batch_size=batch_size, epochs=epochs)


def prepare(case: Case, peers: Collection[str]) -> dict[str, Call | str]:
    """Each contestant's call, warmed up; or a word, if it does not give fastlik's result."""
    kinds = {name: kind for name, kind in peers_for(case).items() if name in peers}
    X, y = case.data(case.records)
    if case.method == "fit":
        calls = {
            name: partial(kind(case).fit, X, y)
            for name, kind in {"fastlik": Fastlik, **kinds}.items()
        }
        for call in calls.values():
            call()
        return calls

    ours, fitted = Fastlik(replace(case, batch_size=64)), case.data(FITTED_RECORDS)
    ours.fit(*fitted)
    arguments = (X, y) if case.method in METHODS_WITH_Y else (X,)
    calls = {"fastlik": partial(ours.method(case.method), *arguments)}
    expected = calls["fastlik"]()
    for name, kind in kinds.items():
        peer = kind(case)
        peer.adopt(ours.model, *fitted)
        call = partial(peer.method(case.method), *arguments)
        calls[name] = call if agree(case, call(), expected) else WRONG
    return calls


def agree(case: Case, found: object, expected: object) -> bool:
    if case.method == "predict" and case.likelihood == "categorical":
        return np.mean(found == expected) > 0.99  # a near tie may fall either way
    found, expected = (agreement.sample(np.ravel(result)) for result in (found, expected))
    return agreement.disagreement(found, expected, case.dtype) is None


def measure(case: Case, peers: Collection[str], seconds: float) -> Row:
    calls = prepare(case, peers) | {"products": network_products(case)}
    timed = {name: call for name, call in calls.items() if callable(call)}
    times = calls | race(timed, rounds=2, seconds=seconds, warm_up=False)
    columns = {name: times.get(name, NO_FORM) for name in peers}
    return Row(case, times["fastlik"], columns, times["products"], saved=set())


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.trainer_sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--cases", type=int, default=60, help="how many to draw")
    add("--max-gflop", type=float, default=5, help="the most work in a case")
    add("--match", default="", help="time only the cases whose spelling holds this")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    add("--turn-ms", type=float, default=5)
    options = parser.parse_args()

    drawn = itertools.islice(draw_cases(options.seed, options.max_gflop * 1e9), options.cases)
    cases = [case for case in drawn if options.match in str(case)]
    rows = [measure(case, options.peers, options.turn_ms / 1e3) for case in cases]
    print(leaderboard(rows), describe_machine(), sep="\n\n")


if __name__ == "__main__":
    main()
