"""What matters in a long fit: steady epochs, a prompt Ctrl-C, and memory."""

import signal
import threading
import time
import timeit
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

import fastlik as fl
from bench.case import Case, Score
from bench.machine import peak_memory
from bench.models import Spec
from bench.suites import suite
from bench.targets import at_most

_QUIET = {"validation": None, "progress": False}


def _late_epochs(records: int) -> Score:
    """Units die on these inputs, and leave Adam's moments to decay into subnormal numbers."""
    x, y = Spec("fit", (784, 256, 10), records).data(records // 4)
    fit = partial(fl.MLP(fl.Categorical(), hidden=(256,)).fit, np.maximum(x - 1, 0), y, **_QUIET)
    calls = {epochs: partial(fit, epochs=epochs, batch_size=128) for epochs in (1, 6, 45, 55)}
    times = {n: min(timeit.repeat(call, number=1, repeat=3)) for n, call in calls.items()}
    ratio = ((times[55] - times[45]) / 10) / ((times[6] - times[1]) / 5)
    return Score(ratio, f"{ratio:.2f}x")


def _interrupt(records: int) -> Score:
    """After Ctrl-C, `fit` still has to find sigma."""
    x, delays = np.random.default_rng(0).standard_normal((records, 784), np.float32), []
    wide, narrow = (fl.MLP(fl.Gaussian(), hidden=hidden) for hidden in ((1024, 1024), (32,)))
    for model in wide, fl.Ensemble(narrow):
        threading.Timer(1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        due = time.perf_counter() + 1
        with suppress(KeyboardInterrupt):
            model.fit(x, x[:, 0], epochs=100_000, **_QUIET)
        delays.append(time.perf_counter() - due)
        assert np.isfinite(model.predict_sigma(x[:1])).all()
    return Score(max(delays), f"{1e3 * max(delays):.0f} ms")


def _memory(method: str, records: int) -> Score:
    rng, few, many = np.random.default_rng(0), records * 4 // 5, records * 8
    x, y = rng.integers(0, 256, (many, 28, 28), np.uint8), rng.integers(0, 10, many)
    model = fl.MLP(fl.Categorical(), hidden=(256,)).fit(x[:1000], y[:1000], epochs=1)
    call = partial(model.fit, epochs=1) if method == "fit" else model.evaluate
    low, high = (peak_memory(partial(call, x[:n], y[:n])) for n in (few, many))
    each = (high - low) / (many - few)
    return Score(each, f"{low / 1e6:.1f} MB for {few:,}, and {each:.0f} bytes for each further one")


FIGURES = {
    "Epoch 50 of 784-256-10 over epoch 2": _late_epochs,
    "From Ctrl-C to a usable model": _interrupt,
    "Peak memory of `fit`, beyond its uint8 images": partial(_memory, "fit"),
    "The same for `evaluate`": partial(_memory, "evaluate"),
}


@suite(
    at_most("A late epoch over an early one", lambda row: row.score("Figure"), 1.1, "Epoch"),
    at_most("Seconds after Ctrl-C", lambda row: row.score("Figure"), 1, "Ctrl-C"),
)
def long_fits(options: Namespace) -> Iterator[Case]:
    """Late epochs against early ones, the wait after Ctrl-C, and peak memory."""
    records = 100 if options.tiny else 50_000
    for name in FIGURES:
        yield Case(name, scores=lambda name, _: {"Figure": FIGURES[name](records)})
