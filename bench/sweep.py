"""Cases drawn from a seed, over every function, dtype, size, layout and option; the worst first.

A seed's first N cases are the same whatever N is. To work on a slow one, copy its spelling into
`--reuse --case "..."`, which times only fastlik again.
"""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np

import fastlik as fl
from bench import runner
from bench.cases import Case, Dtype, Function, Scale
from bench.peers import PEERS
from bench.report import NEAR_LIMIT, Row, floor_target, mean_target
from bench.timing import verdict

CLASS_COUNTS = (2, 3, 5, 16, 17, 31, 33, 100, 1_001, 262_144)
CACHE_BYTES = 32e6  # a typical last-level cache


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, **weights: float) -> Any:
        return self.choices(list(weights), list(weights.values()))[0]

    def log_uniform(self, largest: float) -> int:
        return round(max(1, largest) ** self.random())


def draw_cases(seed: int, largest_bytes: float, api: str = "numpy") -> Iterator[Case]:
    """Yield cases without end. The number of records is log-uniform, from one upwards."""
    dice = Dice(seed)
    # The two widest instruction sets; the portable fallback is not held to the targets.
    isas = [isa for isa in fl.info()["available_isas"] if isa != "generic"] or [None]
    functions = get_args(Function)[: 4 if api == "torch" else None]
    while True:
        function = dice.choices(functions, (4, 2, 3, 1.5, 1, 1, 1)[: len(functions)])[0]
        dtype = dice.choices(get_args(Dtype), (4, 2, 1, 1))[0]
        case = Case(function, (), dtype, api=api, threads=1 if dice.chance(0.3) else None)
        elements = largest_bytes / np.dtype(dtype).itemsize
        draw = _draw_gaussian if case.family == "gaussian_nll" else _draw_categorical
        case = draw(case, elements, dice)
        if "nll" in function or "entropy" in function:
            reduction = dice.weighted(mean=3, sum=1, none=1)
            case = replace(case, reduction=reduction, sample_weight=dice.chance(0.25))
        has_out = case.grad or function.endswith("softmax")
        scalar = "scalar" in (case.mean_per, case.scale_per)
        case = replace(case, out=dice.chance(0.15) and has_out and not scalar)
        if api == "torch":
            case = _within_torch_signatures(case)
        isa = isas[int(dice.random() * len(isas))]
        yield replace(case, isa=None if isa == fl.info()["isa"] else isa)


def _draw_categorical(case: Case, elements: float, dice: Dice) -> Case:
    classes = dice.choice(CLASS_COUNTS)
    records = dice.log_uniform(elements / classes)
    batch = min(records, 8)
    form = dice.weighted(matrix=6, sequences=1.5, images=1.5, classes_first=0.5)
    side = math.isqrt(records // batch)
    shape, axis = {
        "matrix": ((records, classes), -1),
        "sequences": ((batch, records // batch, classes), -1),
        "images": ((batch, classes, side, side), 1),
        "classes_first": ((classes, records), 0),
    }[form]
    layout = dice.weighted(C=5, F=1.5, sliced=6 if form == "sequences" else 1, stepped=0.5)
    logits = dice.weighted(normal=4, spread=1, masked=1)
    if case.function == "logsumexp" and dice.chance(0.25):
        axis = None
    case = replace(case, shape=shape, axis=axis, layout=layout, logits=logits)
    if case.family != "cross_entropy":
        return case
    target = dice.weighted(labels=3, soft=1)
    return replace(
        case,
        target=target,
        class_weight=dice.chance(0.25),
        smoothing=dice.chance(0.25) and logits != "masked",  # that loss is infinite
        ignored=dice.chance(0.25) and target == "labels",
    )


def _draw_gaussian(case: Case, elements: float, dice: Dice) -> Case:
    outputs = dice.choice((None, None, None, None, 2, 3, 4, 17, 100, 1_001))
    records = dice.log_uniform(elements / 3 / (outputs or 1))  # three arrays
    lines = 0 if outputs is None else 1
    layout = dice.weighted(C=5, F=2 * lines, sliced=lines, stepped=0.5, columns=2)
    spread = 0 if layout == "columns" else 1
    return replace(
        case,
        shape=(records,) if outputs is None else (records, outputs),
        layout=layout,
        scale=dice.choice(get_args(Scale)),
        scale_per=dice.weighted(full=2, scalar=spread, row=spread * lines, column=spread * lines),
        mean_per=dice.weighted(full=8, scalar=spread, row=spread * lines, column=spread * lines),
    )


def _within_torch_signatures(case: Case) -> Case:
    """PyTorch has no sample weights or `out`, and takes a variance per element or per row."""
    case = replace(case, sample_weight=False, out=False)
    if case.dtype == "float16" and case.reduction == "sum":  # a float16 sum would overflow
        case = replace(case, reduction="mean")
    if case.target == "soft" and case.logits == "masked":  # PyTorch gives NaN
        case = replace(case, logits="normal")
    if case.family != "gaussian_nll":
        return case
    scale_per = "row" if case.scale_per in ("row", "column") else "full"
    return replace(case, scale="var", scale_per=scale_per, mean_per="full")


def targets(rows: list[Row]) -> list[str]:
    lines = [mean_target(rows, 5), floor_target(rows, 2)]
    large = [
        row
        for row in rows
        if math.prod(row.case.shape) * np.dtype(row.case.dtype).itemsize > CACHE_BYTES
    ]
    if large:
        near = sum(row.at_limit for row in large)
        worst = max(large, key=lambda row: row.over_limit)
        measured = f"{near} of {len(large)}; worst {worst.over_limit:.2f}x ({worst.case})"
        target = f"cases beyond the cache within {NEAR_LIMIT}x of the copy"
        lines.append(verdict(target, measured, near == len(large)))
    return lines


def main() -> None:
    quick_peers = [peer for peer in PEERS if peer != "compile"]
    parser = runner.make_parser("python -m bench.sweep", __doc__, quick_peers, turn_ms=5)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--cases", type=int, default=100, help="how many to draw")
    add("--max-mb", type=float, default=10 * CACHE_BYTES / 1e6, help="the largest input")
    add("--api", choices=("numpy", "torch"), default="numpy", help="torch times fastlik.torch")
    options = parser.parse_args()

    drawn = draw_cases(options.seed, options.max_mb * 1e6, options.api)
    rows = runner.run(list(itertools.islice(drawn, options.cases)), options)
    rows.sort(key=Row.speedup)
    runner.publish("sweep", rows, targets(rows), options.results)


if __name__ == "__main__":
    main()
