"""The measurement, as a pytest-benchmark session: one test per case, turn and contestant.

A contestant is checked against NumPy in its first turn. Turns rotate, with a pause before each,
and its timing is the median of all its samples.
"""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

import fastlik as fl
from bench import agreement
from bench.cases import Case
from bench.inputs import make_inputs, total_bytes
from bench.limit import copy_call
from bench.peers import PEERS, with_fastlik, with_numpy
from bench.store import COPIES, FASTLIK, NO_FORM, WRONG, Store, Timing
from bench.timing import Call, batch_size, settle

_DEFAULT_ISA = fl.info()["isa"]
_TURNS = 3
_OUT_OF_THE_RUNNING = 2  # a peer this many times slower than another gets no further turn
_LONG_CALL = 0.02  # seconds; no need to warm up or batch such a call


@dataclass
class Plan:
    """What to measure. It is also the pytest plugin that generates the tests."""

    contestants: dict[Case, list[str]]
    results: Path
    run: str
    turn_seconds: float
    check_only: bool

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        store, turns = Store(self.results), []
        for case, names in self.contestants.items():
            heat = Heat(case, self, store)
            rotation = names * (1 if self.check_only else _TURNS)
            for index, name in enumerate(rotation, 1):
                last = index == len(rotation)
                turns.append(pytest.param(heat, name, last, id=f"{case}: {name}, {index}"))
        metafunc.parametrize("heat, contestant, last", turns)


class Heat:
    """One case's inputs, contestants and samples."""

    def __init__(self, case: Case, plan: Plan, store: Store) -> None:
        self.case, self.plan, self.store = case, plan, store
        self.calls: dict[str, tuple[Call, float]] = {}  # with its quickest time so far
        self.samples: dict[str, list[float]] = {}
        self.excused: dict[str, str] = {}
        self.inputs = None

    def take_turn(self, name: str, benchmark: BenchmarkFixture) -> None:
        if name not in self.calls and name not in self.excused:
            self._enter(name)
        if name in self.excused or self.plan.check_only or self._outrun(name):
            return
        call, seconds = self.calls[name]
        settle()
        calls, seconds = batch_size(call) if seconds < _LONG_CALL else (1, seconds)

        def call_and_free() -> None:  # or a lone call's result would be freed off the clock
            call()

        rounds = max(1, round(self.plan.turn_seconds / seconds))
        benchmark.pedantic(call if calls > 1 else call_and_free, rounds=rounds, iterations=calls)
        self.samples.setdefault(name, []).extend(benchmark.stats.stats.data)
        self.calls[name] = call, min(self.calls[name][1], *self.samples[name])

    def finish(self) -> None:
        """Save the timings and let go of the arrays."""
        if not self.plan.check_only:
            medians = {name: statistics.median(times) for name, times in self.samples.items()}
            for name, seconds in (medians | self.excused).items():
                self.store.add(self.case, name, Timing(seconds, self.plan.run))
        self.calls.clear()
        self.inputs = self.expected = None

    def _start(self) -> None:
        fl._core.select_isa(self.case.isa or _DEFAULT_ISA)
        fl.set_num_threads(self.case.threads)
        self.inputs = make_inputs(self.case)
        result = with_numpy.lookup(self.case, self.inputs)()
        self.expected = agreement.sample(result)
        self.bytes_written = [part.nbytes for part in agreement.parts(result) if np.ndim(part)]

    def _enter(self, name: str) -> None:
        self.excused[name] = WRONG  # until it has given the right answer
        if self.inputs is None:
            self._start()
        if (call := self._prepare(name)) is None:
            self.excused[name] = NO_FORM
            return
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        if name not in COPIES:
            fault = agreement.disagreement(agreement.sample(result), self.expected, self.case.dtype)
            if fault:
                pytest.fail(f"{name} disagrees with NumPy on {self.case}: {fault}", pytrace=False)
        self.calls[name] = call, seconds
        del self.excused[name]

    def _prepare(self, name: str) -> Call | None:
        if name == FASTLIK:
            return with_fastlik.public_call(self.case, self.inputs)
        if name in COPIES:
            threads = fl.get_num_threads() if name == "threaded copy" else 1
            return copy_call(total_bytes(self.inputs), self.bytes_written, threads)
        return PEERS[name].prepare(self.case, self.inputs)

    def _outrun(self, name: str) -> bool:
        if name == FASTLIK or name not in self.samples:
            return False
        rivals = (COPIES if name in COPIES else PEERS) & self.samples.keys()
        best = min(statistics.median(self.samples[rival]) for rival in rivals)
        return self.calls[name][1] > _OUT_OF_THE_RUNNING * best


def test_turn(benchmark: BenchmarkFixture, heat: Heat, contestant: str, last: bool) -> None:
    benchmark.group = str(heat.case)
    try:
        heat.take_turn(contestant, benchmark)
    finally:
        if last:
            heat.finish()


def run_session(plan: Plan) -> int:
    """Carry out `plan` in this process, and return pytest's exit status."""
    # glibc maps large blocks afresh until it has freed one as large. Start as a long-lived
    # process would, so that a case's page faults do not depend on the cases before it.
    np.empty(33_000_000, np.uint8)
    options = (
        "-q -rN --tb=short --disable-warnings --benchmark-quiet --benchmark-disable-gc "
        "--disable-plugin-autoload -p pytest_benchmark.plugin -p no:cacheprovider "
        "-p no:logging"  # its handlers would switch on PyTorch's tracing
    )
    return int(pytest.main([__file__, *options.split()], plugins=[plan]))
