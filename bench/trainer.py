"""The trainer's speed beside JAX, PyTorch and scikit-learn, and its memory.

python -m bench.trainer [fit] [predict] [epochs] [interrupt] [memory]
"""

import argparse
import signal
import threading
import time
from dataclasses import replace
from functools import partial

import numpy as np

import fastlik as fl
from bench import timing
from bench.products import leaderboard
from bench.trainer_cases import Case
from bench.trainer_peers import PEERS, Fastlik, peers_for
from bench.trainer_sweep import measure

# Each with its targets: the lead over JAX, and over the others.
CASES = {
    Case("fit", (8, 50, 2), 8192, batch_size=32, epochs=5): (2, 3),
    Case("fit", (54, 128, 128, 7), 25_600, batch_size=256, epochs=3): (2, 3),
    Case("fit", (784, 256, 10), 12_800, batch_size=128, epochs=3): (1.5, 3),
    Case("fit", (784, 1024, 1024, 10), 5120, batch_size=512, epochs=2): (1.2, None),
}
MNIST_SIZED, WIDE = list(CASES)[2:]
TRAINERS = [peer for peer in PEERS if peer != "NumPy"]


def cells(seconds: dict[str, float], per: int = 1) -> list[str]:
    """Our time, then each peer's with its ratio to ours."""
    ours = seconds["fastlik"]
    return [
        timing.format_seconds(ours / per),
        *(
            f"{timing.format_seconds(seconds[peer] / per)} ({seconds[peer] / ours:.1f}x)"
            if peer in seconds
            else "absent"
            for peer in TRAINERS
        ),
    ]


def fit() -> None:
    """A whole `fit`, set-up included and compilation not, divided by its steps."""
    rows, verdicts = [], []
    for case, (over_jax, over_others) in CASES.items():
        x, y = case.data(case.records)
        models = {
            name: kind(case) for name, kind in {"fastlik": Fastlik, **peers_for(case)}.items()
        }
        for name, model in models.items():
            model.fit(x, y)
            accuracy = np.mean(model.method("predict")(x) == y)
            assert accuracy > 0.7, f"{name} learned only {accuracy:.0%} of {case.network}"
        calls = {name: partial(model.fit, x, y) for name, model in models.items()}
        seconds = timing.race(calls, warm_up=False)
        steps = case.epochs * case.records // case.batch_size
        rows.append([case.network, case.batch_size, steps, *cells(seconds, steps)])
        for peer in list(seconds)[1:]:
            ratio = seconds[peer] / seconds["fastlik"]
            if target := over_jax if peer == "JAX" else over_others:
                label = f"{case.network} at {target}x {peer}"
                verdicts.append(timing.verdict(label, f"{ratio:.2f}x", ratio >= target))
    print(timing.markdown_table(["Network", "Batch", "Steps", "fastlik", *TRAINERS], rows))
    print("", *verdicts, sep="\n")


def predict() -> None:
    """`predict_proba`, from a NumPy array to a NumPy array."""
    cases = [
        replace(case, method="predict_proba", records=records, epochs=1)
        for case in CASES
        for records in (1, 10_000)
    ]
    print(leaderboard([measure(case, PEERS, seconds=0.05) for case in cases]))


def epochs() -> None:
    """Late epochs against early ones, with units that die and leave their moments to decay."""
    case = MNIST_SIZED
    x, y = case.data(case.records)
    x = np.maximum(x - 1, 0)
    model = fl.MLP(fl.Categorical(), hidden=case.widths[1:-1])

    def seconds(epochs: int) -> float:
        start = time.perf_counter()
        model.fit(x, y, epochs=epochs, batch_size=case.batch_size, validation=None, progress=False)
        return time.perf_counter() - start

    times = {count: min(seconds(count) for _ in range(3)) for count in (1, 6, 45, 55)}
    early, late = (times[6] - times[1]) / 5, (times[55] - times[45]) / 10
    measured = f"{timing.format_seconds(late)} against {timing.format_seconds(early)}"
    print(timing.verdict("epoch 50 is as fast as epoch 2", measured, late < 1.1 * early))


def interrupt() -> None:
    """From Ctrl-C to the return of `fit`, which still has to find sigma."""
    case, after = WIDE, 1.0
    x = case.data(50_000)[0]
    wide = fl.MLP(fl.Gaussian(), hidden=case.widths[1:-1])
    delays = []
    for model in (wide, fl.Ensemble(fl.MLP(fl.Gaussian(), hidden=(32,)))):
        threading.Timer(after, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        start = time.perf_counter()
        try:
            model.fit(x, x[:, 0], epochs=10_000, validation=None, progress=False)
        except KeyboardInterrupt:
            delays.append(time.perf_counter() - start - after)
        assert np.isfinite(model.predict_sigma(x[:1])).all()
    print(timing.verdict("within a second", timing.format_seconds(max(delays)), max(delays) < 1))


def memory() -> None:
    """Peak memory on uint8 images, beyond the images themselves."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, (400_000, 28, 28), np.uint8)
    y = rng.integers(0, 10, len(x))
    model = fl.MLP(fl.Categorical(), hidden=(256,)).fit(x[:1000], y[:1000], epochs=1)
    rows = []
    for name, call in (("fit", partial(model.fit, epochs=1)), ("evaluate", model.evaluate)):
        few, many = (timing.peak_memory(partial(call, x[:n], y[:n])) for n in (40_000, len(x)))
        per_record = (many - few) / (len(x) - 40_000)
        rows.append(
            [name, f"{few / 1e6:.1f} MB", f"{many / 1e6:.1f} MB", f"{per_record:.0f} bytes"]
        )
    print(timing.markdown_table(["", "40,000 images", "400,000 images", "Per record"], rows))


def main() -> None:
    parts = {part.__name__: part for part in (fit, predict, epochs, interrupt, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        print(f"\n## {parts[name].__doc__}\n")
        parts[name]()
    print(f"\n{timing.describe_machine()}")


if __name__ == "__main__":
    main()
