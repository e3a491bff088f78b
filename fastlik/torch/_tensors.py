"""What the losses ask of a tensor, above all whether the kernels may read it; and new tensors."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.compiler import is_dynamo_compiling

from fastlik._core import HUGE_RESULT_BYTES, result_block
from fastlik.torch._private import (
    CAN_COMPILE,
    count_dispatch_modes,
    has_saved_tensor_hooks,
    has_storage,
    is_tracing,
    is_transforming,
    may_have_tangents,
)

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
REDUCTIONS = ("mean", "sum", "none")

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_SCALARS = {dtype: torch.empty((), dtype=dtype, device="cpu") for dtype in FLOATS}


def are_plain(*tensors: Any) -> bool:
    """Whether each is no more than the CPU memory that it points to, and nothing is watching.

    vmap, forward-mode derivatives, tracers and dispatch modes must see PyTorch's own operators. But
    a mode may cover only one of a checkpoint's two passes, which must save the same tensors. There
    `FusedLoss` takes the call, and uses those operators itself.
    """
    if is_transforming():
        return False
    if is_dynamo_compiling():
        return CAN_COMPILE and not may_have_tangents() and all(map(_is_dense, tensors))
    if is_tracing() or (count_dispatch_modes() and not has_saved_tensor_hooks()):
        return False
    for tensor in tensors:
        # A sparse tensor has no storage, and nor has one that was kept from inside a transform.
        if not (type(tensor) in _PLAIN_TYPES and tensor.is_cpu and has_storage(tensor)):
            return False
        if tensor.is_nested or tensor.is_neg():
            return False
    return not may_have_tangents() or all(unpack_dual(each).tangent is None for each in tensors)


def has_only_values(upstream: Tensor) -> bool:
    """The part of `are_plain` that a plain loss's upstream gradient can fail, as in a batch."""
    if type(upstream) is not Tensor or not has_storage(upstream) or upstream.is_neg():
        return False
    return not may_have_tangents() or unpack_dual(upstream).tangent is None


def _is_dense(tensor: Any) -> bool:
    is_on_cpu = type(tensor) in _PLAIN_TYPES and tensor.is_cpu
    return bool(is_on_cpu and tensor.layout is torch.strided and not tensor.is_nested)


def needs_gradient(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())


def float64_scalar(value: float) -> Tensor:
    return torch.scalar_tensor(value, dtype=torch.float64, device="cpu")


def new_scalar(beside: Tensor, dtype: torch.dtype) -> Tensor:
    """`beside.new_empty((), dtype=dtype)`, in two thirds of the time unless `beside` is fake."""
    if type(beside) is Tensor:
        return torch.empty_like(_SCALARS[dtype])
    return beside.new_empty((), dtype=dtype)


def recycled(new: Tensor) -> Tensor:
    """A tensor that is not yet written, moved to one of fastlik's kept blocks if it is huge.

    PyTorch maps a huge tensor afresh each time, and faulting it in takes longer than a kernel.
    """
    if type(new) is Tensor and new.nbytes > HUGE_RESULT_BYTES and not count_dispatch_modes():
        block = torch.from_numpy(result_block(new.nbytes))
        new.set_(block.untyped_storage(), 0, new.shape, new.stride())
    return new


def snapshot(tensor: Tensor) -> Tensor:
    """A differentiable copy."""
    if tensor.nbytes <= HUGE_RESULT_BYTES or count_dispatch_modes():
        return tensor.clone()
    return recycled(torch.empty_like(tensor)).copy_(tensor)
