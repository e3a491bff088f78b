"""`torch.nn.functional.cross_entropy` and its module."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fastlik import _core
from fastlik.torch._autograd import (
    FLOATS,
    REDUCTIONS,
    FusedLoss,
    Gradients,
    is_plain,
    is_transformed,
    needs_gradient,
)


def _record_shape(logits: Tensor) -> tuple[int, ...]:
    """The shape less the class axis, which is axis 1 if there is one."""
    shape = tuple(logits.shape)
    return (shape[0], *shape[2:]) if len(shape) > 1 else ()


def kernel_class_weight(weight: Tensor | None, logits_dtype: torch.dtype) -> Tensor | None:
    """Return class weights as the kernels take them: contiguous, in the computing type."""
    if weight is None:
        return None
    return weight.to(torch.promote_types(logits_dtype, torch.float32)).contiguous()


class CrossEntropy(NamedTuple):
    logits: Tensor
    target: Tensor
    class_weight: Tensor | None
    reduction: str
    dtype: torch.dtype
    ignore_index: int
    label_smoothing: float

    def allocate(self, wanted: Sequence[bool]) -> tuple[Tensor, Gradients]:
        shape = _record_shape(self.logits) if self.reduction == "none" else ()
        gradient = torch.empty_like(self.logits) if wanted[0] else None
        return self.logits.new_empty(shape, dtype=self.dtype), [gradient]

    def fill(self, loss: Tensor, gradients: Gradients, upstream: Tensor | None) -> bool:
        return _core.tensor_cross_entropy(
            self.logits,
            self.target,
            kernel_class_weight(self.class_weight, self.logits.dtype),
            self.reduction,
            self.ignore_index,
            self.label_smoothing,
            loss,
            gradients[0],
            upstream,
        )

    def reference(self) -> Tensor:
        return functional.cross_entropy(
            self.logits.to(self.dtype),
            self.target,
            None if self.class_weight is None else self.class_weight.to(self.dtype),
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


_fused = FusedLoss(
    "cross_entropy",
    CrossEntropy,
    "Tensor logits, Tensor target, Tensor? class_weight, str reduction, ScalarType dtype, "
    "SymInt ignore_index, float label_smoothing",
    predictions=1,
)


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
                is_plain(weight)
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
    if input is None or target is None or not (is_plain(input) and is_plain(target)):
        return None
    rank = input.ndim
    if is_transformed() or input.dtype not in FLOATS or rank == 0 or input.numel() == 0:
        return None
    classes = input.shape[1 if rank > 1 else 0]
    if not covers_options(classes, weight, reduction, ignore_index, label_smoothing):
        return None
    dtype = autocast_loss_dtype(input.dtype)
    weight_dtype = dtype if weight is None else autocast_loss_dtype(weight.dtype)
    if target.dtype is torch.int64 or (target.dtype is torch.uint8 and rank <= 2):
        return dtype if target.shape == _record_shape(input) and weight_dtype is dtype else None
    if target.dtype not in FLOATS or target.shape != input.shape:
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
    if size_average is not None or reduce is not None:
        reduction = torch.nn._reduction.legacy_get_string(size_average, reduce)
    if not torch.jit.is_scripting():
        dtype = _loss_dtype(input, target, weight, reduction, ignore_index, label_smoothing)
        if dtype is not None:
            return _fused(input, target, weight, reduction, dtype, ignore_index, label_smoothing)
    return functional.cross_entropy(
        input, target, weight, None, ignore_index, None, reduction, label_smoothing
    )


class CrossEntropyLoss(torch.nn.CrossEntropyLoss):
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
