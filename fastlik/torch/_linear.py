"""`torch.nn.functional.linear_cross_entropy` and its module."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fastlik import _core
from fastlik.torch import _bfloat16
from fastlik.torch._autograd import FusedLoss, Outputs
from fastlik.torch._cross_entropy import (
    autocast_loss_dtype,
    covers_options,
    cross_entropy,
    pack_class_weight,
    reference,
)
from fastlik.torch._tensors import FLOATS, are_plain


def _kernel(hidden: Tensor, weight: Tensor, *others: Any) -> bool:
    if hidden.dtype is torch.bfloat16 and _bfloat16.is_faster(len(hidden), *weight.shape):
        return _bfloat16.linear_cross_entropy(hidden, weight, *others)
    return _core.tensor_linear_cross_entropy(hidden, weight, *others)


def _run(
    kernel: Callable[..., bool],
    wanted: Sequence[bool],
    upstream: Tensor | None,
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    class_weight: Tensor | None,
    reduction: str,
    dtype: torch.dtype,
    ignore_index: int,
    label_smoothing: float,
) -> Outputs:
    """`hidden` is a matrix, and the layer has one type."""
    # float16 would underflow before the loss is scaled. Autograd narrows the gradients after that.
    kept = torch.float32 if hidden.dtype is torch.float16 else hidden.dtype
    loss = hidden.new_empty(target.shape if reduction == "none" else (), dtype=dtype)
    gradients = (
        torch.empty_like(hidden, dtype=kept) if wanted[0] else None,
        weight.new_empty(weight.shape, dtype=kept) if wanted[1] else None,
        weight.new_empty(weight.shape[0], dtype=kept) if wanted[2] else None,
    )
    if class_weight is not None:
        class_weight = pack_class_weight(class_weight, hidden.dtype)
    options = class_weight, reduction, ignore_index, label_smoothing
    accepted = kernel(hidden, weight, bias, target, *options, loss, *gradients, upstream)
    if not accepted:
        # PyTorch would raise this too, but only after making all the logits, which may not fit.
        labels = target.long()
        outside = labels[(labels != ignore_index) & ((labels < 0) | (labels >= len(weight)))]
        if len(outside):
            raise IndexError(f"target {int(outside[0])} is outside 0..{len(weight) - 1}")
    return accepted, loss, gradients


def _reference(hidden: Tensor, weight: Tensor, bias: Tensor | None, *others: Any) -> Tensor:
    return reference(functional.linear(hidden, weight, bias), *others)


_fused = FusedLoss(
    "linear_cross_entropy",
    "Tensor hidden, Tensor weight, Tensor? bias, Tensor target, Tensor? class_weight, "
    "str reduction, ScalarType dtype, SymInt ignore_index, float label_smoothing",
    predictions=3,
    run=_run,
    kernel=_kernel,
    reference=_reference,
    is_costly=True,
)


def _is_linear_layer(input: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    """Whether PyTorch accepts these shapes, and none is empty."""
    return (
        input.ndim in (1, 2)
        and (weight.ndim == 2 or weight.ndim > input.ndim == 2)
        and input.shape[-1] == weight.shape[-1]
        and (bias is None or bias.shape == weight.shape[:-1])
        and input.numel() > 0
        and weight.numel() > 0
    )


def _product_dtype(input: Tensor, weight: Tensor, bias: Tensor | None) -> torch.dtype | None:
    """Return the type in which `linear` would multiply, or None if it would refuse."""
    dtypes = [input.dtype, weight.dtype, input.dtype if bias is None else bias.dtype]
    if torch.is_autocast_enabled("cpu"):
        narrow = torch.get_autocast_dtype("cpu")
        dtypes = [narrow if each in FLOATS and each.itemsize < 8 else each for each in dtypes]
    return dtypes[0] if dtypes[0] is dtypes[1] is dtypes[2] and dtypes[0] in FLOATS else None


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: torch.nn.LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """Return the cross-entropy of a linear layer's output, without holding all of that output.

    The arguments and the result are those of `torch.nn.functional.linear_cross_entropy`, so
    `weight` holds class weights. `options` matters only for a call that is left to PyTorch.
    """
    ignored = -100 if ignore_index is None else ignore_index
    bias = linear_bias
    if (
        are_plain(input, linear_weight, target)
        and (bias is None or are_plain(bias))
        and _is_linear_layer(input, linear_weight, bias)
        and covers_options(linear_weight.shape[0], weight, reduction, ignored, label_smoothing)
        and (narrow := _product_dtype(input, linear_weight, bias)) is not None
    ):
        dtype = autocast_loss_dtype(narrow)
        if linear_weight.ndim > 2 or target.shape != input.shape[:-1]:
            # Several losses per record, or a target as large as the logits: make the logits.
            shape = (*input.shape[:-1], *linear_weight.shape[:-1])
            if ignore_index is None or target.shape != shape:
                bias = None if bias is None else bias.flatten()
                logits = functional.linear(input, linear_weight.flatten(0, -2), bias).view(shape)
                return cross_entropy(
                    logits, target, weight, None, ignored, None, reduction, label_smoothing
                )
        elif target.dtype in (torch.int64, torch.uint8) and (
            weight is None or autocast_loss_dtype(weight.dtype) is dtype
        ):
            layer = [
                each if each is None or each.dtype is narrow else each.to(narrow)
                for each in (input if input.ndim == 2 else input[None], linear_weight, bias)
            ]
            labels = target if input.ndim == 2 else target[None]
            loss = _fused.loss(*layer, labels, weight, reduction, dtype, ignored, label_smoothing)
            return loss if input.ndim == 2 else loss.reshape(())
    return functional.linear_cross_entropy(
        input,
        linear_weight,
        target,
        linear_bias=linear_bias,
        weight=weight,
        reduction=reduction,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        options=options,
    )


class LinearCrossEntropyLoss(torch.nn.LinearCrossEntropyLoss):  # type: ignore[misc, unused-ignore]
    """`torch.nn.LinearCrossEntropyLoss`, computed by `fastlik.torch.linear_cross_entropy`."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        outputs, bias = (self.num_classes, *self.out_features), self.linear.bias
        return linear_cross_entropy(
            input,
            self.linear.weight.reshape(*outputs, self.linear.in_features),
            target,
            linear_bias=None if bias is None else bias.reshape(outputs),
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            options=self.options,
        )
