"""`torch.nn.functional.gaussian_nll_loss` and its module."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import has_torch_function_unary

from fastlik import _core
from fastlik.torch import _originals
from fastlik.torch._autograd import differentiable
from fastlik.torch._elementwise import ElementwiseLoss
from fastlik.torch._tensors import (
    FLOATS,
    REDUCTIONS,
    are_plain,
    needs_gradient,
)

_TARGET_DTYPES = (*FLOATS, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_broadcast: Callable[..., Sequence[Tensor]] = torch.broadcast_tensors


def _reference(*values: Any) -> Tensor:
    mean, var, target, _, reduction, dtype, (omits_constant, eps) = values
    var, full = var.expand_as(mean), not omits_constant
    return _originals.gaussian_nll_loss(mean, target, var, full, eps, reduction).to(dtype)


fused = ElementwiseLoss(_core.Description("gaussian_var"), _reference)
_loss = differentiable("gaussian_nll_loss", fused)


def _broadcastable_var(input: Tensor, var: Tensor | float) -> Tensor | None:
    """PyTorch takes a float, `input`'s shape, that less its last axis, or that with one 1 in it."""
    if isinstance(var, float):
        # Multiplying overflows to infinity, as in PyTorch, where `new_full` would raise.
        return var * input.new_ones(()) if var >= 0 else None
    if var.dtype not in FLOATS:
        return None
    if var.shape == input.shape:
        return var
    if var.shape == input.shape[:-1]:
        return var.unsqueeze(-1)
    if var.ndim != input.ndim:
        return None
    differing = [size for size, full in zip(var.shape, input.shape, strict=True) if size != full]
    return var if differing == [1] else None


def _covers(input: Tensor, target: Tensor, var: Any, eps: float, reduction: str) -> bool:
    return (
        (are_plain(input, target) if isinstance(var, float) else are_plain(input, target, var))
        and input.dtype in FLOATS
        and target.dtype in _TARGET_DTYPES
        and input.numel() > 0
        and target.numel() > 0
        and not needs_gradient(target)
        and reduction in REDUCTIONS
        and isinstance(eps, (float, int))
        and eps >= 0
    )


def _loss_dtype(input: Tensor, target: Tensor, var: Tensor) -> torch.dtype:
    """PyTorch's promotion, in which a 0-d tensor yields to one that has axes."""
    dtype = input.dtype
    if input.ndim == 0 and target.ndim > 0:
        return target.dtype if target.dtype in FLOATS else dtype
    if var.dtype is not dtype:
        dtype = torch.promote_types(dtype, var.dtype)
    if target.dtype is dtype or (target.ndim == 0 and input.ndim > 0):
        return dtype
    return torch.promote_types(dtype, target.dtype)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Return the Gaussian negative log likelihood of `target`, given its mean and variance.

    The arguments and the result are those of `torch.nn.functional.gaussian_nll_loss`.
    """
    if has_torch_function_unary(None):  # true under a TorchFunctionMode
        functions = gaussian_nll_loss, _originals.gaussian_nll_loss
        return _originals.call_under_modes(
            *functions, input, target, var, full=full, eps=eps, reduction=reduction
        )
    if _covers(input, target, var, eps, reduction):
        variance = _broadcastable_var(input, var)
        if variance is not None:
            dtype = _loss_dtype(input, target, variance)
            if target.shape != input.shape:
                target = _broadcast(input, target)[1]
            options = [0.0 if full else 1.0, float(eps)]
            return _loss(input, variance, target, None, reduction, dtype, options)
    return _originals.gaussian_nll_loss(input, target, var, full, eps, reduction)


class GaussianNLLLoss(torch.nn.GaussianNLLLoss):  # type: ignore[misc, unused-ignore]
    """`torch.nn.GaussianNLLLoss`, computed by `fastlik.torch.gaussian_nll_loss`."""

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)
