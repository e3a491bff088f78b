"""JAX, whose inputs are copied to its own memory untimed. The records are on `axis`."""

from functools import partial

import numpy as np

from bench.boosting import Array, Round
from bench.case import Call
from bench.kernels.with_jax import jax, jnp  # with its settings


def call(_spec: object, work: Round) -> Call:
    is_transposed = work.scores.ndim == 2 and not work.scores.flags.c_contiguous
    arrays = work.scores.T if is_transposed else work.scores, work.y, work.weight
    program = jax.jit(partial(_round, work, int(is_transposed)))
    run = partial(program, *jax.tree.map(jnp.array, arrays))
    if work.is_metric:
        return lambda: float(run())
    return lambda: tuple(
        np.asarray(part).T if is_transposed else np.asarray(part) for part in run()
    )


def _round(work: Round, axis: int, scores: Array, y: Array, weight: Array) -> object:
    scores, y = scores.astype(work.dtype), y.astype(work.dtype)
    weight = jnp.ones_like(y) if weight is None else weight.astype(work.dtype)
    per_record = partial(jnp.expand_dims, axis=1 - axis) if scores.ndim == 2 else jnp.asarray
    in_mean = weight
    if work.class_weight is not None:
        in_mean *= jnp.asarray(work.of_class)[y.astype(int)]

    if work.kind == "gaussian":
        mean, log_sigma = jnp.unstack(scores, axis=1 - axis)
        residual, precision = mean - (y - work.start[0]) / work.start[1], jnp.exp(-2 * log_sigma)
        losses = 0.5 * residual**2 * precision + log_sigma
        gradient = jnp.stack([residual * precision, 1 - residual**2 * precision], 1 - axis)
        hessian = jnp.stack([precision, jnp.full_like(precision, 2)], 1 - axis)
    elif work.kind == "binary":
        on_one, mass = work.binary_target(y)
        mass, p = 1 if mass is None else mass, jax.nn.sigmoid(scores)
        losses = mass * jax.nn.softplus(scores) - on_one * scores
        gradient, hessian = mass * p - on_one, mass * p * (1 - p)
    else:
        labels, per_class = y.astype(int), partial(np.expand_dims, axis=axis)
        on_label = jnp.asarray(work.on_label)[labels]
        mass, shared = on_label + work.on_every_class.sum(), per_class(work.on_every_class)
        picked = on_label * jnp.take_along_axis(scores, per_record(labels), 1 - axis).ravel()
        if work.label_smoothing:
            picked += (shared * scores).sum(1 - axis)
        losses = mass * jax.nn.logsumexp(scores, 1 - axis) - picked
        p = jax.nn.softmax(scores, 1 - axis)
        is_label = per_class(np.arange(len(work.of_class))) == per_record(labels)
        gradient = per_record(mass) * p - (is_label * per_record(on_label) + shared)
        hessian = work.hessian_factor * per_record(mass) * p * (1 - p)
    if work.is_metric:
        return (weight * losses).sum() / in_mean.sum() + work.constant
    return per_record(weight) * gradient, per_record(weight) * hessian
