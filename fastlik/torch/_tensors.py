"""What the losses ask of a tensor: above all, whether the kernels may take it over."""

from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
REDUCTIONS = ("mean", "sum", "none")

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def are_plain(*tensors: Any) -> bool:
    """Whether each is no more than the CPU memory that it points to, and nothing is watching.

    vmap, forward-mode derivatives, tracers and dispatch modes must see PyTorch's own operators.
    """
    is_eager = not is_dynamo_compiling()
    if _are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return False
    if is_eager and (_is_tracing() or _len_torch_dispatch_stack()):
        return False
    for tensor in tensors:
        if not (
            type(tensor) in _PLAIN_TYPES
            and tensor.is_cpu
            and tensor.layout is torch.strided
            and not tensor.is_nested
            and not (is_eager and tensor.is_neg())
        ):
            return False
    return True


def needs_gradient(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())


def float64_scalar(value: float) -> Tensor:
    return torch.scalar_tensor(value, dtype=torch.float64, device="cpu")
