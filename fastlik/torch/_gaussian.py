"""`torch.nn.functional.gaussian_nll_loss` and its module."""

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

_TARGET_DTYPES = (*FLOATS, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


class GaussianNLL(NamedTuple):
    """`mean` and `var` broadcast to `target`, which has the loss's shape."""

    mean: Tensor
    var: Tensor
    target: Tensor
    reduction: str
    dtype: torch.dtype
    full: bool
    eps: float

    def allocate(self, wanted: Sequence[bool]) -> tuple[Tensor, Gradients]:
        if self.reduction == "none":
            loss = torch.empty_like(self.target, dtype=self.dtype)
        else:
            loss = self.target.new_empty((), dtype=self.dtype)
        d_mean = torch.empty_like(self.mean) if wanted[0] else None
        return loss, [d_mean, torch.empty_like(self.var) if wanted[1] else None]

    def fill(self, loss: Tensor, gradients: Gradients, upstream: Tensor | None) -> bool:
        return _core.tensor_gaussian_nll(
            self.mean,
            self.var,
            self.target,
            self.reduction,
            self.full,
            self.eps,
            loss,
            gradients[0],
            gradients[1],
            upstream,
        )

    def reference(self) -> Tensor:
        var = self.var.expand_as(self.mean)
        return functional.gaussian_nll_loss(
            self.mean, self.target, var, self.full, self.eps, self.reduction
        )


_fused = FusedLoss(
    "gaussian_nll_loss",
    GaussianNLL,
    "Tensor mean, Tensor var, Tensor target, str reduction, ScalarType dtype, bool full, float eps",
    predictions=2,
)


def _broadcastable_var(input: Tensor, var: Tensor | float) -> Tensor | None:
    """PyTorch takes a float, `input`'s shape, that less its last axis, or that with one 1 in it."""
    if isinstance(var, float):
        # Multiplying overflows to infinity, as in PyTorch, where `new_full` would raise.
        return var * input.new_ones(()) if var >= 0 else None
    if var is None or not is_plain(var) or var.dtype not in FLOATS:
        return None
    if var.shape == input.shape:
        return var
    if var.shape == input.shape[:-1]:
        return var.unsqueeze(-1)
    if var.ndim != input.ndim:
        return None
    differing = [size for size, full in zip(var.shape, input.shape, strict=True) if size != full]
    return var if differing == [1] else None


def _covers(input: Tensor, target: Tensor, eps: float, reduction: str) -> bool:
    return (
        input is not None
        and target is not None
        and is_plain(input)
        and is_plain(target)
        and not is_transformed()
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
    if _covers(input, target, eps, reduction):
        variance = _broadcastable_var(input, var)
        if variance is not None:
            dtype = _loss_dtype(input, target, variance)
            if target.shape != input.shape:
                target = torch.broadcast_tensors(input.detach(), target)[1]
            return _fused(input, variance, target, reduction, dtype, bool(full), eps)
    return functional.gaussian_nll_loss(input, target, var, full, eps, reduction)


class GaussianNLLLoss(torch.nn.GaussianNLLLoss):
    """`torch.nn.GaussianNLLLoss`, computed by `fastlik.torch.gaussian_nll_loss`."""

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)
