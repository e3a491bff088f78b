"""`torch.nn.functional.cross_entropy` and its module."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.jit import is_scripting
from torch.overrides import has_torch_function_unary

from fastlik import _core
from fastlik.torch import _originals
from fastlik.torch._autograd import differentiable
from fastlik.torch._fused import FusedLoss, Gradients, Outputs, Values
from fastlik.torch._private import count_dispatch_modes, is_graph_retained
from fastlik.torch._tensors import (
    FLOATS,
    REDUCTIONS,
    are_plain,
    needs_gradient,
    new_scalar,
    recycled,
)


def _record_shape(logits: Tensor) -> tuple[int, ...]:
    """The shape less the class axis, which is axis 1 if there is one."""
    shape = tuple(logits.shape)
    return (shape[0], *shape[2:]) if len(shape) > 1 else ()


def pack_class_weight(weight: Tensor, logits_dtype: torch.dtype) -> Tensor:
    """Return class weights as the kernels take them: contiguous, in the computing type."""
    return weight.to(torch.promote_types(logits_dtype, torch.float32)).contiguous()


class _CrossEntropy(FusedLoss):
    def run(
        self, kernel: Callable[..., bool], wanted: Sequence[bool], upstream: Any, values: Values
    ) -> Outputs:
        logits, target, weight, reduction, dtype, ignore_index, smoothing = values
        if reduction == "none" and upstream is None:
            loss = recycled(logits.new_empty(_record_shape(logits), dtype=dtype))
        else:
            loss = new_scalar(target, dtype)
        gradient = recycled(torch.empty_like(logits)) if wanted[0] else None
        if weight is not None:
            weight = pack_class_weight(weight, logits.dtype)
        accepted = kernel(
            logits, target, weight, reduction, ignore_index, smoothing, loss, gradient, upstream
        )
        return accepted, loss, (gradient,)

    def deferred_gradients(
        self, wanted: Sequence[bool], upstream: Tensor, values: Values
    ) -> Gradients:
        """If the copy of the logits is not needed again, it becomes the gradient."""

        def overwrite(logits: Tensor, *others: Any) -> bool:
            return self.kernel(logits, *others[:-2], logits, upstream)

        is_last_use = not (is_graph_retained() or count_dispatch_modes())
        if is_last_use and self.run(overwrite, self.unwanted, upstream, values)[0]:
            return (values[0].detach(),)
        return super().deferred_gradients(wanted, upstream, values)

    def reference(self, *values: Any) -> Tensor:
        logits, target, weight, reduction, dtype, ignore_index, smoothing = values
        weight = None if weight is None else weight.to(dtype)
        return _originals.cross_entropy(
            logits.to(dtype), target, weight, None, ignore_index, None, reduction, smoothing
        )


fused = _CrossEntropy(
    "Tensor logits, Tensor target, Tensor? class_weight, str reduction, ScalarType dtype, "
    "SymInt ignore_index, float label_smoothing",
    predictions=1,
    kernel=_core.tensor_cross_entropy,
)
_loss = differentiable("cross_entropy", fused)


def covers_options(
    classes: int, weight: Tensor | None, reduction: str, ignore_index: int, label_smoothing: float
) -> bool:
    """Whether the kernels can take these options, and PyTorch would too."""
    return (
        reduction in REDUCTIONS
        and type(ignore_index) is int
        and -(2**63) <= ignore_index < 2**63
        and isinstance(label_smoothing, (float, int))
        and 0 <= label_smoothing <= 1
        and (
            weight is None
            or (
                are_plain(weight)
                and weight.shape == (classes,)
                and weight.dtype in FLOATS
                and not needs_gradient(weight)
            )
        )
    )


def autocast_loss_dtype(dtype: torch.dtype) -> torch.dtype:
    """Autocast takes a cross-entropy's 16-bit arguments to float32."""
    if dtype.itemsize == 2 and torch.is_autocast_enabled("cpu"):
        return torch.float32
    return dtype


def _loss_dtype(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
) -> torch.dtype | None:
    """Return the type of PyTorch's result, or None if the call is one to leave to PyTorch."""
    if not are_plain(input, target):
        return None
    shape, dtype = input.shape, input.dtype
    rank = len(shape)
    if dtype not in FLOATS or rank == 0 or 0 in shape:
        return None
    if not covers_options(
        shape[1 if rank > 1 else 0], weight, reduction, ignore_index, label_smoothing
    ):
        return None
    dtype = autocast_loss_dtype(dtype)
    weight_dtype = dtype if weight is None else autocast_loss_dtype(weight.dtype)
    if target.dtype is torch.int64 or (target.dtype is torch.uint8 and rank <= 2):
        records = (shape[0],) if rank == 2 else _record_shape(input)
        return dtype if target.shape == records and weight_dtype is dtype else None
    if target.dtype not in FLOATS or target.shape != shape:
        return None
    if ignore_index >= 0 or needs_gradient(target):
        return None
    target_dtype = autocast_loss_dtype(target.dtype)
    return torch.promote_types(dtype, torch.promote_types(target_dtype, weight_dtype))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return the cross-entropy of logits, classes on axis 1, against labels or probabilities.

    The arguments and the result are those of `torch.nn.functional.cross_entropy`.
    """
    if not is_scripting():
        if has_torch_function_unary(None):  # true under a TorchFunctionMode
            return _originals.call_under_modes(
                cross_entropy,
                _originals.cross_entropy,
                input,
                target,
                weight=weight,
                size_average=size_average,
                ignore_index=ignore_index,
                reduce=reduce,
                reduction=reduction,
                label_smoothing=label_smoothing,
            )
        if size_average is not None or reduce is not None:
            reduction = torch.nn.L1Loss(size_average, reduce).reduction  # with PyTorch's warning
            size_average = reduce = None
        dtype = _loss_dtype(input, target, weight, reduction, ignore_index, label_smoothing)
        if dtype is not None:
            return _loss(input, target, weight, reduction, dtype, ignore_index, label_smoothing)
    return _originals.cross_entropy(
        input, target, weight, size_average, ignore_index, reduce, reduction, label_smoothing
    )


class CrossEntropyLoss(torch.nn.CrossEntropyLoss):  # type: ignore[misc, unused-ignore]
    """`torch.nn.CrossEntropyLoss`, computed by `fastlik.torch.cross_entropy`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
