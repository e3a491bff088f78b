"""fastlik.torch against PyTorch's own losses: alone, in a training step, and on 16-bit logits.

Every time is for the forward and the backward pass. For shapes and options drawn from a seed, run
`python -m bench.sweep --api torch`.
"""

import argparse
import math
import statistics
from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch

import fastlik.torch
from bench import agreement
from bench.cases import Case, parse_shape
from bench.inputs import make_inputs
from bench.peers import with_torch
from bench.timing import Call, describe_machine, format_seconds, markdown_table, race, verdict

Report = tuple[str, list[str]]  # a table, and verdicts

LOGITS = ((32, 10), (100_000, 10), (10_000, 100), (1_000, 1_000), (8_192, 1_000), (512, 50_257))
GAUSSIANS = ((100_000,), (1_000_000,), (10_000_000,))
NETWORKS = ((32, 64, 10), (256, 128, 100), (512, 256, 1_000), (256, 256, 32_000))
MEMORY_BOUND = ((512, 50_257), (32_768, 1_000))
DTYPES = ("float32", "bfloat16")


def label(shape: tuple[int, ...]) -> str:
    return " x ".join(f"{size:,}" for size in shape)


def check_agreement(calls: dict[str, Call], reference: Call, dtype: str) -> None:
    expected = agreement.sample(reference())
    for name, call in calls.items():
        if problem := agreement.disagreement(agreement.sample(call()), expected, dtype):
            raise SystemExit(f"{name} disagrees: {problem}")


def _race_case(case: Case, peers: dict[str, Callable], seconds: float) -> dict[str, float]:
    inputs = make_inputs(case)
    ours = with_torch.drop_in(case, inputs)
    calls = {name: prepare(case, inputs) for name, prepare in peers.items()}
    # Eager PyTorch rounds each bfloat16 step, so the answer to match is its float32 one.
    wide = {k: v.astype("float32") if v.dtype == "bfloat16" else v for k, v in inputs.items()}
    check_agreement({"fastlik": ours}, with_torch.eager(case, wide), case.dtype)
    return race({"fastlik": ours, **calls}, seconds=seconds)


def _least(target: str, speedups: list[float], factor: float) -> list[str]:
    if not speedups:
        return []
    return [verdict(target, f"worst {min(speedups):.2f}x", min(speedups) >= factor)]


def _table(first: str, results: dict[str, dict[str, float]]) -> str:
    def cells(times: dict[str, float]) -> list[str]:
        ours, *peers = times.values()
        return [format_seconds(ours), *(f"{format_seconds(t)} ({t / ours:.2f}x)" for t in peers)]

    header = [first, *next(iter(results.values()))]
    return markdown_table(header, ([name, *cells(times)] for name, times in results.items()))


def _time_losses(
    function: str, shapes: list, peers: dict[str, Callable], seconds: float, **options: str
) -> tuple[str, Callable[..., list[float]]]:
    """Return the table, and a function that lists a peer's times over ours in a range of sizes."""
    cases = [Case(function, s, dtype, api="torch", **options) for dtype in DTYPES for s in shapes]
    results = {case: _race_case(case, peers, seconds) for case in cases}

    def speedups(peer: str, least: float, most: float = math.inf) -> list[float]:
        chosen = (t for case, t in results.items() if least <= math.prod(case.shape) <= most)
        return [times[peer] / times["fastlik"] for times in chosen]

    named = {f"{label(case.shape)}, {case.dtype}": times for case, times in results.items()}
    return _table(function.removesuffix("_and_grad"), named), speedups


def cross_entropy(shapes: list | None, seconds: float) -> Report:
    peers = {"eager": with_torch.eager, "torch.compile": with_torch.compiled}
    table, speedups = _time_losses("cross_entropy_and_grad", shapes or LOGITS, peers, seconds)
    return table, [
        *_least("3x eager from a million elements", speedups("eager", 1e6), 3),
        *_least("2x torch.compile from a million elements", speedups("torch.compile", 1e6), 2),
        *_least("at most 1.25x eager's time at 32 x 10", speedups("eager", 0, 320), 0.8),
    ]


def gaussian(shapes: list | None, seconds: float) -> Report:
    table, speedups = _time_losses(
        "gaussian_nll_and_grad",
        shapes or GAUSSIANS,
        {"eager": with_torch.eager},
        seconds,
        scale="var",
    )
    return table, _least("Gaussian 3x eager from 100,000 elements", speedups("eager", 1e5), 3)


def _training_steps(rows: int, width: int, classes: int) -> dict[str, Call]:
    """One model serves both, since where its weights lie moves a step's time by some percent."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, classes)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    x, labels = torch.randn(rows, width), torch.randint(classes, (rows,))

    def step(losses: ModuleType) -> None:
        optimizer.zero_grad()
        losses.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return {"fastlik": partial(step, fastlik.torch), "eager": partial(step, torch.nn.functional)}


def step(shapes: list | None, seconds: float) -> Report:
    """Means, which count any stall between PyTorch's threads and ours."""
    results = {
        label(shape): race(
            _training_steps(*shape),
            rounds=20,
            seconds=seconds / 2,
            statistic=statistics.fmean,
        )
        for shape in shapes or NETWORKS
    }
    speedups = [times["eager"] / times["fastlik"] for times in results.values()]
    table = _table("Step: rows x width x classes", results)
    return table, _least("a step is no slower, to within 3% of noise", speedups, 0.97)


def narrow(shapes: list | None, seconds: float) -> Report:
    def call(shape: tuple[int, ...], dtype: str) -> Call:
        case = Case("cross_entropy_and_grad", shape, dtype, api="torch")
        return with_torch.drop_in(case, make_inputs(case))

    results = {
        label(shape): race(
            {dtype: call(shape, dtype) for dtype in ("float32", "bfloat16", "float16")},
            seconds=2 * seconds,
        )
        for shape in shapes or MEMORY_BOUND
    }
    lines = [[name, *map(format_seconds, times.values())] for name, times in results.items()]
    speedups = [t["float32"] / max(t["bfloat16"], t["float16"]) for t in results.values()]
    table = markdown_table(["fastlik's cross_entropy", "float32", "bfloat16", "float16"], lines)
    return table, _least("16-bit logits as fast as float32", speedups, 1)


def main() -> None:
    parts = {part.__name__: part for part in (cross_entropy, gaussian, step, narrow)}
    parser = argparse.ArgumentParser("python -m bench.language", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--shapes", nargs="+", type=parse_shape, help="for a single part")
    parser.add_argument("--seconds", type=float, default=0.05, help="the length of a turn")
    options = parser.parse_args()
    if options.shapes and len(options.parts) > 1:
        parser.error("each part has its own kind of shape: name one with --parts")

    reports = [parts[name](options.shapes, options.seconds) for name in options.parts]
    verdicts = "\n".join(line for _, lines in reports for line in lines)
    print(*(table for table, _ in reports), describe_machine(), verdicts, sep="\n\n")


if __name__ == "__main__":
    main()
