"""jax.jit. JAX has no strided arrays, so it gets untimed C-ordered copies. Of a view with gaps
it gets the whole memory, and slices that inside the compiled program, as its users do."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from bench.case import Call
from bench.kernels import formulas
from bench.kernels.inputs import SMOOTHING, Inputs, as_arrays
from bench.kernels.likelihoods import LIKELIHOODS, Arrays
from bench.kernels.spec import Spec

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # saves a hand-over between threads


def jitted(spec: Spec, inputs: Inputs) -> Call:
    names, held = spec.parameters, list(map(_memory_and_view, as_arrays(spec, inputs).values()))
    copies = {id(memory): jnp.array(memory) for memory, _ in held}
    values, places = list(copies.values()), [list(copies).index(id(memory)) for memory, _ in held]

    def total(leaves: Arrays, arrays: Arrays) -> tuple[jax.Array, jax.Array]:
        loss = _forward(spec, arrays | leaves)
        return loss.sum(), loss

    @jax.jit
    def program(*values: jax.Array) -> tuple[jax.Array, ...]:
        views = (view(values[place]) for place, (_, view) in zip(places, held, strict=True))
        arrays = dict(zip(inputs, views, strict=True))
        if not spec.grad:
            return (_forward(spec, arrays),)
        gradients, loss = jax.grad(total, has_aux=True)({n: arrays[n] for n in names}, arrays)
        return loss, *(gradients[name] for name in names)

    def call() -> object:
        results = program(*values)
        results[-1].block_until_ready()
        return results

    return call


def _memory_and_view(array: np.ndarray) -> tuple[np.ndarray, Callable[[jax.Array], jax.Array]]:
    """Undo `inputs.allocator` or `inputs.column_allocator`, for a view with gaps."""
    memory = array.base
    if memory is None or memory.size == array.size:
        return array, lambda whole: whole
    if memory.ndim > array.ndim:
        column = (array.ctypes.data - memory.ctypes.data) // array.itemsize
        return memory, lambda whole: whole[..., column]
    if array.strides[-1] > array.itemsize:
        return memory, lambda whole: whole[..., ::2]
    return memory, lambda whole: whole[:, :-1]


def _forward(spec: Spec, arrays: Arrays) -> jax.Array:
    arrays = {
        name: array.astype("float32") if array.itemsize == 2 else array
        for name, array in arrays.items()
    }
    if spec.elementwise:
        losses = LIKELIHOODS[spec.family].losses(jnp, jax.scipy.special, arrays)
        return formulas.reduce(jnp, spec, arrays, losses)
    if spec.family == "cross_entropy":
        return formulas.reduce(jnp, spec, arrays, _record_losses(spec, arrays))
    result = getattr(jax.nn, spec.function)(arrays["x"], axis=spec.axis)
    return result if spec.function == "logsumexp" else result.astype(spec.dtype)


def _record_losses(spec: Spec, arrays: Arrays) -> jax.Array:
    logits, axis = arrays["logits"], spec.axis
    log_p = jax.nn.log_softmax(logits, axis)
    if spec.target == "soft":
        if spec.logits == "masked":
            log_p = jnp.where(arrays["target"] > 0, log_p, 0)
        return -(formulas.class_coefficients(spec, arrays) * log_p).sum(axis)

    labels = formulas.safe_labels(jnp, spec, arrays["target"])
    picked = jnp.take_along_axis(logits, jnp.expand_dims(labels, axis), axis).squeeze(axis)
    losses = jax.nn.logsumexp(logits, axis) - picked
    if spec.class_weight:
        losses *= arrays["class_weight"][labels]
        log_p *= formulas.along_classes(arrays["class_weight"], spec)
    return (1 - SMOOTHING) * losses - SMOOTHING * log_p.mean(axis) if spec.smoothing else losses
