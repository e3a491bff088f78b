"""Makes a `FusedLoss` a differentiable PyTorch function, in eager mode and under compilation.

A forward pass depends on its arguments alone, since a checkpoint runs it twice. And a first
derivative reads no input that PyTorch's would not, since the caller may have changed it by then.

A small eager call is mostly Python, so its path is kept to few frames.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.compiler import is_dynamo_compiling

from fastlik.torch._fused import FusedLoss, Gradients, Values, present, spread
from fastlik.torch._private import (
    allow_autograd,
    any_requires_grad,
    bare_apply,
    count_dispatch_modes,
    first_saved_tensors,
)
from fastlik.torch._tensors import are_plain, has_only_values, needs_gradient


def differentiable(name: str, fused: FusedLoss) -> Callable[..., Tensor]:
    """A function of the loss's values. Under compilation it is the operator `fastlik::{name}`."""
    predictions, tensors = fused.predictions, fused.tensors
    operator = _define_operator(name, fused)
    # An operator's dispatch alone costs more than a small call to PyTorch's loss.
    apply_early = _define_function(name, *_early_passes(fused))
    apply_deferred = _define_function(name, *_deferred_passes(fused, operator))

    def loss(*values: Any) -> Tensor:
        if is_dynamo_compiling():
            is_early = not fused.defers_when_compiled(values)
            given = values[:predictions]
            early = [is_early and each is not None and needs_gradient(each) for each in given]
            outputs: list[Tensor] = operator(*values, early, None)
            return outputs[0]
        if not (is_grad_enabled() and any_requires_grad(*values[:predictions])):
            return fused.evaluate(fused.unwanted, None, values)[0]
        for tensor in values[:tensors]:
            if tensor is not None and tensor.is_inference():
                return loss(*map(_savable, values))
        if fused.defers(values):
            return apply_deferred(*fused.preserved(values))
        return apply_early(*values)

    return loss


def _savable(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) and value.is_inference() else value


def _define_function(name: str, forward: Any, backward: Any) -> Callable[..., Tensor]:
    passes = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return bare_apply(type(name.title().replace("_", ""), (torch.autograd.Function,), passes))


def _early_passes(fused: FusedLoss) -> tuple[Any, Any]:
    predictions, tensors, no_gradients = fused.predictions, fused.tensors, fused.no_gradients

    def forward(ctx: Any, *values: Any) -> Tensor:
        given = fused.per_record(values) if values[tensors] == "none" else values
        loss, early = fused.evaluate(ctx.needs_input_grad, None, given)
        # Saved like this, the gradients are subject to checkpointing and freed with the graph.
        ctx.save_for_backward(*early, *values[:tensors])
        ctx.options, ctx.shapes = values[tensors:], None
        if given is not values or fused.keeps_factors:
            ctx.shapes = [None if each is None else each.shape for each in values[:predictions]]
        return loss

    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        try:
            saved = ctx.saved_tensors
        except RuntimeError:  # an input has been changed in place, or the graph is gone
            if is_grad_enabled():
                raise
            saved = first_saved_tensors(ctx, predictions)
        early, inputs = saved[:predictions], saved[predictions:]
        is_watched = is_dynamo_compiling() or count_dispatch_modes()
        if is_grad_enabled():
            if not is_watched:
                _check_unchanged(fused, ctx, early, inputs + ctx.options)
        elif is_watched or not has_only_values(upstream):
            early = fused.multiplied_out(early, ctx.shapes)
            return fused.scale_by_operators(early, upstream) + no_gradients
        elif ctx.options[0] == "none":
            is_finite, gradients = fused.scale_records(early, upstream, ctx.shapes)
            if is_finite is None:
                return fused.scale_by_operators(early, upstream) + no_gradients
            if is_finite or not inputs:
                return gradients + no_gradients
        elif math.isfinite(scale := upstream.item()) or not inputs:
            return fused.scale(early, scale, ctx.shapes) + no_gradients
        # For a second derivative, or for PyTorch's own pattern of NaN and infinity.
        wanted, values = ctx.needs_input_grad[:predictions], inputs + ctx.options
        return fused.differentiate_reference(wanted, upstream, values)[1] + no_gradients

    return forward, backward


