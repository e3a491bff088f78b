"""The default thread count against one thread: on idle cores, and where threads cannot help.

"idle" takes medians, on cases that fit the cache. "confined" starts on one CPU, "narrowed" is
moved to one after import, and "busy" runs beside a spinning process per CPU; these take means,
which count the stalls. Linux only.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial

import fastlik as fl
from bench.cases import Case
from bench.inputs import make_inputs
from bench.peers.with_fastlik import public_call
from bench.processes import busy_neighbours, confined, in_new_process
from bench.timing import describe_machine, format_seconds, markdown_table, race, verdict

CASES = (
    "cross_entropy_and_grad 60000x10 float32",
    "cross_entropy_and_grad 4096x100 float32",
    "cross_entropy_and_grad 256x1000 float64",
    "cross_entropy 2048x1000 float32",
    "softmax 1x262144 float64",
    "gaussian_nll_and_grad 200000 float64 scale=var",
)
SETTINGS = ("idle", "confined", "narrowed", "busy")

Times = list[tuple[float, float]]


def one_and_default(cases: list[Case], seconds: float, statistic: Callable) -> Times:
    """Return each case's seconds on one thread and on the default number."""
    results = []
    for case in cases:
        call = {"fastlik": public_call(case, make_inputs(case))}
        turns = {1: [], None: []}
        for threads in [*turns] * 3:
            fl.set_num_threads(threads)
            turns[threads] += race(call, rounds=1, seconds=seconds, statistic=statistic).values()
        results.append((statistic(turns[1]), statistic(turns[None])))
    return results


def measure(setting: str, cases: list[Case], seconds: float) -> Times:
    if setting == "idle":
        return in_new_process(partial(one_and_default, cases, seconds, statistics.median))
    means = partial(one_and_default, cases, seconds, statistics.fmean)
    if setting == "confined":
        return in_new_process(means, cpus=1)
    if setting == "narrowed":
        return in_new_process(partial(_on_one_cpu, means))
    with busy_neighbours(len(os.sched_getaffinity(0))):
        return in_new_process(means)


def _on_one_cpu(function: Callable[[], Times]) -> Times:
    with confined(1):
        return function()


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.cores", description=__doc__)
    parser.add_argument("--case", nargs="+", type=Case.parse, default=list(map(Case.parse, CASES)))
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--seconds", type=float, default=0.2, help="the length of a turn")
    options = parser.parse_args()

    lines, targets = [], []
    for setting in options.settings:
        times = measure(setting, options.case, options.seconds)
        for case, (one, default) in zip(options.case, times, strict=True):
            cells = format_seconds(one), format_seconds(default), f"{one / default:.2f}x"
            lines.append([case, setting, *cells])
        gain = min(one / default for one, default in times)
        if setting == "idle":
            target = "idle: at least 1.7x the speed of one thread"
            targets.append(verdict(target, f"worst {gain:.2f}x", gain >= 1.7))
        else:
            target = f"{setting}: within 1.3x of one thread's time"
            targets.append(verdict(target, f"worst {1 / gain:.2f}x", 1 / gain <= 1.3))

    table = markdown_table(["Case", "CPUs", "One thread", "Default", "Gain"], lines)
    print(table, describe_machine(), "\n".join(targets), sep="\n\n")


if __name__ == "__main__":
    main()
