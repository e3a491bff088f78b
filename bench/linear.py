"""A linear layer and its cross-entropy as a case, in fastlik, PyTorch, JAX and NumPy."""

from functools import partial
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401 (teaches NumPy the name "bfloat16")
import numpy as np

import fastlik as fl
from bench.agreement import agrees_with
from bench.case import FASTLIK, Call, Case
from fastlik.__main__ import numpy_cross_entropy_and_grad

Layer = tuple[list[np.ndarray], np.ndarray]  # hidden, weight and any bias; labels


class Spec(NamedTuple):
    shape: tuple[int, ...]  # rows, features, classes
    dtype: str = "float32"
    grad: bool = True
    has_bias: bool = False
    order: str = "C"  # of the weight

    def __str__(self) -> str:
        words = ["loss only"] * (not self.grad) + ["bias"] * self.has_bias
        words += ["layout=F"] * (self.order == "F")
        return " ".join(["x".join(map(str, self.shape)), self.dtype, *words])


def make_layer(spec: Spec) -> Layer:
    (rows, features, classes), rng = spec.shape, np.random.default_rng(0)
    hidden = rng.standard_normal((rows, features), np.float32)
    weight = rng.standard_normal((classes, features), np.float32) / features**0.5
    arrays = [hidden, np.asarray(weight, order=spec.order)]
    arrays += [rng.standard_normal(classes)] * spec.has_bias
    return [array.astype(spec.dtype) for array in arrays], rng.integers(classes, size=rows)


def with_fastlik(spec: Spec, layer: Layer) -> Call:
    (hidden, weight, bias, *_), labels, count = (*layer[0], None), layer[1], 3 + spec.has_bias
    if not spec.grad:
        return lambda: fl.linear_cross_entropy(hidden, weight, labels, bias=bias)
    return lambda: fl.linear_cross_entropy_and_grad(hidden, weight, labels, bias=bias)[:count]


def _widened(arrays: list[np.ndarray]) -> list[np.ndarray]:
    wide = np.promote_types(arrays[0].dtype, np.float32)
    return [array.astype(wide, copy=False) for array in arrays]


def _with_numpy(spec: Spec, layer: Layer) -> Call:
    def call() -> object:
        (hidden, weight, *bias), labels = _widened(layer[0]), layer[1]
        logits = hidden @ weight.T
        if bias:
            logits += bias[0]
        if not spec.grad:
            logits -= logits.max(1, keepdims=True)
            picked = logits[np.arange(len(logits)), labels]
            return (np.log(np.exp(logits, out=logits).sum(1)) - picked).mean()
        loss, gradient = numpy_cross_entropy_and_grad(logits, labels)
        return loss, gradient @ weight, gradient.T @ hidden, *(gradient.sum(0) for _ in bias)

    return call


def _bare_products(spec: Spec, layer: Layer) -> Call:
    hidden, weight, *_ = _widened(layer[0])

    def call() -> object:
        logits = hidden @ weight.T
        return (logits @ weight, logits.T @ hidden) if spec.grad else logits

    return call


def _with_torch(spec: Spec, layer: Layer, drop_in: bool = False, chunk: int | None = None) -> Call:
    import torch

    import fastlik.torch
    from bench.kernels.with_torch import as_tensor

    leaves = [as_tensor(array).requires_grad_(spec.grad) for array in layer[0]]
    (hidden, weight, bias, *_), labels = (*leaves, None), as_tensor(layer[1])
    options = chunk and torch.nn.LinearCrossEntropyOptions(batch_chunk_size=chunk)
    function = (fastlik.torch if drop_in else torch.nn.functional).linear_cross_entropy

    def call() -> object:
        loss = function(hidden, weight, labels, linear_bias=bias, options=options)
        return loss, *(torch.autograd.grad(loss, leaves) if spec.grad else ())

    return call


def _with_jax(spec: Spec, layer: Layer) -> Call:
    from bench.kernels.with_jax import jax, jnp  # with its settings

    def loss(arrays: list[jax.Array], labels: jax.Array) -> jax.Array:
        hidden, weight, *bias = arrays
        wide = jnp.promote_types(hidden.dtype, np.float32)
        logits = sum(bias, jnp.matmul(hidden, weight.T, preferred_element_type=wide))
        picked = jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]
        return (jax.nn.logsumexp(logits, 1) - picked).mean()

    arguments = jax.device_put(layer)
    program = jax.jit(jax.value_and_grad(loss) if spec.grad else loss).lower(*arguments).compile()
    return lambda: tuple(jax.tree.leaves(jax.block_until_ready(program(*arguments))))


CHUNKED = {f"PyTorch/{rows}": partial(_with_torch, chunk=rows) for rows in (128, 256, 1024)}
CONTESTANTS = {
    FASTLIK: with_fastlik,
    "fastlik.torch": partial(_with_torch, drop_in=True),
    "PyTorch": _with_torch,
    **CHUNKED,
    "JAX": _with_jax,
    "NumPy": _with_numpy,
    "Products": _bare_products,
}


def linear_case(spec: Spec, **fields: Any) -> Case:
    return Case(spec, make_layer, CONTESTANTS, agrees_with(with_fastlik, spec.dtype), **fields)
