"""PyTorch's own losses, taken at import, since a program may then put ours in their place."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import handle_torch_function

from fastlik.torch._private import has_saved_tensor_hooks, only_sets_default_device

cross_entropy = functional.cross_entropy
gaussian_nll_loss = functional.gaussian_nll_loss
linear_cross_entropy = functional.linear_cross_entropy


def call_under_modes(
    ours: Callable[..., Tensor], original: Callable[..., Tensor], *args: Any, **kwargs: Any
) -> Tensor:
    """Show a call to the active `TorchFunctionMode`, as a call of PyTorch's own function.

    A checkpoint is recomputed without the mode, and both passes must save the same tensors. So
    there the mode is shown our function, as it is if it only sets the default device.
    """
    function = ours if has_saved_tensor_hooks() or only_sets_default_device() else original
    result: Tensor = handle_torch_function(function, (*args, *kwargs.values()), *args, **kwargs)
    return result
