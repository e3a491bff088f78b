"""The kernels called from Numba and Cython. `fastlik.numba` goes through `cython_api`."""

import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

import fastlik as fl
from bench.agreement import agrees_with
from bench.case import FASTLIK, Call, Case, Row, Setting, lazy
from bench.kernels import Spec, kernel_case, make_inputs, with_numpy
from bench.kernels.draw import CACHE_BYTES, draw_spec
from bench.limits import copies
from bench.suites import Dice, sized, suite, sweep
from bench.targets import at_most, least_lead, mean_lead, none_under

CYTHON, ONE_CALL = f"{FASTLIK}, Cython", f"{FASTLIK}, all rows at once"


def _is_long(row: Row) -> bool:
    return row.seconds(row.fastest_peer) >= 10e-6


_LONG = "where the peer takes 10 us or more", _is_long
SWEEP_TARGETS = mean_lead(5), none_under(2), mean_lead(5, *_LONG), none_under(2, *_LONG)


def _work(repeats: int, spec: Spec) -> tuple[dict, list, int]:
    inputs = make_inputs(spec)
    first = next(iter(inputs.values()))
    if spec.function == "logsumexp":
        return inputs, [np.empty(len(first), spec.dtype)], repeats
    is_written = spec.grad or "x" in inputs
    return inputs, [np.empty_like(first) if is_written else None for _ in spec.parameters], repeats


def _in_numpy(spec: Spec, work: tuple) -> Call:
    return with_numpy.lookup(spec, work[0])


@sweep(*SWEEP_TARGETS, count=60, largest=10 * CACHE_BYTES, turn_ms=3)
def numba_sweep(dice: Dice, largest_bytes: float) -> Case:
    """Drawn calls from compiled code, on one thread as inside the caller's parallel loop."""
    spec = draw_spec(dice, largest_bytes)
    while "16" in spec.dtype or (spec.elementwise and spec.family != "gaussian_nll"):
        spec = draw_spec(dice, largest_bytes)
    elements = math.prod(spec.shape)
    if spec.elementwise:
        shape, layout = (elements,), "C" if spec.layout in ("F", "sliced") else spec.layout
    else:
        classes = spec.shape[-1 if spec.axis is None else spec.axis]
        shape, layout = (elements // classes, classes), spec.layout
    logits = spec.logits.replace("masked", "normal")  # `fastmath` assumes that nothing is infinite
    spec = Spec(spec.function, shape, spec.dtype, layout, logits=logits, smoothing=spec.smoothing)

    # A small call is repeated, so that the call from Python does not count.
    repeats = max(1, 20_000 // (elements + 10))
    contestants = {
        FASTLIK: lazy("bench.kernels.with_numba:ours"),
        "Numba": lazy("bench.kernels.with_numba:peer"),
    }
    if repeats == 1:
        contestants["Copy"] = copies(_in_numpy, lambda work: work[0].values())["Copy"]
    judge, one_cpu = agrees_with(_in_numpy, spec.dtype), Setting(cpus=1)
    return Case(spec, partial(_work, repeats), contestants, judge, setting=one_cpu, per=repeats)


@cache
def _cython_loop() -> Callable:
    from examples.compiled_callers import build

    return build(Path(__file__).with_name("per_row.pyx")).total_loss


def _numba_loop(is_peer: bool, parallel: bool) -> Callable:
    from bench.kernels.with_numba import row_loop

    return row_loop(is_peer, parallel)


def _one_call() -> Callable:
    return lambda x, y, out: fl.cross_entropy_and_grad(x, y, reduction="sum", out=out)[0]


def _looping(make_loop: Callable[[], Callable], _spec: Spec, inputs: dict) -> Call:
    loop, gradient = make_loop(), np.full_like(inputs["logits"], np.nan)
    return lambda: (loop(inputs["logits"], inputs["target"], gradient), gradient)


@suite(
    least_lead("at 1,000 classes", 3, where="x1000 "),
    at_most(
        "Numba's cost over Cython's, in ns",
        lambda row: 1e9 * (row.seconds(FASTLIK) - row.seconds(CYTHON)),
        100,
        "x10 ",
    ),
    turn_ms=30,
)
def per_row(options: Namespace) -> Iterator[Case]:
    """The time per row of a compiled loop that makes one call for each."""
    for parallel in False, True:
        loops = {n: partial(_numba_loop, n != FASTLIK, parallel) for n in (FASTLIK, "Numba")}
        loops |= {ONE_CALL: _one_call} if parallel else {CYTHON: _cython_loop}
        contestants = {name: partial(_looping, loop) for name, loop in loops.items()}
        for classes in 10, 100, 1_000, 3_001:
            spec = Spec("cross_entropy_and_grad", sized((2_000, classes), options), reduction="sum")
            note = "in prange" * parallel
            yield kernel_case(spec, contestants=contestants, per=spec.shape[0], note=note)
