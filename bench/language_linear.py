"""A linear layer and its cross-entropy, with both gradients, against NumPy, PyTorch and JAX.

"products" is the limit: NumPy's three bare matrix products. With --seed the shapes and types are
drawn, and the worst case comes first.
"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import ml_dtypes
import numpy as np

import fastlik as fl
from bench import agreement
from bench.cases import parse_shape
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


class Layer(NamedTuple):
    hidden: np.ndarray
    weight: np.ndarray
    labels: np.ndarray


def make_layer(shape: tuple[int, ...], dtype: str) -> Layer:
    rows, features, classes = shape
    rng, kind = np.random.default_rng(0), ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    hidden = rng.standard_normal((rows, features), np.float32)
    weight = rng.standard_normal((classes, features), np.float32) / features**0.5
    return Layer(hidden.astype(kind), weight.astype(kind), rng.integers(classes, size=rows))


def with_fastlik(layer: Layer) -> Call:
    return lambda: fl.linear_cross_entropy_and_grad(*layer)[:3]


def with_numpy(layer: Layer, loss_and_grad: Callable = numpy_cross_entropy_and_grad) -> Call:
    def call() -> object:
        wide = np.promote_types(layer.hidden.dtype, np.float32)
        hidden, weight = (array.astype(wide, copy=False) for array in layer[:2])
        loss, gradient = loss_and_grad(hidden @ weight.T, layer.labels)
        return loss, gradient @ weight, gradient.T @ hidden

    return call


def with_torch(layer: Layer, drop_in: bool = False, chunk: int | None = None) -> Call:
    import torch

    import fastlik.torch

    dtype = getattr(torch, layer.hidden.dtype.name)
    leaves = [torch.from_numpy(a.view(np.uint8)).view(dtype).requires_grad_() for a in layer[:2]]
    labels = torch.from_numpy(layer.labels)
    options = None if chunk is None else torch.nn.LinearCrossEntropyOptions(batch_chunk_size=chunk)
    losses = fastlik.torch if drop_in else torch.nn.functional

    def call() -> object:
        loss = losses.linear_cross_entropy(*leaves, labels, options=options)
        return loss, *torch.autograd.grad(loss, leaves)

    return call


def with_jax(layer: Layer) -> Call:
    import jax

    jax.config.update("jax_enable_x64", True)

    def loss(hidden: jax.Array, weight: jax.Array, labels: jax.Array) -> jax.Array:
        wide = jax.numpy.promote_types(hidden.dtype, np.float32)
        logits = jax.numpy.matmul(hidden, weight.T, preferred_element_type=wide)
        picked = jax.numpy.take_along_axis(logits, labels[:, None], 1)[:, 0]
        return (jax.nn.logsumexp(logits, 1) - picked).mean()

    arrays = jax.device_put(tuple(layer))
    program = jax.jit(jax.value_and_grad(loss, (0, 1))).lower(*arrays).compile()
    return lambda: tuple(jax.tree.leaves(jax.block_until_ready(program(*arrays))))


def contestants(chunks: list[int]) -> dict[str, Callable[[Layer], Call]]:
    found: dict[str, Callable[[Layer], Call]] = {"fastlik": with_fastlik}
    if find_spec("torch"):
        found["fastlik.torch"] = partial(with_torch, drop_in=True)
        found["torch"] = with_torch
        found |= {f"torch/{chunk}": partial(with_torch, chunk=chunk) for chunk in chunks}
    if find_spec("jax"):
        found["jax"] = with_jax
    bare = partial(with_numpy, loss_and_grad=lambda logits, _: (0, logits))
    return found | {"numpy": with_numpy, "products": bare}


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    times: dict[str, float]
    scratch: float

    def speedup(self, *prefixes: str) -> float:
        """The fastest of these peers over us. In bfloat16, fastlik.torch has its own products."""
        peers = [seconds for name, seconds in self.times.items() if name.startswith(prefixes)]
        ours = self.times["fastlik"]
        if self.dtype == "bfloat16":
            ours = min(ours, self.times.get("fastlik.torch", ours))
        return min(peers, default=np.nan) / ours

    @property
    def lead(self) -> float:
        return self.speedup("torch", "jax", "numpy")


def measure(shape: tuple[int, ...], dtype: str, entrants: dict, rounds: int) -> Result:
    layer = make_layer(shape, dtype)
    calls = {name: prepare(layer) for name, prepare in entrants.items()}
    results = calls["fastlik"]()
    expected = agreement.sample(results)
    gradient_bytes = sum(gradient.nbytes for gradient in results[1:])
    del results
    for name, call in calls.items():  # this warms each up, too
        found = agreement.sample(call())
        if name != "products" and (problem := agreement.disagreement(found, expected, dtype)):
            raise SystemExit(f"{name} and fastlik disagree on {shape}: {problem}")
    scratch = max(0, peak_memory(calls["fastlik"]) - gradient_bytes)
    return Result(shape, dtype, race(calls, rounds=rounds, seconds=0.02, warm_up=False), scratch)


def draw(seed: int, count: int, most_flops: float) -> list[tuple[tuple[int, ...], str]]:
    dice, cases = random.Random(seed), []
    for _ in range(count):
        features = dice.choice((3, 16, 33, 64, 100, 256, 1_000))
        classes = dice.choice(
            (2, 5, 17, 100, 1_001, 5_000, 32_000, 262_144 // (1 + features // 64))
        )
        most_rows = max(1, most_flops / (6 * (features + 50) * (classes + 50)))
        dtype = dice.choices(("float32", "float64", "bfloat16"), (4, 1, 1))[0]
        cases.append(((round(most_rows ** dice.random() ** 0.5), features, classes), dtype))
    return cases


def targets(results: list[Result]) -> list[str]:
    large = [r for r in results if r.shape in SHAPES[:2] and r.dtype == "float32"]
    small = [r for r in results if r.shape[1] <= LOSS_DOMINATES]
    lines = []
    for target, ratios, least in (
        ("faster than JAX", [r.speedup("jax") for r in large], 1),
        ("1.8x PyTorch's best", [r.speedup("torch") for r in large], 1.8),
        ("within 1.25x of the bare products", [r.speedup("products") for r in large], 0.8),
        ("2x every peer where the loss dominates", [r.lead for r in small], 2),
    ):
        if ratios and not np.isnan(ratios).any():
            lines.append(verdict(target, f"worst {min(ratios):.2f}x", min(ratios) >= least))
    if wide := [r.scratch for r in results if r.dtype != "bfloat16"]:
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
    cases = [(shape, options.dtype) for shape in options.shapes]
    if options.seed is not None:
        cases = draw(options.seed, options.cases, options.max_gflop * 1e9)
    results = [measure(*case, entrants, options.rounds) for case in cases]
    if options.seed is not None:
        results.sort(key=lambda result: result.lead)
    lines = [
        [
            "{:,} x {:,} x {:,}, {}".format(*result.shape, result.dtype),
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
