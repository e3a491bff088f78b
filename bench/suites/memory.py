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
SMALLER = f"{FASTLIK}, on a tenth"


def scratch(*calls: Call, allocates: bool = True) -> dict[str, Score]:
    """Return the most that a call raises peak memory by, less the arrays that it returns."""

    def megabytes(call: Call) -> float:
        results = []
        peak = peak_memory(lambda: results.extend(parts(call())))
        return max(0, peak - allocates * sum(np.asarray(part).nbytes for part in results)) / 1e6

    most = max(map(megabytes, calls))
    return {"Scratch": Score(most, f"{most:.1f} MB")}


def _call(template: Spec, size: float) -> Call:
    length = size / np.dtype(template.dtype).itemsize / math.prod(template.shape)
    shape = tuple(math.ceil(length) if old == 1 else old for old in template.shape)
    spec = replace(template, shape=shape, out=False)
    inputs = make_inputs(spec)
    if template.out:
        inputs["out"] = out_maker(spec, inputs)()
        for array in parts(inputs["out"]):
            array.fill(0)  # makes it resident
    return public_call(spec, inputs)


@suite(
    # Resident memory moves by 2 MiB pages, one per thread or result.
    at_most("Most memory beyond the results, in MB", lambda row: row.score("Scratch"), 4.2),
    at_most("Most growth in time per element", lambda row: 0.1 / row.lead(SMALLER), 1.2),
    rows_on_page=0,
)
def memory(options: Namespace) -> Iterator[Case]:
    """Scratch memory and time, with the axis of length 1 grown to 500 MB and to a tenth of that."""
    size = 5e4 if options.tiny else 5e8
    for template in map(Spec.parse, TEMPLATES):
        yield Case(
            template,
            lambda spec: (_call(spec, size), _call(spec, size / 10)),
            {FASTLIK: lambda _, calls: calls[0], SMALLER: lambda _, calls: calls[1]},
            scores=lambda spec, calls: scratch(*calls, allocates=not spec.out),
        )
