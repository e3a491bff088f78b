"""The kernels' memory and time on inputs far beyond the cache (Linux only)."""

import math
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench.agreement import parts
from bench.case import FASTLIK, Call, Case, Score
from bench.kernels import Spec, make_inputs
from bench.kernels.with_fastlik import out_maker, public_call
from bench.machine import peak_memory
from bench.suites import suite
from bench.targets import at_most

# The axis of length 1 is the one that grows.
TEMPLATES = (
    "cross_entropy_and_grad 1x1000 float32",
    "cross_entropy_and_grad 1x1000 float32 out",
    "cross_entropy_and_grad 1x3 float64 sample_weight class_weight smoothing ignored",
    "cross_entropy_and_grad 1x100 float32 layout=F target=soft",
    "cross_entropy_and_grad 1x21x64x64 float32 axis=1",
    "cross_entropy_and_grad 1x50257 bfloat16",
    "cross_entropy 1x10 float32",
    "softmax 2x1 float32 out",
    "log_softmax 1x33 float16",
    "logsumexp 1x100 float64 axis=None",
    "gaussian_nll_and_grad 1 float32",
    "gaussian_nll_and_grad 1 float32 layout=columns out",
    "gaussian_nll_and_grad 1x4 float64 layout=F sample_weight scale=var scale_per=column",
    "gaussian_nll 1 bfloat16 scale=sigma scale_per=scalar",
)


def scratch(call: Call, allocates: bool = True) -> dict[str, Score]:
    """Return the rise in peak memory during `call`, less the arrays that it makes and returns."""
    results = []
    peak = peak_memory(lambda: results.extend(parts(call())))
    megabytes = max(0, peak - allocates * sum(np.asarray(part).nbytes for part in results)) / 1e6
    return {"Scratch": Score(megabytes, f"{megabytes:.1f} MB")}


def _call_into_resident_out(spec: Spec) -> Call:
    inputs = make_inputs(spec)
    if spec.out:
        inputs["out"] = out_maker(spec, inputs)()
        for array in parts(inputs["out"]):
            array.fill(0)
    return public_call(replace(spec, out=False), inputs)


@suite(
    # Resident memory moves by 2 MiB pages, one per thread or result.
    at_most("Most memory beyond the results, in MB", lambda row: row.score("Scratch"), 4.2),
    at_most(
        "Most growth in time per element, from 50 to 500 MB", lambda row: row.seconds(FASTLIK), 1.2
    )._replace(combine=lambda times: max(np.divide(times[1::2], times[:-1:2]), default=math.nan)),
    turn_ms=0,
    rows_on_page=0,
)
def memory(options: Namespace) -> Iterator[Case]:
    """Scratch memory and time per element, with a main input of 50 MB and of 500 MB."""
    for template in map(Spec.parse, TEMPLATES):
        for size in (5e3, 5e4) if options.tiny else (5e7, 5e8):
            length = size / np.dtype(template.dtype).itemsize / math.prod(template.shape)
            shape = tuple(math.ceil(length) if old == 1 else old for old in template.shape)
            yield Case(
                replace(template, shape=shape),
                _call_into_resident_out,
                {FASTLIK: lambda spec, call: call},
                scores=lambda spec, call: scratch(call, allocates=not spec.out),
                per=math.prod(shape),
            )
