"""`torch.nn.functional.gaussian_nll_loss` and its module."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from fastlik import _core
from fastlik.torch._autograd import FusedLoss, Outputs
from fastlik.torch._tensors import FLOATS, REDUCTIONS, are_plain, needs_gradient

_TARGET_DTYPES = (*FLOATS, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
_broadcast: Callable[..., Sequence[Tensor]] = torch.broadcast_tensors


def _run(
    kernel: Callable[..., bool],
    wanted: Sequence[bool],
    upstream: Tensor | None,
    mean: Tensor,
    var: Tensor,
    target: Tensor,
    reduction: str,
    dtype: torch.dtype,
    full: bool,
    eps: float,
) -> Outputs:
    """`mean` and `var` broadcast to `target`, which has the loss's shape."""
    if reduction == "none" and upstream is None:
        loss = torch.empty_like(target, dtype=dtype)
    else:
        loss = target.new_empty((), dtype=dtype)
    d_mean = torch.empty_like(mean) if wanted[0] else None
    d_var = torch.empty_like(var) if wanted[1] else None
    accepted = kernel(mean, var, target, reduction, full, eps, loss, d_mean, d_var, upstream)
    return accepted, loss, (d_mean, d_var)


def _reference(
    mean: Tensor,
    var: Tensor,
    target: Tensor,
    reduction: str,
    dtype: torch.dtype,
    full: bool,
    eps: float,
) -> Tensor:
    loss = functional.gaussian_nll_loss(mean, target, var.expand_as(mean), full, eps, reduction)
    return loss.to(dtype)


_fused = FusedLoss(
    "gaussian_nll_loss",
    "Tensor mean, Tensor var, Tensor target, str reduction, ScalarType dtype, bool full, float eps",
    predictions=2,
    run=_run,
    kernel=_core.tensor_gaussian_nll,
    reference=_reference,
)


def _broadcastable_var(input: Tensor, var: Tensor | float) -> Tensor | None:
    """PyTorch takes a float, `input`'s shape, that less its last axis, or that with one 1 in it."""
    if isinstance(var, float):
        # Multiplying overflows to infinity, as in PyTorch, where `new_full` would raise.
        return var * input.new_ones(()) if var >= 0 else None
    if not are_plain(var) or var.dtype not in FLOATS:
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
        are_plain(input, target)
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
                target = _broadcast(input, target)[1]
            return _fused.loss(input, variance, target, reduction, dtype, bool(full), eps)
    return functional.gaussian_nll_loss(input, target, var, full, eps, reduction)


class GaussianNLLLoss(torch.nn.GaussianNLLLoss):  # type: ignore[misc, unused-ignore]
    """`torch.nn.GaussianNLLLoss`, computed by `fastlik.torch.gaussian_nll_loss`."""

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)
