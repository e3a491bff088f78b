"""A training step between NumPy's matrix products: `X @ W`, loss and gradient, `X.T @ g`.

BLAS's threads and OpenMP's both spin while idle and can starve each other, so this takes means,
which count the stalls. PyTorch brings its own OpenMP settings, so it runs with PyTorch imported
first and without, each in a process of its own.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

import fastlik as fl
from bench.cases import parse_shape
from bench.timing import Call, describe_machine, format_seconds, markdown_table, race, verdict
from fastlik.__main__ import numpy_cross_entropy_and_grad

SHAPES = (
    (64, 10),
    (1_024, 10),
    (8_192, 10),
    (512, 100),
    (4_096, 100),
    (256, 1_000),
    (2_048, 1_000),
    (8_192, 4_000),
)


def time_steps(rows: int, classes: int, features: int, seconds: float) -> dict[str, float]:
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, features), dtype=np.float32)
    w = rng.standard_normal((features, classes), dtype=np.float32) / features**0.5
    labels = rng.integers(classes, size=rows)

    def step(loss_and_grad: Callable) -> Call:
        return lambda: x.T @ loss_and_grad(x @ w, labels)[1]

    steps = {
        "NumPy": step(numpy_cross_entropy_and_grad),
        "fastlik": step(fl.cross_entropy_and_grad),
    }
    np.testing.assert_allclose(steps["fastlik"](), steps["NumPy"](), atol=1e-5)
    return race(steps, rounds=3, seconds=seconds, statistic=statistics.fmean, warm_up=False)


def _time_in_process(first_import: str, jobs: list[tuple]) -> list[dict[str, float]]:
    program = (
        f"import {first_import}, json; from bench.loop import time_steps; "
        f"print(json.dumps([time_steps(*job) for job in {jobs}]))"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", program]))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.loop", description=__doc__)
    parser.add_argument(
        "--shapes", nargs="+", type=parse_shape, default=SHAPES, help="ROWSxCLASSES"
    )
    parser.add_argument("--features", type=int, default=128, help="the columns of X")
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of a turn")
    parser.add_argument(
        "--first", nargs="+", choices=("numpy", "torch"), default=("numpy", "torch")
    )
    options = parser.parse_args()

    jobs = [(*shape, options.features, options.seconds) for shape in options.shapes]
    lines, speedups = [], []
    for first in options.first:
        if find_spec(first) is None:
            lines.append(["all", first, "absent", "absent", ""])
            continue
        for shape, times in zip(options.shapes, _time_in_process(first, jobs), strict=True):
            speedups.append(times["NumPy"] / times["fastlik"])
            cells = *map(format_seconds, times.values()), f"{speedups[-1]:.2f}x"
            lines.append(["{:,} x {:,}".format(*shape), first, *cells])

    header = ["Logits", "Imported first", "NumPy step", "fastlik step", "Speed-up"]
    worst = min(speedups)
    target = verdict("the mean step beats NumPy's at every size", f"worst {worst:.2f}x", worst > 1)
    print(markdown_table(header, lines), describe_machine(), target, sep="\n\n")


if __name__ == "__main__":
    main()
