"""Scratch memory and time per element, beyond the cache and at ten times that size (Linux only).

Scratch is the rise in peak resident memory during a call, less the arrays that it returns.
"""

import argparse
import math
import re
from dataclasses import replace

import numpy as np

from bench.agreement import parts
from bench.cases import Case
from bench.inputs import make_inputs
from bench.peers.with_fastlik import out_maker, public_call
from bench.timing import describe_machine, markdown_table, peak_memory, race, verdict

# The axis of length 1 is the one that grows.
CASES = (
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

_SLACK = 4 << 20  # bytes: resident memory moves by 2 MiB pages, one per thread or result
_TIME_NOISE = 1.2


def measure(template: Case, megabytes: float) -> tuple[int, float]:
    """Return the scratch bytes and seconds per element, with the main input at this size."""
    length = megabytes * 1e6 / np.dtype(template.dtype).itemsize / math.prod(template.shape)
    shape = tuple(math.ceil(length) if old == 1 else old for old in template.shape)
    case = replace(template, shape=shape, out=False)
    inputs = make_inputs(case)
    call = public_call(case, inputs)
    if template.out:
        out = out_maker(case, inputs)()
        for array in parts(out):
            array.fill(0)  # makes it resident
        call = public_call(case, inputs | {"out": out})

    results = []
    peak = peak_memory(lambda: results.extend(parts(call())))
    returned = 0 if template.out else sum(np.asarray(part).nbytes for part in results)
    results.clear()
    seconds = race({"fastlik": call}, seconds=0, warm_up=False)["fastlik"]
    return max(0, peak - returned), seconds / math.prod(shape)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.memory", description=__doc__)
    parser.add_argument("--mb", type=float, default=50, help="the smaller size of the main input")
    parser.add_argument("--match", type=re.compile, default="", help="keep the cases that match")
    options = parser.parse_args()

    sizes = options.mb, 10 * options.mb
    lines, scratch, growth = [], [], []
    for text in filter(options.match.search, CASES):
        (small, before), (large, after) = (measure(Case.parse(text), size) for size in sizes)
        scratch.append(max(small, large))
        growth.append(after / before)
        cells = [f"{small / 1e6:.1f} MB", f"{large / 1e6:.1f} MB"]
        cells += [f"{seconds * 1e9:.3f} ns" for seconds in (before, after)]
        lines.append([re.sub(r"(?<!\d)1(?!\d)", "N", text, count=1), *cells])

    header = [f"{what}, {size:g} MB" for what in ("Scratch", "Per element") for size in sizes]
    targets = [
        verdict(
            "scratch stays flat, far under the input's size",
            f"at most {max(scratch) / 1e6:.1f} MB",
            max(scratch) <= _SLACK,
        ),
        verdict(
            f"time per element does not grow (by over {_TIME_NOISE}x)",
            f"at most {max(growth):.2f}x",
            max(growth) <= _TIME_NOISE,
        ),
    ]
    table = markdown_table(["Case", *header], lines)
    print(table, describe_machine(), "\n".join(targets), sep="\n\n")


if __name__ == "__main__":
    main()
