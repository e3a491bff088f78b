"""The kernels, called from NumPy."""

import math
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import fastlik as fl
from bench.case import NEAR_LIMIT, Case, Row
from bench.kernels import Spec, kernel_case
from bench.kernels.draw import CACHE_BYTES, draw_spec
from bench.suites import Dice, sized, suite, sweep
from bench.targets import Target, least_lead, mean_lead, none_under

LOGITS = "32x10 256x10 60000x10 1000000x3 4096x100 256x1000 8192x1000 512x50257 1x128256"
HEADLINE = [f"cross_entropy_and_grad {shape}" for shape in LOGITS.split()]
HEADLINE += [f"gaussian_nll_and_grad {length}" for length in (64, 4_096, 100_000, 10_000_000)]
SMALL = (
    *(f"{name} 32x10 float32" for name in ("cross_entropy", "softmax", "log_softmax", "logsumexp")),
    "cross_entropy_and_grad 32x10 float32 sample_weight class_weight smoothing",
    "gaussian_nll 64 float32",
    "gaussian_nll_and_grad 64 float32 scale=sigma scale_per=scalar",
)


def spelled(text: str, options: Namespace) -> Spec:
    spec = Spec.parse(text)
    return replace(spec, shape=sized(spec.shape, options))


def _draw_chart(rows: list[Row]) -> None:
    from bench import chart  # needs matplotlib

    chart.draw(rows)


@suite(
    mean_lead(7),
    none_under(2.5),
    least_lead("over NumPy at 32x10", 10, "NumPy", where=" 32x10 "),
    turn_ms=40,
    chart=_draw_chart,
)
def headline(options: Namespace) -> list[Case]:
    """Loss and gradient against every peer. The first run spends minutes in torch.compile."""
    texts = [f"{call} {dtype}" for dtype in ("float32", "float64") for call in HEADLINE]
    return [kernel_case(spelled(text, options)) for text in options.case or texts]


@suite(mean_lead(3), turn_ms=15, rows_on_page=3)
def avx2(options: Namespace) -> Iterator[Case]:
    """The headline with fastlik held to AVX2, while the peers keep their best."""
    if "avx2" in fl.info()["available_isas"]:
        yield from (kernel_case(replace(case.spec, isa="avx2")) for case in headline(options))


@suite(none_under(2), turn_ms=20, on_request=["torch.compile"])
def small(options: Namespace) -> list[Case]:
    """The other functions and options on a few numbers, where the call's fixed cost counts."""
    return [kernel_case(spelled(text, options)) for text in SMALL]


def _is_beyond_cache(row: Row) -> bool:
    return math.prod(row.spec.shape) * np.dtype(row.spec.dtype).itemsize > CACHE_BYTES


@sweep(
    mean_lead(5),
    none_under(2),
    Target(
        f"Share of the cases beyond the cache that are within {NEAR_LIMIT}x of the copy",
        lambda row: row.at_limit if row.over_limit > 0 else math.nan,
        1,
        _is_beyond_cache,
        np.mean,
    ),
    count=60,
    largest=10 * CACHE_BYTES,
    on_request=["torch.compile"],
)
def kernel_sweep(dice: Dice, largest_bytes: float) -> Case:
    """Drawn calls of every function, type, layout and option."""
    return kernel_case(draw_spec(dice, largest_bytes))
