"""Makes a fused kernel a differentiable PyTorch function, in eager mode and under compilation.

A kernel gives its gradients for little more than the cost of its loss. So the forward pass computes
them early, for an upstream gradient of 1, and the backward pass scales them or just hands them
over. A 16-bit gradient cannot be scaled: it would round twice, and float16 has already underflowed.
It is computed for the upstream gradient that came last time, which loss scaling and gradient
accumulation keep steady, and computed again if that guess was wrong. The bits are the same.

A small eager call is mostly Python, so its path is kept to few frames.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _any_requires_grad, _has_storage
from torch.compiler import is_dynamo_compiling

from fastlik.torch._tensors import are_plain, float64_scalar, needs_gradient

Gradients = tuple[Tensor | None, ...]
Outputs = tuple[bool, Tensor, Gradients]

_is_graph_retained = torch._C._autograd._get_current_graph_task_keep_graph


class FusedLoss:
    """A loss whose values are its predictions, its other tensors, a reduction, and other options.

    `run(kernel, wanted, upstream, *values)` allocates the loss, and the gradients of the
    predictions that are wanted, and passes them to `kernel`. It returns whether the kernel accepted
    the values that it found, and those outputs. Under the reduction "none", only the backward pass
    has an `upstream`, and `run` need not make room for the losses again. `reference(*values)` is
    the same loss from PyTorch's operators. `schema` lists the values for PyTorch.

    If `is_costly`, running again costs far more than scaling, and the gradients have types that
    can be scaled.
    """

    def __init__(
        self,
        name: str,
        schema: str,
        *,
        predictions: int,
        run: Callable[..., Outputs],
        kernel: Callable[..., bool],
        reference: Callable[..., Tensor],
        is_costly: bool = False,
    ) -> None:
        self.run, self.kernel, self.reference, self.is_costly = run, kernel, reference, is_costly
        self.predictions, self.tensors = predictions, schema.count("Tensor")
        self.last_upstream = 1.0  # of a 16-bit loss
        self.unwanted = (False,) * predictions
        self.no_gradients = (None,) * (schema.count(",") + 1 - predictions)

        # An operator's dispatch alone costs more than a small call to PyTorch's loss, so eager mode
        # has a Function. Its Python `apply` only serves the transforms that `are_plain` turns away.
        passes = {
            "forward": staticmethod(self._forward),
            # Compiled autograd traces functions, but not bound methods.
            "backward": staticmethod(lambda ctx, upstream: self._backward(ctx, upstream)),
        }
        function = type(name.title().replace("_", ""), (torch.autograd.Function,), passes)
        self.apply = super(torch.autograd.Function, function).apply  # type: ignore[arg-type, misc, unused-ignore]

        self.operator = torch.library.custom_op(
            f"fastlik::{name}",
            self._run_operator,
            mutates_args=(),
            schema=f"({schema}, bool[] wanted, Tensor? upstream) -> Tensor[]",
        )
        self.operator.register_fake(self._allocate_outputs)
        self.operator.register_autograd(self._operator_backward, setup_context=self._save)

    def loss(self, *values: Any) -> Tensor:
        result: Tensor
        if is_dynamo_compiling():
            # A graph cannot skip the scaling, and that pass costs as much as most kernels.
            is_early = self.is_costly and values[self.tensors] != "none"
            predictions = values[: self.predictions]
            early = [is_early and each is not None and needs_gradient(each) for each in predictions]
            result = self.operator(*values, early, None)[0]
        elif is_grad_enabled() and _any_requires_grad(*values[: self.predictions]):
            result = self.apply(*values)
        else:
            result = self._evaluate(self.unwanted, None, values)[0]
        return result

    def _evaluate(
        self, wanted: Sequence[bool], upstream: Tensor | None, values: Sequence[Any]
    ) -> tuple[Tensor, Gradients]:
        accepted, loss, gradients = self.run(self.kernel, wanted, upstream, *values)
        if not accepted and any(map(_is_misaligned, values)):
            aligned = [value.clone() if _is_misaligned(value) else value for value in values]
            accepted, loss, gradients = self.run(self.kernel, wanted, upstream, *aligned)
        if not accepted:
            self._fill_from_reference(loss, gradients, upstream, values)
        return loss, gradients

    # ---- PyTorch's own result, for what the kernel cannot do ----

    def _fill_from_reference(
        self, loss: Tensor, gradients: Gradients, upstream: Tensor | None, values: Sequence[Any]
    ) -> None:
        if upstream is None or values[self.tensors] != "none":
            loss.copy_(self.reference(*values))
        wanted = [gradient is not None for gradient in gradients]
        if any(wanted):
            upstream = torch.ones_like(loss) if upstream is None else upstream
            # Inside an operator autograd is switched off, at a level below `enable_grad`.
            autograd = torch._C.DispatchKey.AutogradFunctionality
            with torch._C._SetExcludeDispatchKeyGuard(autograd, False):
                found = self._reference_gradients(wanted, upstream, values)
            for gradient, value in zip(_present(gradients), _present(found), strict=True):
                gradient.copy_(value)

    def _reference_gradients(
        self, wanted: Sequence[bool], upstream: Tensor, values: Sequence[Any]
    ) -> Gradients:
        create_graph = is_grad_enabled() and _any_requires_grad(*values)
        # Aliases make each derivative partial, even if one prediction was computed from another.
        aliases = {
            i: values[i].view_as(values[i]) if create_graph else values[i].detach().requires_grad_()
            for i, is_wanted in enumerate(wanted)
            if is_wanted
        }
        with torch.enable_grad():
            loss = self.reference(*(aliases.get(i, value) for i, value in enumerate(values)))
        found = torch.autograd.grad(loss, [*aliases.values()], upstream, create_graph=create_graph)
        return _spread(found, wanted)

    # ---- Eager mode ----

    def _forward(self, ctx: Any, *values: Any) -> Tensor:
        tensors = self.tensors
        ctx.options = values[tensors:]
        if values[tensors] == "none":
            ctx.save_for_backward(*values[:tensors])
            return self._evaluate(self.unwanted, None, values)[0]
        ctx.guess = guess = self.last_upstream if values[0].itemsize == 2 else 1
        upstream = None if guess == 1 else float64_scalar(guess)
        loss, early = self._evaluate(ctx.needs_input_grad, upstream, values)
        # Saved like this, the gradients are subject to checkpointing and freed with the graph.
        ctx.save_for_backward(*values[:tensors], *early)
        return loss

    def _backward(self, ctx: Any, upstream: Tensor) -> Gradients:
        saved = ctx.saved_tensors
        if is_dynamo_compiling():
            return self._traced_gradients(ctx, saved, upstream)
        early: Gradients = saved[self.tensors :]
        # A batch of upstream gradients has no storage.
        is_covered = not is_grad_enabled() and _has_storage(upstream) and type(upstream) is Tensor
        if is_covered and early:
            scale = upstream.item()
            if scale == ctx.guess and not _is_graph_retained():
                return early + self.no_gradients
            is_narrow = any(each.itemsize == 2 for each in (saved[0], *_present(early)))
            if math.isfinite(scale) and is_narrow and not self.is_costly:
                self.last_upstream = scale
            elif math.isfinite(scale):
                multiply = Tensor.mul if _is_graph_retained() else Tensor.mul_
                early = tuple(None if each is None else multiply(each, scale) for each in early)
                return early + self.no_gradients
        values = saved[: self.tensors] + ctx.options
        wanted = ctx.needs_input_grad[: self.predictions]
        if is_covered and are_plain(upstream):
            return self._evaluate(wanted, upstream, values)[1] + self.no_gradients
        return self._reference_gradients(wanted, upstream, values) + self.no_gradients

    # ---- Under compilation: an operator that returns the loss and the gradients wanted ----

    def _allocate_outputs(self, *inputs: Any) -> list[Tensor]:
        _, loss, gradients = self.run(lambda *_: True, *inputs[-2:], *inputs[:-2])
        return [loss, *_present(gradients)]

    def _run_operator(self, *inputs: Any) -> list[Tensor]:
        loss, gradients = self._evaluate(inputs[-2], inputs[-1], inputs[:-2])
        return [loss, *_present(gradients)]

    def _save(self, ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        ctx.options = inputs[self.tensors : -2]
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[: self.tensors], *output[1:])

    def _operator_backward(self, ctx: Any, upstreams: list[Tensor]) -> Gradients:
        return (*self._traced_gradients(ctx, ctx.saved_tensors, upstreams[0]), None, None)

    def _traced_gradients(self, ctx: Any, saved: Gradients, upstream: Tensor) -> Gradients:
        values, early = (*saved[: self.tensors], *ctx.options), _present(saved[self.tensors :])
        wanted = list(ctx.needs_input_grad[: self.predictions])
        if is_grad_enabled():
            gradients = self._reference_gradients(wanted, upstream, values)
        elif self.is_costly and len(early) == sum(wanted):
            gradients = _spread([gradient * upstream for gradient in early], wanted)
        else:
            gradients = _spread(self.operator(*values, wanted, upstream)[1:], wanted)
        return gradients + self.no_gradients


def _is_misaligned(value: object) -> bool:
    """As a tensor mapped from a checkpoint file may be."""
    return isinstance(value, Tensor) and value.data_ptr() % value.itemsize != 0


def _present(gradients: Gradients) -> list[Tensor]:
    return [gradient for gradient in gradients if gradient is not None]


def _spread(present: Sequence[Tensor], wanted: Sequence[bool]) -> Gradients:
    remaining = iter(present)
    return tuple(next(remaining) if is_wanted else None for is_wanted in wanted)