def _check_unchanged(fused: FusedLoss, ctx: Any, early: Gradients, values: Values) -> None:
    """Autograd does not see a change that is made through NumPy, or inside a checkpoint."""
    with torch.no_grad():
        given = fused.per_record(values) if values[fused.tensors] == "none" else values
        again = fused.evaluate(ctx.needs_input_grad, None, given)[1]
        for before, now in zip(present(early), present(again), strict=True):
            # Loosely, since a hook may have compressed what was saved.
            if (before - now).abs().max() > 0.05 * before.abs().max():
                raise RuntimeError(
                    "create_graph=True needs the loss's inputs, but one has been modified by an "
                    "inplace operation since the forward pass: give the loss a clone of it"
                )


def _deferred_passes(fused: FusedLoss, operator: Any) -> tuple[Any, Any]:
    def forward(ctx: Any, *values: Any) -> Tensor:
        ctx.options = values[fused.tensors :]
        ctx.save_for_backward(*values[: fused.tensors])
        return fused.evaluate(fused.unwanted, None, values)[0]

    def backward(ctx: Any, upstream: Tensor) -> Gradients:
        values = (*ctx.saved_tensors, *ctx.options)
        wanted = list(ctx.needs_input_grad[: fused.predictions])
        if is_grad_enabled() or not are_plain(upstream):
            gradients = fused.differentiate_reference(wanted, upstream, values)[1]
        elif is_dynamo_compiling():
            gradients = spread(operator(*values, wanted, upstream)[1:], wanted)
        else:
            gradients = fused.deferred_gradients(wanted, upstream, values)
        return gradients + fused.no_gradients

    return forward, backward


def _define_operator(name: str, fused: FusedLoss) -> Any:
    """It takes the values, which gradients are wanted, and `upstream`. It gives the loss first."""
    tensors = fused.tensors

    def allocate(*inputs: Any) -> list[Tensor]:
        _, loss, gradients = fused.run(lambda *_: True, inputs[-2], inputs[-1], inputs[:-2])
        return [loss, *present(gradients)]

    def run(*inputs: Any) -> list[Tensor]:
        wanted, upstream, values = inputs[-2], inputs[-1], inputs[:-2]
        accepted, loss, gradients = fused.run(fused.kernel, wanted, upstream, values)
        outputs = [loss, *present(gradients)]
        if not accepted:
            with allow_autograd():
                found_loss, found = fused.evaluate(wanted, upstream, values)
            # The compiler has been promised these tensors' strides and types.
            for output, value in zip(outputs, [found_loss, *present(found)], strict=True):
                output.copy_(value.sum() if value.ndim > output.ndim else value)
        return outputs

    def save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        ctx.options = inputs[tensors:-2]
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[:tensors], *output[1:])

    def backward(ctx: Any, upstreams: list[Tensor]) -> Gradients:
        saved, upstream = ctx.saved_tensors, upstreams[0]
        values, early = (*saved[:tensors], *ctx.options), saved[tensors:]
        wanted = list(ctx.needs_input_grad[: fused.predictions])
        if is_grad_enabled():
            gradients = fused.differentiate_reference(wanted, upstream, values)[1]
        elif len(early) == sum(wanted) and not fused.defers_when_compiled(values):
            gradients = fused.scale_by_operators(spread(early, wanted), upstream)
        else:
            gradients = spread(operator(*values, wanted, upstream)[1:], wanted)
        return (*gradients, *fused.no_gradients, None, None)

    schema = f"({fused.schema}, bool[] wanted, Tensor? upstream) -> Tensor[]"
    operator = torch.library.custom_op(f"fastlik::{name}", run, mutates_args=(), schema=schema)
    operator.register_fake(allocate)
    operator.register_autograd(backward, setup_context=save)
    return operator
