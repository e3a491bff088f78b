"""The measurement, as a pytest-benchmark session with a test for each turn of each contestant.

A contestant's first call is untimed, and its result is checked. Then turns rotate, with a pause
before each, and a contestant's time is the case's statistic over all its samples.
"""

import time
import timeit
from argparse import Namespace
from functools import cached_property, partial
from importlib import import_module
from typing import Any

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from bench import machine
from bench.case import FASTLIK, LIMITS, MISSING, NO_FORM, WRONG, Call, Case, Row, Setting, is_peer
from bench.processes import in_new_process
from bench.suites import all_suites

_SAMPLE = 2e-4  # seconds; quick calls are timed in batches this long, far above the clock's cost
_LONG_CALL = 0.02  # seconds; such a call needs no warming up
_COSTLY_CALL = 0.2  # seconds, which is longer than a stall of a thread pool
_PYTEST_OPTIONS = (
    "-q -rN --tb=short --disable-warnings --benchmark-quiet --benchmark-disable-gc "
    "--disable-plugin-autoload -p pytest_benchmark.plugin -p no:cacheprovider "
    "-p no:logging"  # its handlers would switch on PyTorch's tracing
)


def measure(name: str, options: Namespace) -> tuple[list[Row], set[str]]:
    """Return a suite's rows and the libraries that ran. Each setting gets a process."""
    cases, results, libraries = _cases(name, options), {}, set()
    for setting in dict.fromkeys(case.setting for case in cases):
        session = partial(_run_session, name, options, setting)
        found, loaded = in_new_process(session, setting, options.peers_share_isa)
        results |= found
        libraries |= loaded
    return [Row(case.name, case.spec, *results[i]) for i, case in enumerate(cases)], libraries


def _cases(name: str, options: Namespace) -> list[Case]:
    return [c for c in all_suites()[name].cases(options) if options.match.search(c.name)]


def _run_session(name: str, options: Namespace, setting: Setting) -> tuple[dict, set[str]]:
    suite = all_suites()[name]
    seconds = (suite.turn_ms if options.turn_ms is None else options.turn_ms) / 1000

    def takes_part(contestant: str) -> bool:
        if options.peers is None:
            return contestant not in suite.on_request
        is_limit = contestant in LIMITS and bool(options.peers)
        return is_limit or contestant.startswith((FASTLIK, *options.peers))

    races = {
        index: Race(case, list(filter(takes_part, case.contestants)), seconds, options.check)
        for index, case in enumerate(_cases(name, options))
        if case.setting == setting
    }
    _run_races(list(races.values()))
    return {index: (race.times, race.scores) for index, race in races.items()}, machine.libraries()


class Race:
    """One case's inputs, calls and samples."""

    def __init__(self, case: Case, names: list[str], turn_seconds: float, check_only: bool) -> None:
        self.case, self.turn_seconds = case, turn_seconds
        self.rotation = names * (1 if check_only else case.turns)
        self.check_only = check_only
        self.calls: dict[str, Call | None] = {}
        self.samples: dict[str, list[float]] = {}
        # Each is wrong until it has given the right answer.
        self.times: dict[str, float | str] = dict.fromkeys(names, WRONG)
        self.scores = {}

    @cached_property
    def inputs(self) -> Any:
        return self.case.inputs(self.case.spec)

    @cached_property
    def judge(self) -> Any:
        return self.case.judge and self.case.judge(self.case.spec, self.inputs)

    def take_turn(self, name: str, benchmark: BenchmarkFixture) -> None:
        self.case.before_turn(name)
        if name not in self.calls:
            self._enter(name)
        if not (call := self.calls[name]) or self.check_only or self._is_outrun(name):
            return
        _settle()
        calls, seconds = _batch(call)
        if seconds > max(self.turn_seconds, _LONG_CALL):
            samples = [seconds / calls]  # that was a whole turn
        else:
            # A lone call must drop its result, or that would be freed off the clock.
            timed = call if calls > 1 else lambda: call() is None
            rounds = max(1, round(self.turn_seconds / seconds))
            benchmark.pedantic(timed, rounds=rounds, iterations=calls)
            samples = benchmark.stats.stats.data
        self.samples.setdefault(name, []).extend(sample / self.case.per for sample in samples)
        self.times[name] = self.case.statistic(self.samples[name])

    def finish(self) -> None:
        """Take the scores, and let go of the arrays."""
        self.calls.clear()
        if self.case.scores:
            self.times["Scores"] = WRONG  # this stays if they raise
            self.scores = self.case.scores(self.case.spec, self.inputs)
            del self.times["Scores"]
        self.inputs = self.judge = None

    def _enter(self, name: str) -> None:
        self.calls[name] = None
        try:
            import_module(self.case.setting.import_first)
            call = self.case.contestants[name](self.case.spec, self.inputs)
        except ModuleNotFoundError as error:
            if (error.name or "").startswith(("bench", FASTLIK)):
                raise
            self.times[name] = MISSING
            return
        if call:
            judge = None if name in LIMITS else self.judge
            result = call()
            if judge and (fault := judge(result)):
                pytest.fail(f"{name} disagrees on {self.case.name}: {fault}", pytrace=False)
        self.calls[name], self.times[name] = call, "agrees" if call else NO_FORM

    def _is_outrun(self, name: str) -> bool:
        """Whether this is a costly peer that takes over twice as long as another."""
        best = min((self.times[peer] for peer in self.samples if is_peer(peer)), default=0)
        return is_peer(name) and min(self.samples.get(name, [0])) > max(2 * best, _COSTLY_CALL)


def _settle() -> None:
    """Pause until idle thread pools stop spinning, which takes OpenBLAS's about 0.1 s."""
    nap = 0.005  # over a scheduler tick, which is when other threads' CPU time is counted
    for _ in range(60):
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return


def _batch(call: Call) -> tuple[int, float]:
    """Warm `call` up; return how many calls make one sample, and that sample's seconds."""
    timer, calls = timeit.Timer(call), 1
    # The first call after a pause is slow, and would make a quick function look like a long one.
    while (seconds := timer.timeit(calls)) < _SAMPLE * (10 if calls == 1 else 1):
        calls *= 2
    return calls, seconds


def test_turn(benchmark: BenchmarkFixture, race: Race, contestant: str | None) -> None:
    if contestant:
        race.take_turn(contestant, benchmark)
    else:
        race.finish()


def _run_races(races: list[Race]) -> None:
    class Plugin:
        def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
            turns = [(race, name) for race in races for name in (*race.rotation, None)]
            names = [f"{race.case.name}: {name or 'scores'}" for race, name in turns]
            metafunc.parametrize("race, contestant", turns, ids=names)

    # glibc maps large blocks afresh until it has freed one as large. Start as a long-lived
    # process would, so that a case's page faults do not depend on the cases before it.
    np.empty(33_000_000, np.uint8)
    pytest.main([__file__, *_PYTEST_OPTIONS.split()], plugins=[Plugin()])
