"""Every private name of PyTorch's that the adapter uses.

Each has a stand-in made of public ones, for a release that lacks it. Where nothing public can
answer a question, the stand-in gives the answer that leaves the call to PyTorch's own loss.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _find(path: str, stand_in: Any = None) -> Any:
    try:
        return reduce(getattr, path.split("."), torch)
    except AttributeError:
        return stand_in


def _publicly_any_requires_grad(*values: Any) -> bool:
    return any(isinstance(value, Tensor) and value.requires_grad for value in values)


def _publicly_has_storage(tensor: Tensor) -> bool:
    try:
        tensor.untyped_storage()
    except RuntimeError:
        return False
    return True


any_requires_grad: Callable[..., bool] = _find("_C._any_requires_grad", _publicly_any_requires_grad)
has_storage: Callable[[Tensor], bool] = _find("_C._has_storage", _publicly_has_storage)
is_tracing: Callable[[], bool] = _find("_C._is_tracing", torch.jit.is_tracing)
is_graph_retained: Callable[[], bool] = _find(
    "_C._autograd._get_current_graph_task_keep_graph", lambda: True
)
is_transforming: Callable[[], bool] = _find("_C._are_functorch_transforms_active", lambda: True)
count_dispatch_modes: Callable[[], int] = _find("_C._len_torch_dispatch_stack", lambda: 1)

_top_hooks = _find("_C._autograd._top_saved_tensors_default_hooks", lambda _: None)
_function_modes = _find("overrides._get_current_function_mode_stack", lambda: [None])
_unpack = _find("_C._autograd.SavedTensor.unpack")
_exclude = _find("_C._SetExcludeDispatchKeyGuard")
_autograd_key = _find("_C.DispatchKey.AutogradFunctionality")

CAN_COMPILE = _exclude is not None and _autograd_key is not None


def allow_autograd() -> Any:
    """A context for inside an operator, where autograd is off at a level below `enable_grad`."""
    return _exclude(_autograd_key, False)


def has_saved_tensor_hooks() -> bool:
    """As inside a checkpoint, in both its forward pass and its recomputation."""
    return _top_hooks(True) is not None


def only_sets_default_device() -> bool:
    """Whether that is all that the active `TorchFunctionMode`s do."""
    return all(type(mode).__name__ == "DeviceContext" for mode in _function_modes())


def may_have_tangents() -> bool:
    return getattr(forward_ad, "_current_level", 0) >= 0


def first_saved_tensors(ctx: Any, count: int) -> tuple[Tensor | None, ...]:
    """Those alone, so that it does not matter whether a later one has been changed in place."""
    if _unpack is None or not hasattr(ctx, "_raw_saved_tensors"):
        return tuple(ctx.saved_tensors[:count])
    return tuple(map(_unpack, ctx._raw_saved_tensors[:count]))


def has_bfloat16_product() -> bool:
    is_supported = _find("ops.mkldnn._is_mkldnn_bf16_supported", lambda: False)
    onednn: Any = torch.backends.mkldnn
    return bool(onednn.is_available() and onednn.enabled and is_supported())


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Tensor]:
    """`function.apply`, less its Python frame, which serves only `torch.func`'s transforms."""
    base = super(torch.autograd.Function, function)  # type: ignore[arg-type, misc, unused-ignore]
    apply: Callable[..., Tensor] = getattr(base, "apply", function.apply)
    return apply
