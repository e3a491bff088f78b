"""Cases drawn from a seed for the boosting objectives or the compiled interface; the worst first.

A seed's first N cases are the same whatever N is. A first run with `--check` fills Numba's cache.
"""

import argparse
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Protocol

import numpy as np

import fastlik as fl
from bench import agreement
from bench.limit import copy_call
from bench.processes import in_new_process
from bench.report import Row, floor_target, mean_target
from bench.sweep import CACHE_BYTES
from bench.timing import Call, describe_machine, format_seconds, markdown_table, race

SUBJECTS = {"boosting": "bench.integrations_boosting", "numba": "bench.integrations_numba"}
SMALL_CALL = 10e-6  # seconds for the fastest peer


@dataclass
class Contest:
    ours: Call
    peers: Mapping[str, Call]
    expected: object
    dtype: str  # sets the tolerance
    bytes_read: int
    bytes_written: list[int]
    repeats: int = 1  # each call does the work this many times
    outputs: Sequence[np.ndarray] = ()  # that the contestants share


class Drawn(Protocol):
    """What a subject's `draw_cases(seed, largest_bytes)` yields."""

    threads: int | None

    def contest(self) -> Contest: ...


def measure(case: Drawn, seconds: float | None) -> Row | None:
    """Check every contestant's answer, and time them unless `seconds` is None."""
    contest = case.contest()
    calls = {"fastlik": contest.ours, **contest.peers}
    for name, call in calls.items():
        for output in contest.outputs:
            output.fill(np.nan)
        fault = agreement.disagreement(
            agreement.sample(call()), agreement.sample(contest.expected), contest.dtype
        )
        if fault:
            raise SystemExit(f"{name} disagrees on {case}: {fault}")
    if seconds is None:
        return None
    if contest.bytes_read + sum(contest.bytes_written) > CACHE_BYTES / 4:
        threads = case.threads or fl.get_num_threads()
        calls["copy"] = copy_call(contest.bytes_read, contest.bytes_written, threads)
    times = race(calls, seconds=seconds, warm_up=False)
    limit = times.pop("copy", "")
    times = {name: time / contest.repeats for name, time in times.items()}
    return Row(case, times.pop("fastlik"), times, limit, saved=set())


def _measure_all(cases: list[Drawn], seconds: float | None) -> tuple[list[Row | None], str]:
    return [measure(case, seconds) for case in cases], describe_machine()


def table(rows: list[Row]) -> str:
    peers = list(dict.fromkeys(name for row in rows for name in row.peers))

    def cells(row: Row) -> list[str]:
        times = [row.ours, *map(row.peers.get, peers)]
        over_limit = f"{row.over_limit:.2f}" if math.isfinite(row.over_limit) else ""
        spelled = [format_seconds(time) if time else "" for time in times]
        return [str(row.case), f"{row.speedup():.1f}x", *spelled, over_limit]

    return markdown_table(["Case", "Speed-up", "fastlik", *peers, "Ours / copy"], map(cells, rows))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.integrations_sweep", description=__doc__)
    add = parser.add_argument
    add("subject", choices=SUBJECTS, help="numba goes through fastlik.cython_api too")
    add("--seed", type=int, default=0)
    add("--cases", type=int, default=60, help="how many to draw")
    add("--max-mb", type=float, default=10 * CACHE_BYTES / 1e6, help="the largest input")
    add("--match", type=re.compile, default="", help="keep the cases that match this regex")
    add("--turn-ms", type=float, default=3, help="the length of a contestant's turn")
    add("--check", action="store_true", help="compile and compare, but time nothing")
    options = parser.parse_args()

    drawn = import_module(SUBJECTS[options.subject]).draw_cases(options.seed, options.max_mb * 1e6)
    cases = [c for c in itertools.islice(drawn, options.cases) if options.match.search(str(c))]
    if not cases:
        parser.error("no case matches")
    rows, seconds = [], None if options.check else options.turn_ms / 1000
    for threads in sorted({case.threads for case in cases}, key=lambda n: n or math.inf):
        group = [case for case in cases if case.threads == threads]
        measured, machine = in_new_process(partial(_measure_all, group, seconds), cpus=threads)
        rows += measured
    if options.check:
        return
    rows.sort(key=Row.speedup)
    print(table(rows), machine, sep="\n\n")
    large = [row for row in rows if row.peers[row.fastest] >= SMALL_CALL]
    of_large = f"Those that take the fastest peer {format_seconds(SMALL_CALL)} or more"
    for title, chosen in (("All cases", rows), (of_large, large)):
        if chosen:
            print(f"\n{title}:", mean_target(chosen, 5), floor_target(chosen, 2), sep="\n")


if __name__ == "__main__":
    main()
