"""What every benchmark shares: a fair race, peak memory, the machine's description, tables."""

import ctypes
import gc
import os
import platform
import re
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from threadpoolctl import threadpool_info

import fastlik as fl

RESULTS = Path(__file__).parent / "results"

Call = Callable[[], object]

_SAMPLE_SECONDS = 2e-4  # quick calls are timed in batches this long, far above the clock's cost
_LIBRARIES = ("numpy", "scipy", "sklearn", "torch", "jax", "numba", "lightgbm", "xgboost")


def settle(longest: float = 0.3) -> None:
    """Pause until this process's idle thread pools have stopped spinning.

    libgomp's workers spin for milliseconds after their last job, and OpenBLAS's for about 0.1 s.
    """
    nap = 0.005  # over a scheduler tick, which is when other threads' CPU time is counted
    for _ in range(round(longest / nap)):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return


def batch_size(call: Call) -> tuple[int, float]:
    """Warm `call` up; return how many calls make one sample, and that sample's seconds."""
    timer, calls = timeit.Timer(call), 1
    while (seconds := timer.timeit(calls)) < _SAMPLE_SECONDS:
        calls *= 2
    return calls, seconds


def race(
    contestants: Mapping[str, Call],
    *,
    rounds: int = 3,
    seconds: float = 0.05,
    statistic: Callable[[list[float]], float] = statistics.median,
    warm_up: bool = True,
) -> dict[str, float]:
    """Return each contestant's seconds per call.

    They take `rounds` turns each, in rotation and with a pause between. A turn lasts `seconds`,
    or one call if that is longer. Pass `statistic=statistics.fmean` for work that may stall, and
    `warm_up=False` to save the untimed first call of work that is long and already compiled.
    """
    if warm_up:
        for call in contestants.values():
            call()
    samples: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, call in contestants.items():
            settle()
            end = time.perf_counter() + seconds
            calls, first = batch_size(call)
            samples[name].append(first / calls)
            timer = timeit.Timer(call)
            while time.perf_counter() < end:
                samples[name].append(timer.timeit(calls) / calls)
    return {name: statistic(times) for name, times in samples.items()}


def _kernel_field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.+)$", Path(file).read_text(), re.MULTILINE)
    return found[1] if found else ""


def peak_memory(call: Call) -> int:
    """Return the bytes by which `call` raises resident memory at its peak, results included.

    This sees every allocator, C's and PyTorch's too. It needs Linux and glibc.
    """
    gc.collect()
    # Or the call could reuse freed pages unseen.
    fl.release_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _kernel_field("/proc/self/status", "VmHWM")
    result = call()
    after = _kernel_field("/proc/self/status", "VmHWM")
    del result
    return 1024 * (int(after.removesuffix("kB")) - int(before.removesuffix("kB")))


def describe_cpu() -> str:
    model = _kernel_field("/proc/cpuinfo", "model name") if sys.platform == "linux" else ""
    return model or platform.machine()


def describe_machine(*also: str) -> str:
    """Return a Markdown list of the CPU, and of the libraries and BLAS kernels loaded so far.

    `also` names installed distributions to list too, such as those that a child process used.
    """
    info = fl.info()
    versions = [
        f"{name} {sys.modules[name].__version__}" for name in _LIBRARIES if name in sys.modules
    ]
    versions += [f"{name} {metadata.version(name)}" for name in also]
    blas = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'default')} kernel)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    return "\n".join(
        [
            f"- {describe_cpu()}, {os.cpu_count()} CPUs, {platform.system()}",
            f"- fastlik {info['version']} ({info['isa']}, {info['threads']} threads)",
            f"- Python {platform.python_version()}, {', '.join(versions)}",
            f"- BLAS: {', '.join(sorted(blas)) or 'unknown'}",
        ]
    )


def format_seconds(seconds: float) -> str:
    """Return three significant digits and a unit, such as "12.3 us"."""
    for unit, size in (("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table that also lines up as plain text: first column left, the others right."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        "| " + " | ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) + " |"
        for line in lines
    )


def verdict(target: str, measured: str, met: bool) -> str:
    """Return one line of a report's list of targets."""
    return f"- {'met' if met else '**MISSED**'}: {target}: {measured}"
