"""Makes a fused kernel a differentiable PyTorch function, in eager mode and under compilation.

A kernel gives its gradients for little more than the cost of its loss. So the forward pass computes
them early, for an upstream gradient of 1, and the backward pass scales them or just hands them
over. Where that would be wrong or would round twice, the backward pass runs the kernel again.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
REDUCTIONS = ("mean", "sum", "none")

Gradients = Sequence[Tensor | None]


class Arguments(Protocol):
    """A named tuple: the predictions, which have gradients, then other tensors, then options."""

    @property
    def reduction(self) -> str: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __len__(self) -> int: ...

    def allocate(self, wanted: Sequence[bool]) -> tuple[Tensor, Gradients]:
        """Return an empty loss, and an empty gradient for each prediction that is wanted."""

    def fill(self, loss: Tensor, gradients: Gradients, upstream: Tensor | None) -> bool:
        """Run the kernel. False if it declined the values that it found."""

    def reference(self) -> Tensor:
        """Return the same loss from PyTorch's own operators."""


def is_plain(tensor: object) -> bool:
    """Whether `tensor` is absent, or is no more than the CPU memory that it points to."""
    return tensor is None or (
        (type(tensor) is Tensor or type(tensor) is torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not tensor.is_nested
        and (torch.compiler.is_compiling() or not tensor.is_neg())
    )


def is_transformed() -> bool:
    """Whether something must see each operator: vmap, forward-mode AD, a tracer or a mode."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or (
            not torch.compiler.is_compiling()
            and (torch._C._is_tracing() or torch._C._len_torch_dispatch_stack() > 0)
        )
    )


def needs_gradient(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.requires_grad and torch.is_grad_enabled()


def _reference_gradients(
    arguments: Any, wanted: Sequence[bool], upstream: Tensor | None, create_graph: bool
) -> Gradients:
    with torch.enable_grad():
        # Aliases make each derivative partial, even if one prediction was computed from another.
        aliases = {
            name: tensor.view_as(tensor) if create_graph else tensor.detach().requires_grad_()
            for name, tensor, want in zip(arguments._fields, arguments, wanted, strict=False)
            if want
        }
        loss = arguments._replace(**aliases).reference()
        if upstream is None:
            upstream = torch.ones_like(loss)
        found = torch.autograd.grad(
            loss, list(aliases.values()), upstream, create_graph=create_graph
        )
    return _spread(found, wanted)


def _spread(gradients: Sequence[Tensor], wanted: Sequence[bool]) -> Gradients:
    remaining = iter(gradients)
    return [next(remaining) if want else None for want in wanted]


@dataclass
class FusedLoss:
    """`arguments` is an `Arguments` class, and `schema` lists its fields for PyTorch."""

    name: str
    arguments: Callable[..., Arguments]
    schema: str
    predictions: int
    # A second run costs far more than scaling, so `allocate` gives gradients that can be scaled.
    is_costly: bool = False

    def __post_init__(self) -> None:
        self.tensors = self.schema.count("Tensor")
        self.unwanted = [False] * self.predictions
        self.operator = torch.library.custom_op(
            f"fastlik::{self.name}",
            self._run_operator,
            mutates_args=(),
            schema=f"({self.schema}, bool[] wanted, Tensor? upstream) -> Tensor[]",
        )
        self.operator.register_fake(self._allocate_outputs)
        self.operator.register_autograd(self._operator_backward, setup_context=self._save)

    def __call__(self, *values: Any) -> Tensor:
        wanted = [needs_gradient(tensor) for tensor in values[: self.predictions]]
        loss: Tensor
        if torch.compiler.is_compiling():
            # A graph cannot skip the scaling, and that pass costs as much as most kernels.
            early = self.is_costly and values[self.tensors] != "none"
            loss = self.operator(*values, wanted if early else self.unwanted, None)[0]
        elif True in wanted:
            loss = _Eager.apply(*values[: self.tensors], (self, values[self.tensors :], wanted))
        else:
            loss = self.evaluate(self.arguments(*values), wanted, None)[0]
        return loss

    def evaluate(
        self, arguments: Arguments, wanted: Sequence[bool], upstream: Tensor | None
    ) -> tuple[Tensor, Gradients]:
        loss, gradients = arguments.allocate(wanted)
        if not arguments.fill(loss, gradients, upstream):
            loss.copy_(arguments.reference())
            if True in wanted:
                # Inside an operator autograd is switched off, at a level below `enable_grad`.
                autograd = torch._C.DispatchKey.AutogradFunctionality
                with torch._C._SetExcludeDispatchKeyGuard(autograd, False):
                    found = _reference_gradients(arguments, wanted, upstream, create_graph=False)
                for gradient, value in zip(gradients, found, strict=True):
                    if gradient is not None and value is not None:
                        gradient.copy_(value)
        return loss, gradients

    def _allocate_outputs(self, *values: Any) -> list[Tensor]:
        loss, gradients = self.arguments(*values[:-2]).allocate(values[-2])
        return [output for output in (loss, *gradients) if output is not None]

    def _run_operator(self, *values: Any) -> list[Tensor]:
        loss, gradients = self.evaluate(self.arguments(*values[:-2]), *values[-2:])
        return [output for output in (loss, *gradients) if output is not None]

    def _save(self, ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        ctx.options, ctx.early = inputs[self.tensors : -2], inputs[-2]
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[: self.tensors], *output[1:])

    def _operator_backward(self, ctx: Any, upstreams: list[Tensor]) -> tuple[Tensor | None, ...]:
        saved, upstream = ctx.saved_tensors, upstreams[0]
        values = (*saved[: self.tensors], *ctx.options)
        wanted = list(ctx.needs_input_grad[: self.predictions])
        if torch.is_grad_enabled():
            gradients = _reference_gradients(self.arguments(*values), wanted, upstream, True)
        elif wanted == list(ctx.early):
            gradients = _spread([early * upstream for early in saved[self.tensors :]], wanted)
        else:
            gradients = _spread(self.operator(*values, wanted, upstream)[1:], wanted)
        return (*gradients, *[None] * (len(ctx.needs_input_grad) - self.predictions))


class _Eager(torch.autograd.Function):
    """A registered operator's dispatch alone costs more than a small call to PyTorch's loss."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        tensors = inputs[:-1]
        fused, options, wanted = ctx.call = inputs[-1]
        arguments = fused.arguments(*tensors, *options)
        # float16 models scale their loss, since an unscaled gradient would underflow.
        is_early = arguments.reduction != "none" and (
            fused.is_costly or tensors[0].dtype is not torch.float16
        )
        loss: Tensor
        loss, gradients = fused.evaluate(arguments, wanted if is_early else fused.unwanted, None)
        # Saved like this, the gradients are subject to checkpointing and freed with the graph.
        ctx.save_for_backward(*tensors, *(gradients if is_early else ()))
        return loss

    @staticmethod
    def backward(ctx: Any, *upstreams: Tensor) -> tuple[Tensor | None, ...]:
        fused, options, wanted = ctx.call
        saved, (upstream,) = ctx.saved_tensors, upstreams
        tensors, early = saved[: fused.tensors], saved[fused.tensors :]
        create_graph = torch.is_grad_enabled()
        if create_graph or not (is_plain(upstream) and torch._C._has_storage(upstream)):
            arguments = fused.arguments(*tensors, *options)
            gradients = _reference_gradients(arguments, wanted, upstream, create_graph)
        elif not early or (gradients := _scaled(early, upstream.item(), fused.is_costly)) is None:
            gradients = fused.evaluate(fused.arguments(*tensors, *options), wanted, upstream)[1]
        return (*gradients, *[None] * (fused.tensors - fused.predictions + 1))


def _scaled(early: Gradients, scale: float, is_costly: bool) -> Gradients | None:
    """Return the early gradients times `scale`, or None if they are better computed afresh."""
    is_retained = torch._C._autograd._get_current_graph_task_keep_graph()
    if scale == 1 and not is_retained:
        return early
    is_narrow = any(gradient is not None and gradient.itemsize == 2 for gradient in early)
    if not math.isfinite(scale) or (is_narrow and not is_costly):
        return None
    multiply = Tensor.mul if is_retained else Tensor.mul_
    return [None if gradient is None else multiply(gradient, scale) for gradient in early]
