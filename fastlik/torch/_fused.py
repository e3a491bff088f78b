"""A fused kernel on tensors: running it, and falling back on PyTorch's operators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from fastlik import _core
from fastlik.torch._private import any_requires_grad, count_dispatch_modes, is_graph_retained
from fastlik.torch._tensors import recycled, snapshot

Values = Sequence[Any]
Gradients = tuple[Tensor | None, ...]
Shapes = Any  # the predictions', where their early gradients may have others
Outputs = tuple[bool, Tensor, Gradients]


class FusedLoss(ABC):
    """A loss whose values are its predictions, its other tensors, a reduction, and other options.

    `schema` lists the values for PyTorch. A kernel gives its gradients for little more than the
    cost of its loss, so the forward pass usually computes them early, for an upstream gradient of
    1, and the backward pass scales them. If not, they are deferred to the backward pass.
    """

    keeps_factors = False  # whether an early gradient may have to be `multiplied_out`

    def __init__(self, schema: str, predictions: int, kernel: Callable[..., bool]) -> None:
        self.schema, self.kernel = schema, kernel
        self.predictions, self.tensors = predictions, schema.count("Tensor")
        self.unwanted = (False,) * predictions
        self.no_gradients = (None,) * (schema.count(",") + 1 - predictions)

    @abstractmethod
    def run(
        self, kernel: Callable[..., bool], wanted: Sequence[bool], upstream: Any, values: Values
    ) -> Outputs:
        """Allocate the loss and the gradients that are wanted, and pass them to `kernel`.

        Returns whether it accepted the values that it found, and those outputs. Under the reduction
        "none", only the backward pass has an `upstream`, and it needs no room for the losses.
        """

    @abstractmethod
    def reference(self, *values: Any) -> Tensor:
        """The same loss, from PyTorch's operators."""

    def defers(self, values: Values) -> bool:
        """A 16-bit gradient cannot be scaled: it would round twice, and float16 has underflowed."""
        size: int = values[0].itemsize
        for prediction in values[1 : self.predictions]:
            size = min(size, prediction.itemsize)
        return size == 2

    def defers_when_compiled(self, values: Values) -> bool:
        """A graph cannot skip the scaling, and that pass costs as much as most kernels."""
        return True

    def preserved(self, values: Values) -> Values:
        """The values for a deferred gradient. As with PyTorch's losses, the caller's may change."""
        return [snapshot(value) if isinstance(value, Tensor) else value for value in values]

    def per_record(self, values: Values) -> Values:
        """The values, with any prediction that records share expanded to one for each."""
        return values

    def evaluate(
        self, wanted: Sequence[bool], upstream: Tensor | None, values: Values
    ) -> tuple[Tensor, Gradients]:
        if not count_dispatch_modes():
            accepted, loss, gradients = self.run(self.kernel, wanted, upstream, values)
            if not accepted and any(map(_is_misaligned, values)):
                aligned = [value.clone() if _is_misaligned(value) else value for value in values]
                accepted, loss, gradients = self.run(self.kernel, wanted, upstream, aligned)
            if accepted:
                return loss, gradients
        if not any(wanted):
            return self.reference(*values), (None,) * self.predictions
        return self.differentiate_reference(wanted[: self.predictions], upstream, values)

    def deferred_gradients(
        self, wanted: Sequence[bool], upstream: Tensor, values: Values
    ) -> Gradients:
        """Given the values from `preserved`."""
        return self.evaluate(wanted, upstream, values)[1]

    def differentiate_reference(
        self, wanted: Sequence[bool], upstream: Tensor | None, values: Values
    ) -> tuple[Tensor, Gradients]:
        create_graph = torch.is_grad_enabled() and any_requires_grad(*values)
        # Aliases make each derivative partial, even if one prediction was computed from another.
        aliases = {
            i: values[i].view_as(values[i]) if create_graph else values[i].detach().requires_grad_()
            for i, is_wanted in enumerate(wanted)
            if is_wanted
        }
        # A graph that ends with this call is hidden from any checkpoint around it.
        hooks = nullcontext() if create_graph else saved_tensors_hooks(Tensor.detach, lambda t: t)
        with torch.enable_grad(), hooks:
            loss = self.reference(*(aliases.get(i, value) for i, value in enumerate(values)))
        upstream = torch.ones_like(loss) if upstream is None else upstream
        found = torch.autograd.grad(loss, [*aliases.values()], upstream, create_graph=create_graph)
        return loss.detach(), spread(found, wanted)

    # ---- From early gradients to those for an upstream gradient ----

    def scale(self, early: Gradients, upstream: float, shapes: Shapes) -> Gradients:
        if is_graph_retained():
            return tuple(None if each is None else each * upstream for each in early)
        if upstream != 1:
            for each in present(early):
                each.mul_(upstream)
        return early

    def scale_records(
        self, early: Gradients, upstream: Tensor, shapes: Shapes
    ) -> tuple[bool | None, Gradients]:
        """Also returns whether `upstream` is finite, or None if the kernel could not read it."""
        results = early
        if shapes or is_graph_retained():
            shapes = shapes or [None if each is None else each.shape for each in early]
            results = tuple(map(_room_for_scaled, early, shapes))
        return _core.tensor_chain_rule(upstream, early, results), results

    def multiplied_out(self, early: Gradients, shapes: Shapes) -> Gradients:
        """Early gradients as plain ones, if any is kept in a smaller form."""
        return early

    def scale_by_operators(self, early: Gradients, upstream: Tensor) -> Gradients:
        """Autograd sums each back to its prediction's shape."""
        return tuple(
            None if each is None else each * _with_class_axis(upstream, each) for each in early
        )


def _room_for_scaled(gradient: Tensor | None, shape: torch.Size) -> Tensor | None:
    if gradient is not None and gradient.shape != shape:
        return recycled(gradient.new_empty(shape))
    if gradient is not None and is_graph_retained():
        return recycled(torch.empty_like(gradient))
    return gradient


def _with_class_axis(upstream: Tensor, gradient: Tensor) -> Tensor:
    return upstream.unsqueeze(1) if 0 < upstream.ndim < gradient.ndim else upstream


def _is_misaligned(value: object) -> bool:
    """As a tensor mapped from a checkpoint file may be."""
    return isinstance(value, Tensor) and value.data_ptr() % value.itemsize != 0


def present(gradients: Gradients) -> list[Tensor]:
    return [gradient for gradient in gradients if gradient is not None]


def spread(found: Sequence[Tensor], wanted: Sequence[bool]) -> Gradients:
    remaining = iter(found)
    return tuple(next(remaining) if is_wanted else None for is_wanted in wanted)
