"""Sends Ctrl-C at random moments of each long call, and checks what it leaves behind.

python -m tests.runtime.interrupts --times 300
"""

import argparse
import os
import pickle
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

import fastlik as fl
from fastlik.sklearn import MLPRegressor
from tests.train.models import Poisson

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2500, 12))
Y, COUNTS = X[:, 0] + RNG.standard_normal(2500), RNG.poisson(2, 2500)
HIDDEN, WEIGHT = RNG.random((200, 64), np.float32), RNG.random((3000, 64), np.float32)
LABELS = RNG.integers(64, size=3000)


def fitting(model, y=Y, **options):
    """The model after an interrupt is as it was, or else a whole one for the new, wider X."""

    def call():
        model.fit(X, y, **options)

    def check():
        try:
            assert np.array_equal(model.predict(X[:9, :5]), before)
        except ValueError:
            copy = pickle.loads(pickle.dumps(model))
            assert np.isfinite(model.predict(X[:9])).all()
            assert np.array_equal(copy.predict(X[:9]), model.predict(X[:9]))
            model.fit(X[:99, :5], y[:99], **options)

    before = model.fit(X[:99, :5], y[:99], **options).predict(X[:9, :5])
    return call, check


def saving(folder):
    path = Path(folder, "model.npz")
    models = [fl.MLP(fl.Gaussian(), seed=seed).fit(X, Y, epochs=1) for seed in range(2)]

    def check():
        assert fl.load(path).predict(X[:1]) in [model.predict(X[:1]) for model in models]
        assert os.listdir(folder) == [path.name]

    models[0].save(path)
    return lambda: random.choice(models).save(path), check


def stateless(function):
    """The call gives the same bits afterwards."""
    before = pickle.dumps(function())

    def check():
        assert pickle.dumps(function()) == before

    return function, check


def torch_step():
    import torch

    import fastlik.torch

    hidden, weight = (torch.tensor(each).requires_grad_() for each in (HIDDEN[:20], WEIGHT))
    loss = fastlik.torch.linear_cross_entropy(hidden, weight, torch.tensor(LABELS[:20]))
    return [each.numpy() for each in torch.autograd.grad(loss, (hidden, weight))]


def scenarios(folder):
    ensemble = fl.Ensemble(fl.MLP(fl.Gaussian(True)), 3).fit(X, Y, epochs=1)
    return {
        "cross_entropy": lambda: stateless(lambda: fl.cross_entropy_and_grad(WEIGHT, LABELS)),
        "gaussian": lambda: stateless(lambda: fl.gaussian_nll_and_grad(WEIGHT, WEIGHT, sigma=2)),
        "softmax": lambda: stateless(lambda: fl.softmax(WEIGHT)),
        "linear_cross_entropy": lambda: stateless(
            lambda: fl.linear_cross_entropy_and_grad(HIDDEN, WEIGHT, LABELS[:200])
        ),
        "torch": lambda: stateless(torch_step),
        "network": lambda: fitting(fl.MLP(fl.Gaussian(True)), epochs=3),
        "linear model": lambda: fitting(fl.MLP(fl.Categorical(), ()), Y > 0, validation=None),
        "own likelihood": lambda: fitting(fl.MLP(Poisson()), COUNTS, epochs=2),
        "ensemble": lambda: fitting(fl.Ensemble(fl.MLP(fl.Gaussian()), 4), epochs=2),
        "estimator": lambda: fitting(MLPRegressor(epochs=2)),
        "predict_interval": lambda: stateless(lambda: ensemble.predict_interval(X)),
        "input_gradient": lambda: stateless(lambda: ensemble.input_gradient(X, Y)),
        "save": lambda: saving(folder),
    }


def process_state(pools):
    keeps_subnormals = (np.float32([2.0**-126]) / np.float32(2)).view(np.uint32)[0] != 0
    threads = [pool["num_threads"] for pool in pools.info()]
    return threads, fl.get_num_threads(), keeps_subnormals, signal.getsignal(signal.SIGINT)


def interrupt(call, check, times):
    start = time.perf_counter()
    call()
    seconds, pools = time.perf_counter() - start, ThreadpoolController()
    state, running = process_state(pools), len(sys._current_frames())
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(times):
        check()
        try:
            # Squared, so that the first moments of a call get their share.
            signal.setitimer(signal.ITIMER_REAL, 1e-6 + seconds * random.random() ** 2)
            # Python drops an interrupt that lands in a finaliser, so this cannot wait for one.
            call()
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            pass
        assert process_state(pools) == state
        assert len(sys._current_frames()) == running
    check()
    signal.signal(signal.SIGALRM, previous)


def run(times, names=None):
    with tempfile.TemporaryDirectory() as folder:
        for name, make in scenarios(folder).items():
            if not names or name in names:
                interrupt(*make(), times)
                print(name, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=300)
    parser.add_argument("names", nargs="*")
    run(**vars(parser.parse_args()))
