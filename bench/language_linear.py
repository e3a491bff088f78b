"""A linear layer and its cross-entropy, with both gradients, against NumPy, PyTorch and JAX.

"products" is the limit: NumPy's three bare matrix products. With --seed the cases are drawn, with
and without the gradients and a bias, and the worst comes first.
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import ml_dtypes
import numpy as np

import fastlik as fl
from bench import agreement
from bench.cases import parse_shape
from bench.products import leaderboard
from bench.report import Row
from bench.sweep import Dice
from bench.timing import (
    Call,
    describe_machine,
    format_seconds,
    markdown_table,
    peak_memory,
    race,
    verdict,
)
from fastlik.__main__ import numpy_cross_entropy_and_grad

SHAPES = ((1_024, 768, 50_257), (4_096, 768, 50_257), (1_024, 64, 50_257), (4_096, 64, 50_257))
LOSS_DOMINATES = 64  # features, or fewer
PEERS = ("torch", "jax", "numpy")


class Case(NamedTuple):
    shape: tuple[int, ...]  # rows, features, classes
    dtype: str
    grad: bool = True
    has_bias: bool = False
    order: str = "C"  # of the weight

    def __str__(self) -> str:
        words = ["{:,} x {:,} x {:,}".format(*self.shape), self.dtype]
        words += ["loss only"] * (not self.grad) + ["bias"] * self.has_bias
        return ", ".join(words + ["Fortran"] * (self.order == "F"))


class Layer(NamedTuple):
    arrays: list[np.ndarray]  # hidden, weight, and any bias
    labels: np.ndarray
    grad: bool


def make_layer(case: Case) -> Layer:
    rows, features, classes = case.shape
    rng = np.random.default_rng(0)
    hidden = rng.standard_normal((rows, features), np.float32)
    weight = rng.standard_normal((classes, features), np.float32) / features**0.5
    arrays = [hidden, np.asarray(weight, order=case.order)]
    arrays += [rng.standard_normal(classes)] * case.has_bias
    kind = ml_dtypes.bfloat16 if case.dtype == "bfloat16" else case.dtype
    return Layer([a.astype(kind) for a in arrays], rng.integers(classes, size=rows), case.grad)


def with_fastlik(layer: Layer) -> Call:
    hidden, weight, bias, *_ = *layer.arrays, None
    if not layer.grad:
        return lambda: (fl.linear_cross_entropy(hidden, weight, layer.labels, bias=bias),)
    count = 1 + len(layer.arrays)
    return lambda: fl.linear_cross_entropy_and_grad(hidden, weight, layer.labels, bias=bias)[:count]


def widened(layer: Layer) -> list[np.ndarray]:
    wide = np.promote_types(layer.arrays[0].dtype, np.float32)
    return [array.astype(wide, copy=False) for array in layer.arrays]


def with_numpy(layer: Layer) -> Call:
    def call() -> object:
        hidden, weight, *bias = widened(layer)
        logits = hidden @ weight.T
        if bias:
            logits += bias[0]
        if not layer.grad:
            logits -= logits.max(1, keepdims=True)
            picked = logits[np.arange(len(logits)), layer.labels]
            return ((np.log(np.exp(logits, out=logits).sum(1)) - picked).mean(),)
        loss, gradient = numpy_cross_entropy_and_grad(logits, layer.labels)
        return loss, gradient @ weight, gradient.T @ hidden, *(gradient.sum(0) for _ in bias)

    return call


def bare_products(layer: Layer) -> Call:
    hidden, weight, *_ = widened(layer)

    def call() -> object:
        logits = hidden @ weight.T
        return (logits @ weight, logits.T @ hidden) if layer.grad else logits

    return call


def with_torch(layer: Layer, drop_in: bool = False, chunk: int | None = None) -> Call:
    import torch

    import fastlik.torch

    dtype = getattr(torch, layer.arrays[0].dtype.name)
    leaves = [
        torch.from_numpy(a.view(f"i{a.itemsize}")).view(dtype).requires_grad_(layer.grad)
        for a in layer.arrays
    ]
    hidden, weight, bias, *_ = *leaves, None
    labels = torch.from_numpy(layer.labels)
    options = None if chunk is None else torch.nn.LinearCrossEntropyOptions(batch_chunk_size=chunk)
    losses = fastlik.torch if drop_in else torch.nn.functional

    def call() -> object:
        loss = losses.linear_cross_entropy(
            hidden, weight, labels, linear_bias=bias, options=options
        )
        return loss, *(torch.autograd.grad(loss, leaves) if layer.grad else ())

    return call


def with_jax(layer: Layer) -> Call:
    import jax

    jax.config.update("jax_enable_x64", True)

    def loss(arrays: list[jax.Array], labels: jax.Array) -> jax.Array:
        hidden, weight, *bias = arrays
        wide = jax.numpy.promote_types(hidden.dtype, np.float32)
        logits = sum(bias, jax.numpy.matmul(hidden, weight.T, preferred_element_type=wide))
        picked = jax.numpy.take_along_axis(logits, labels[:, None], 1)[:, 0]
        return (jax.nn.logsumexp(logits, 1) - picked).mean()

    arguments = jax.device_put((layer.arrays, layer.labels))
    program = jax.jit(jax.value_and_grad(loss) if layer.grad else loss).lower(*arguments).compile()
    return lambda: tuple(jax.tree.leaves(jax.block_until_ready(program(*arguments))))


def contestants(chunks: list[int]) -> dict[str, Callable[[Layer], Call]]:
    found: dict[str, Callable[[Layer], Call]] = {"fastlik": with_fastlik}
    if find_spec("torch"):
        found["fastlik.torch"] = partial(with_torch, drop_in=True)
        found["torch"] = with_torch
        found |= {f"torch/{chunk}": partial(with_torch, chunk=chunk) for chunk in chunks}
    if find_spec("jax"):
        found["jax"] = with_jax
    return found | {"numpy": with_numpy, "products": bare_products}


class Result(NamedTuple):
    case: Case
    times: dict[str, float]
    scratch: float

    def speedup(self, *prefixes: str) -> float:
        """The fastest of these peers over us. In bfloat16, fastlik.torch has its own products."""
        peers = [seconds for name, seconds in self.times.items() if name.startswith(prefixes)]
        ours = self.times["fastlik"]
        if self.case.dtype == "bfloat16":
            ours = min(ours, self.times.get("fastlik.torch", ours))
        return min(peers, default=np.nan) / ours

    @property
    def lead(self) -> float:
        return self.speedup(*PEERS)

    def as_row(self) -> Row:
        peers = {name: seconds for name, seconds in self.times.items() if name.startswith(PEERS)}
        return Row(self.case, min(peers.values()) / self.lead, peers, self.times["products"], set())


def measure(case: Case, entrants: dict, rounds: int) -> Result:
    layer = make_layer(case)
    calls = {name: prepare(layer) for name, prepare in entrants.items()}
    results = calls["fastlik"]()
    expected = agreement.sample(results)
    gradient_bytes = sum(gradient.nbytes for gradient in results[1:])
    del results
    for name, call in calls.items():  # this warms each up, too
        found = call()
        if name != "products" and (
            problem := agreement.disagreement(agreement.sample(found), expected, case.dtype)
        ):
            raise SystemExit(f"{name} and fastlik disagree on {case}: {problem}")
        del found
    scratch = max(0, peak_memory(calls["fastlik"]) - gradient_bytes)
    return Result(case, race(calls, rounds=rounds, seconds=0.01, warm_up=False), scratch)


def draw_case(dice: Dice, most_flops: float) -> Case:
    features = dice.choice((3, 16, 33, 64, 100, 256, 1_000))
    classes = dice.choice((2, 5, 17, 100, 1_001, 5_000, 32_000, 262_144 // (1 + features // 64)))
    rows = dice.log_uniform(most_flops / (6 * (features + 50) * (classes + 50)))
    dtype = dice.weighted(float32=4, float64=1, bfloat16=1)
    order = dice.weighted(C=3, F=1)
    return Case((rows, features, classes), dtype, dice.chance(0.6), dice.chance(0.4), order)


def targets(results: list[Result]) -> list[str]:
    large = [r for r in results if r.case.shape in SHAPES[:2] and r.case.dtype == "float32"]
    small = [r for r in results if r.case.shape[1] <= LOSS_DOMINATES]
    lines = []
    for target, ratios, least in (
        ("faster than JAX", [r.speedup("jax") for r in large], 1),
        ("1.8x PyTorch's best", [r.speedup("torch") for r in large], 1.8),
        ("within 1.25x of the bare products", [r.speedup("products") for r in large], 0.8),
        ("2x every peer where the loss dominates", [r.lead for r in small], 2),
    ):
        if ratios and not np.isnan(ratios).any():
            lines.append(verdict(target, f"worst {min(ratios):.2f}x", min(ratios) >= least))
    if wide := [r.scratch for r in results if r.case.dtype != "bfloat16"]:
        lines.append(
            verdict("scratch under 128 MB", f"{max(wide) / 1e6:.0f} MB", max(wide) < 128e6)
        )
    return lines


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.language_linear", description=__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", type=parse_shape, default=SHAPES, help="ROWSxFEATURESxCLASSES")
    add("--dtype", choices=("float32", "float64", "bfloat16"), default="float32")
    add("--chunks", nargs="*", type=int, default=(128, 256, 1024), help="PyTorch's chunk sizes")
    add("--without", nargs="+", default=(), help="contestants to leave out")
    add("--rounds", type=int, default=3)
    add("--seed", type=int, help="draw the cases")
    add("--cases", type=int, default=40, help="how many to draw")
    add("--max-gflop", type=float, default=10, help="the most work in a drawn case")
    options = parser.parse_args()

    entrants = {k: v for k, v in contestants(options.chunks).items() if k not in options.without}
    if options.seed is not None:
        dice = Dice(options.seed)
        cases = [draw_case(dice, options.max_gflop * 1e9) for _ in range(options.cases)]
        rows = [measure(case, entrants, options.rounds).as_row() for case in cases]
        print(leaderboard(rows), describe_machine(), sep="\n\n")
        return
    cases = [Case(shape, options.dtype) for shape in options.shapes]
    results = [measure(case, entrants, options.rounds) for case in cases]
    lines = [
        [
            result.case,
            *map(format_seconds, result.times.values()),
            f"{result.lead:.2f}x",
            f"{result.scratch / 1e6:.0f} MB",
        ]
        for result in results
    ]
    table = markdown_table(["Rows x features x classes", *entrants, "Lead", "Scratch"], lines)
    print(table, describe_machine(), "\n".join(targets(results)), sep="\n\n")


if __name__ == "__main__":
    main()
