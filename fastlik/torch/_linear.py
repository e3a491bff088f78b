"""`torch.nn.functional.linear_cross_entropy` and its module."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import has_torch_function_unary

from fastlik import _core
from fastlik.torch import _bfloat16, _cross_entropy, _originals
from fastlik.torch._autograd import differentiable
from fastlik.torch._cross_entropy import (
    autocast_loss_dtype,
    covers_options,
    cross_entropy,
    pack_class_weight,
)
from fastlik.torch._fused import FusedLoss, Gradients, Outputs, Shapes, Values
from fastlik.torch._private import has_saved_tensor_hooks
from fastlik.torch._tensors import FLOATS, are_plain, new_scalar

SMALL_WEIGHT = 2**14  # elements: keeping a gradient this small is not worth avoiding


def _kernel(hidden: Tensor, weight: Tensor, *others: Any) -> bool:
    if hidden.dtype is torch.bfloat16 and _bfloat16.is_faster(len(hidden), *weight.shape):
        return _bfloat16.linear_cross_entropy(hidden, weight, *others)
    return _core.tensor_linear_cross_entropy(hidden, weight, *others)


def _has_few_rows(hidden: Tensor, weight: Tensor) -> bool:
    """Whether an early `d_weight` would take more memory than the logits that PyTorch keeps."""
    classes, features = weight.shape
    size = classes * features
    return bool(size > SMALL_WEIGHT and hidden.shape[0] * (classes + features) < size)


class _Linear(FusedLoss):
    """`hidden` is a matrix, and has the type in which the layer is multiplied.

    Running again costs a fourth product, so gradients are early wherever they can be. With few
    rows, the early `d_weight` is kept as its factors: each row holds a record's gradient of the
    logits, and then its `hidden`.
    """

    keeps_factors = True

    def run(
        self, kernel: Callable[..., bool], wanted: Sequence[bool], upstream: Any, values: Values
    ) -> Outputs:
        hidden, weight, bias, target, class_weight, reduction, dtype, ignored, smoothing = values
        (classes, features), narrow = weight.shape, hidden.dtype
        # Cast here, so that a graph holds no copy of the weight.
        weight = weight if weight.dtype is narrow else weight.to(narrow)
        bias = bias if bias is None or bias.dtype is narrow else bias.to(narrow)
        # float16 would underflow before the loss is scaled. Autograd casts the gradients later.
        kept = torch.float32 if narrow is torch.float16 else narrow
        is_factored = upstream is None and narrow.itemsize > 2 and _has_few_rows(hidden, weight)
        shape = (hidden.shape[0], classes + features) if is_factored else (classes, features)
        is_by_record = reduction == "none"
        loss = torch.empty_like(target, dtype=dtype) if is_by_record else new_scalar(target, dtype)
        # Not recycled: a parameter's gradient lives long, and sharding libraries resize it.
        gradients = (
            torch.empty_like(hidden, dtype=kept) if wanted[0] else None,
            weight.new_empty(shape, dtype=kept) if wanted[1] else None,
            weight.new_empty(classes, dtype=kept) if wanted[2] else None,
        )
        if class_weight is not None:
            class_weight = pack_class_weight(class_weight, narrow)
        options = class_weight, reduction, ignored, smoothing
        accepted = kernel(hidden, weight, bias, target, *options, loss, *gradients, upstream)
        if not accepted:
            # PyTorch would raise this too, but only after making all the logits, which may not fit.
            labels = target.long()
            outside = labels[(labels != ignored) & ((labels < 0) | (labels >= classes))]
            if len(outside):
                raise IndexError(f"target {int(outside[0])} is outside 0..{classes - 1}")
        return accepted, loss, gradients

    def reference(self, *values: Any) -> Tensor:
        layer = (None if each is None else each.to(values[0].dtype) for each in values[:3])
        return _cross_entropy.fused.reference(functional.linear(*layer), *values[3:])  # type: ignore[arg-type, unused-ignore]

    def defers(self, values: Values) -> bool:
        """A checkpoint would drop early gradients, and have them computed twice."""
        if values[5] == "none" or has_saved_tensor_hooks():
            return True
        return values[0].itemsize == 2 and values[1].requires_grad and _has_few_rows(*values[:2])

    def defers_when_compiled(self, values: Values) -> bool:
        return values[5] == "none" or (values[1].requires_grad and _has_few_rows(*values[:2]))

    def preserved(self, values: Values) -> Values:
        """The weight is too large to copy. PyTorch needs `hidden` only if the weight learns."""
        hidden, weight, bias, *others = values
        hidden = hidden if weight.requires_grad else hidden.clone()
        return hidden, weight, None if bias is None else bias.clone(), *others

    def scale(self, early: Gradients, upstream: float, shapes: Shapes) -> Gradients:
        d_hidden, factors, d_bias = early
        if factors is None or factors.shape == shapes[1]:
            return super().scale(early, upstream, shapes)
        d_weight = factors.new_empty(shapes[1])
        _core.tensor_multiply_factors(factors.contiguous(), upstream, d_weight)
        d_hidden, d_bias = super().scale((d_hidden, d_bias), upstream, shapes)
        return d_hidden, d_weight, d_bias

    def multiplied_out(self, early: Gradients, shapes: Shapes) -> Gradients:
        d_hidden, factors, d_bias = early
        if factors is None or factors.shape == shapes[1]:
            return early
        d_logits, hidden = factors.split(list(shapes[1]), dim=1)
        return d_hidden, d_logits.T @ hidden, d_bias


fused = _Linear(
    "Tensor hidden, Tensor weight, Tensor? bias, Tensor target, Tensor? class_weight, "
    "str reduction, ScalarType dtype, SymInt ignore_index, float label_smoothing",
    predictions=3,
    kernel=_kernel,
)
_loss = differentiable("linear_cross_entropy", fused)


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
    is_under_mode = has_torch_function_unary(None)
    if (
        not is_under_mode
        and are_plain(input, linear_weight, target)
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
            hidden, labels = (input, target) if input.ndim == 2 else (input[None], target[None])
            layer = hidden if hidden.dtype is narrow else hidden.to(narrow), linear_weight, bias
            loss = _loss(*layer, labels, weight, reduction, dtype, ignored, label_smoothing)
            return loss if input.ndim == 2 else loss.reshape(())
    function = _originals.linear_cross_entropy
    if is_under_mode:
        function = partial(_originals.call_under_modes, linear_cross_entropy, function)
    return function(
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
