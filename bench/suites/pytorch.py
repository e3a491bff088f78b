"""`fastlik.torch` against PyTorch's own losses. Every time covers the backward pass too."""

import math
import pkgutil
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from bench.agreement import disagreement, sample
from bench.case import FASTLIK, Call, Case, Judge, Row, Setting
from bench.kernels import Spec, kernel_case, make_inputs
from bench.kernels.draw import draw_spec
from bench.kernels.with_fastlik import public_call
from bench.suites import Dice, sized, suite, sweep
from bench.suites.kernels import spelled
from bench.targets import Target, least_lead, mean_lead, none_under

LOGITS = "32x10", "100000x10", "10000x100", "1000x1000", "8192x1000", "512x50257"
CALLS = [f"cross_entropy_and_grad {shape} {{}} api=torch" for shape in LOGITS]
CALLS += [f"gaussian_nll_and_grad {10**power} {{}} scale=var api=torch" for power in (5, 6, 7)]
NETWORKS = (32, 64, 10), (256, 128, 100), (512, 256, 1_000), (256, 256, 32_000)
NARROW = {f"{FASTLIK}, {dtype}": dtype for dtype in ("bfloat16", "float16")}


def _has_many_logits(row: Row) -> bool:
    return not row.spec.elementwise and math.prod(row.spec.shape) >= 1e6


@suite(
    least_lead("over PyTorch from a million logits", 3, "PyTorch", where=_has_many_logits),
    least_lead("over torch.compile on the same", 2, "torch.compile", where=_has_many_logits),
    least_lead("over PyTorch at 32x10", 0.8, "PyTorch", where=" 32x10 "),
    least_lead("of the Gaussian", 3, where="gaussian"),
    turn_ms=30,
)
def torch_losses(options: Namespace) -> list[Case]:
    """The losses alone, in float32 and bfloat16."""
    texts = (call.format(dtype) for dtype in ("float32", "bfloat16") for call in CALLS)
    return [kernel_case(spelled(text, options)) for text in texts]


def _in_dtype(dtype: str, spec: Spec, _inputs: object) -> Call:
    spec = replace(spec, dtype=dtype)
    return public_call(spec, make_inputs(spec))


def _has_same_loss(spec: Spec, inputs: dict) -> Judge:
    """A mean's gradient over so many logits underflows in float16, so it cannot be compared."""
    expected = sample(public_call(spec, inputs)()[0])
    return lambda result: disagreement(sample(result[0]), expected, "bfloat16")


def _gain_from_16_bits(row: Row) -> float:
    return row.seconds(FASTLIK) / max(map(row.seconds, NARROW))


@suite(Target("Least gain over float32", _gain_from_16_bits, 1), turn_ms=100)
def torch_16_bit(options: Namespace) -> Iterator[Case]:
    """Our cross-entropy on logits beyond the cache, by their type."""
    contestants = {FASTLIK: public_call} | {n: partial(_in_dtype, t) for n, t in NARROW.items()}
    for shape in "512x50257", "32768x1000":
        spec = spelled(f"cross_entropy_and_grad {shape} float32 api=torch", options)
        yield kernel_case(spec, contestants=contestants, judge=_has_same_loss)


def _network(shape: tuple[int, ...]) -> Callable[[Callable], Any]:
    """One model serves both, since where its weights lie moves a step's time by some percent."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    rows, width, classes = shape
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, classes))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    x, labels = torch.randn(rows, width), torch.randint(classes, (rows,))

    def step(cross_entropy: Callable) -> torch.Tensor:
        optimizer.zero_grad()
        loss = cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _step_with(module: str, _shape: tuple[int, ...], step: Callable) -> Call:
    return partial(step, pkgutil.resolve_name(module).cross_entropy)


def _is_near_next_loss(shape: tuple[int, ...], step: Callable) -> Judge:
    """The model learns as it is timed, so a loss is compared with PyTorch's one step later."""
    later = _step_with("torch.nn.functional", shape, step)
    return lambda loss: disagreement(sample(loss), sample(later()), "float32")


@suite(least_lead("of a step", 0.97), turn_ms=25)
def torch_step(options: Namespace) -> Iterator[Case]:
    """The mean time of an SGD step of a two-layer network: rows x width x classes."""
    ours, theirs = (partial(_step_with, name) for name in ("fastlik.torch", "torch.nn.functional"))
    contestants = {FASTLIK: ours, "PyTorch": theirs}
    timing = {"setting": Setting(import_first="torch"), "turns": 20, "statistic": fmean}
    for shape in NETWORKS:
        yield Case(sized(shape, options), _network, contestants, _is_near_next_loss, **timing)


@sweep(
    mean_lead(5),
    mean_lead(5, "where PyTorch takes 200 us or more", lambda row: row.seconds("PyTorch") >= 2e-4),
    none_under(2),
    count=60,
    largest=40e6,
    turn_ms=3,
    on_request=["torch.compile"],
)
def torch_sweep(dice: Dice, largest_bytes: float) -> Case:
    """Drawn calls of the losses, over types, layouts and options."""
    return kernel_case(draw_spec(dice, largest_bytes, "torch"))
