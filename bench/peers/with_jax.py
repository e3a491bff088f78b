"""jax.jit. JAX has no strided arrays, so it gets untimed C-ordered copies. Of a view with gaps
it gets the whole memory, and slices that inside the compiled program, as its users do."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from bench.cases import Case
from bench.inputs import SMOOTHING, Inputs, computing_dtype, differentiated
from bench.peers import formulas
from bench.peers.formulas import Arrays
from bench.timing import Call

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # saves a hand-over between threads


def jitted(case: Case, inputs: Inputs) -> Call:
    dtype, names = computing_dtype(case), differentiated(case)
    held = [
        _memory_and_view(np.array(value, dtype) if isinstance(value, float) else value)
        for value in inputs.values()
    ]
    copies = {id(memory): jnp.array(memory) for memory, _ in held}
    values, places = list(copies.values()), [list(copies).index(id(memory)) for memory, _ in held]

    def total(leaves: Arrays, arrays: Arrays) -> tuple[jax.Array, jax.Array]:
        loss = _forward(case, arrays | leaves)
        return loss.sum(), loss

    @jax.jit
    def program(*values: jax.Array) -> tuple[jax.Array, ...]:
        views = (view(values[place]) for place, (_, view) in zip(places, held, strict=True))
        arrays = dict(zip(inputs, views, strict=True))
        if not case.grad:
            return (_forward(case, arrays),)
        gradients, loss = jax.grad(total, has_aux=True)({n: arrays[n] for n in names}, arrays)
        return loss, *(gradients[name] for name in names)

    def call() -> object:
        results = program(*values)
        results[-1].block_until_ready()
        return results

    call()
    return call


def _memory_and_view(array: np.ndarray) -> tuple[np.ndarray, Callable[[jax.Array], jax.Array]]:
    """Undo `inputs.allocator` or `inputs.empty_columns`, for a view with gaps."""
    memory = array.base
    if memory is None or memory.size == array.size:
        return array, lambda whole: whole
    if memory.ndim > array.ndim:
        column = int(array.ctypes.data != memory.ctypes.data)
        return memory, lambda whole: whole[..., column]
    if array.strides[-1] > array.itemsize:
        return memory, lambda whole: whole[..., ::2]
    return memory, lambda whole: whole[:, :-1]


def _forward(case: Case, arrays: Arrays) -> jax.Array:
    arrays = {
        name: array.astype("float32") if array.itemsize == 2 else array
        for name, array in arrays.items()
    }
    if case.family == "gaussian_nll":
        return formulas.gaussian_nll(jnp, case, arrays)
    if case.family == "cross_entropy":
        return formulas.reduce(jnp, case, arrays, _record_losses(case, arrays))
    result = getattr(jax.nn, case.function)(arrays["x"], axis=case.axis)
    return result if case.function == "logsumexp" else result.astype(case.dtype)


def _record_losses(case: Case, arrays: Arrays) -> jax.Array:
    logits, axis = arrays["logits"], case.axis
    log_p = jax.nn.log_softmax(logits, axis)
    if case.target == "soft":
        if case.logits == "masked":
            log_p = jnp.where(arrays["target"] > 0, log_p, 0)
        return -(formulas.class_coefficients(case, arrays) * log_p).sum(axis)

    labels = formulas.safe_labels(jnp, case, arrays["target"])
    picked = jnp.take_along_axis(logits, jnp.expand_dims(labels, axis), axis).squeeze(axis)
    losses = jax.nn.logsumexp(logits, axis) - picked
    if case.class_weight:
        losses *= arrays["class_weight"][labels]
        log_p *= formulas.along_classes(arrays["class_weight"], case)
    return (1 - SMOOTHING) * losses - SMOOTHING * log_p.mean(axis) if case.smoothing else losses
