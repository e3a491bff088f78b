"""Any elementwise likelihood's kernel, on tensors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fastlik import _core
from fastlik.torch._fused import FusedLoss, Outputs, Values
from fastlik.torch._tensors import new_scalar, recycled


class ElementwiseLoss(FusedLoss):
    """The parameters and any weight broadcast to the target, which has the loss's shape.

    `reference` takes the same values. The `options` are those of the likelihood's C file.
    """

    def __init__(self, description: _core.Description, reference: Callable[..., Tensor]) -> None:
        parameters = "".join(f"Tensor {name}, " for name in description.parameters)
        super().__init__(
            f"{parameters}Tensor target, Tensor? weight, str reduction, ScalarType dtype, "
            "float[]? options",
            predictions=len(description.parameters),
            kernel=partial(_core.tensor_elementwise, description),
        )
        self._reference = reference

    def run(
        self, kernel: Callable[..., bool], wanted: Sequence[bool], upstream: Any, values: Values
    ) -> Outputs:
        *parameters, target, weight, reduction, dtype, options = values
        if reduction == "none" and upstream is None:
            loss = recycled(torch.empty_like(target, dtype=dtype))
        else:
            loss = new_scalar(target, dtype)
            if reduction == "none" and weight is not None:  # the kernel takes one weight
                upstream, weight = upstream * weight, None
        gradients: tuple[Tensor | None, ...] = ()
        for parameter, is_wanted in zip(parameters, wanted, strict=False):
            gradients += (recycled(torch.empty_like(parameter)) if is_wanted else None,)
        accepted = kernel(parameters, target, weight, reduction, options, loss, gradients, upstream)
        return accepted, loss, gradients

    def reference(self, *values: Any) -> Tensor:
        return self._reference(*values)

    def per_record(self, values: Values) -> Values:
        parameters, shape = values[: self.predictions], values[self.predictions].shape
        for parameter in parameters:
            if parameter.shape != shape:
                return (*(each.expand(shape) for each in parameters), *values[self.predictions :])
        return values
