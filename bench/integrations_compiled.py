"""One call per row from Cython and Numba: `python -m bench.integrations_compiled`.

It shows what each interface adds to the kernel, and how calls scale inside `prange`.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numba
import numpy as np

import fastlik as fl
import fastlik.numba as fln
from bench.integrations_numba import row_cross_entropy
from bench.timing import describe_machine, format_seconds, markdown_table, race, verdict
from examples.compiled_callers import build

Loop = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


def with_fastlik(logits: np.ndarray, labels: np.ndarray, gradient: np.ndarray) -> float:
    total = 0.0
    for row in numba.prange(len(logits)):
        total += fln.cross_entropy(logits[row], labels[row], out=gradient[row])[1]
    return total


def by_hand(logits: np.ndarray, labels: np.ndarray, gradient: np.ndarray) -> float:
    total = 0.0
    for row in numba.prange(len(logits)):
        total += row_cross_entropy(logits[row], labels[row], gradient[row], 0.0, 1.0)
    return total


def per_row(loops: dict[str, Loop], rows: int, classes: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    logits = rng.standard_normal((rows, classes), np.float32)
    labels = rng.integers(classes, size=rows)
    loss, expected = fl.cross_entropy_and_grad(logits, labels, reduction="sum")
    gradient = np.empty_like(logits)
    calls = {name: partial(loop, logits, labels, gradient) for name, loop in loops.items()}
    for call in calls.values():
        gradient.fill(np.nan)
        np.testing.assert_allclose(call(), loss, rtol=1e-5)
        np.testing.assert_allclose(gradient, expected, atol=1e-6)
    return {name: seconds / rows for name, seconds in race(calls, seconds=0.03).items()}


def main() -> None:
    here = Path(__file__).parent
    extension = build(here / "integrations_rows.pyx", [str(here.parent / "src_c")])
    loops = {
        "the kernel, called from C": extension.kernel_alone,
        "Cython": extension.through_the_api,
        "Numba": numba.njit(with_fastlik),
        "written in Numba": numba.njit(by_hand, fastmath=True),
        "Numba, prange": numba.njit(with_fastlik, parallel=True),
        "written in Numba, prange": numba.njit(by_hand, fastmath=True, parallel=True),
        "all rows in one call": lambda x, y, out: fl.cross_entropy_and_grad(
            x, y, reduction="sum", out=out
        )[0],
    }
    times = {classes: per_row(loops, 2000, classes) for classes in (10, 100, 1000, 3001)}
    print(describe_machine(), "\n\nTime per row, float32, loss and gradient:\n")
    table = [[name, *(format_seconds(time[name]) for time in times.values())] for name in loops]
    print(markdown_table(["Classes", *map(str, times)], table), "\n")
    for caller in ("Cython", "Numba"):
        extra = times[10][caller] - times[10]["the kernel, called from C"]
        print(verdict(f"{caller} adds under 100 ns", format_seconds(extra), extra < 100e-9))
    for loop in ("Numba", "Numba, prange"):
        ratio = times[1000][f"written in {loop}"] / times[1000][loop]
        print(verdict(f"{loop}: 3x at 1,000 classes", f"{ratio:.1f}x", ratio >= 3))


if __name__ == "__main__":
    main()
