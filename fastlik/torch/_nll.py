"""A likelihood's NumPy function, with the same signature and conventions, for tensors."""

from collections.abc import Callable
from functools import partial, reduce
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function_unary

from fastlik.likelihoods.base import Elementwise
from fastlik.torch._autograd import differentiable
from fastlik.torch._elementwise import ElementwiseLoss
from fastlik.torch._private import count_dispatch_modes
from fastlik.torch._tensors import FLOATS, INTEGERS, REDUCTIONS, are_plain, needs_gradient


def make_function(likelihood: type[Elementwise]) -> Callable[..., Tensor]:
    model = likelihood.kernel(with_gradient=False)
    name, arguments = model.__name__, tuple(signature(model).parameters)
    forms = {}
    for form in likelihood.forms():
        reference = partial(_reference, likelihood, form.id, form.parameters)
        loss = differentiable(f"{form.id}_nll", ElementwiseLoss(form, reference))
        forms[",".join(sorted((*form.parameters, "target")))] = form.parameters, loss, reference

    def function(
        *args: Any, reduction: str = "mean", sample_weight: Any = None, **named: Any
    ) -> Tensor:
        if has_torch_function_unary(None):  # true under a TorchFunctionMode
            named |= {"reduction": reduction, "sample_weight": sample_weight}
            return handle_torch_function(function, (), *args, **named)  # type: ignore[no-any-return, unused-ignore]
        given = [*zip(arguments, args, strict=False), *named.items()]
        given = [(key, value) for key, value in given if value is not None]
        key = ",".join(sorted([key for key, _ in given]))
        if key not in forms or len(args) > 2 or reduction not in REDUCTIONS:
            # The NumPy function raises the same error for any values.
            others = {key: None if value is None else 1 for key, value in named.items()}
            model(*[1] * len(args), reduction=reduction, **others)
            raise TypeError(f"{name}() needs a tensor or a number, not None, for each parameter")
        names, loss, reference = forms[key]
        tensors, dtype = _as_tensors(dict(given), names)
        weight = None if sample_weight is None else _lined_up(sample_weight, tensors[-1])
        constants = tensors[-1:] if weight is None else [tensors[-1], weight]
        is_covered = are_plain(*tensors[:-1], *constants) and tensors[-1].numel() > 0
        is_covered = is_covered and not any(map(needs_gradient, constants))
        compute = loss if is_covered else reference
        result: Tensor = compute(*tensors, weight, reduction, dtype, None)
        return result

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "fastlik.torch", model.__doc__
    function.__signature__ = signature(model)  # type: ignore[attr-defined]
    return function


def _as_tensors(given: dict[str, Any], names: tuple[str, ...]) -> tuple[list[Tensor], torch.dtype]:
    """The parameters and then the target, and the type to compute in."""
    values = [given[name] for name in (*names, "target")]
    known = [value for value in values if isinstance(value, Tensor)]
    floats = [each.dtype for each in known if each.dtype in FLOATS]
    dtype = reduce(torch.promote_types, floats, torch.float32)
    device = known[0].device if known else "cpu"
    tensors = [
        value if isinstance(value, Tensor) else torch.as_tensor(value, dtype=dtype, device=device)
        for value in values
    ]
    shape = tensors[-1].shape
    for name, tensor in zip((*names, "target"), tensors, strict=True):
        _check_real(name, tensor)
        if tensor.shape != shape and not _broadcasts(tensor.shape, shape):
            raise ValueError(
                f"{name} has shape {tuple(tensor.shape)}, which does not broadcast to target's "
                f"shape {tuple(shape)}: reshape one of them"
            )
    parameters = [each if each.dtype in FLOATS else each.to(dtype) for each in tensors[:-1]]
    return [*parameters, tensors[-1]], dtype


def _check_real(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in FLOATS and tensor.dtype not in INTEGERS:
        raise TypeError(f"{name} has dtype {tensor.dtype}: pass booleans, integers or real floats")


def _broadcasts(shape: torch.Size, to: torch.Size) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(own == 1 or own == full for own, full in pairs)


def _lined_up(sample_weight: Any, target: Tensor) -> Tensor:
    weight = sample_weight
    if not isinstance(weight, Tensor):
        weight = torch.as_tensor(weight, dtype=torch.float64, device="cpu").to(target.device)
    _check_real("sample_weight", weight)
    lined_up: Tensor = weight[(..., *[None] * (target.ndim - weight.ndim))]
    if not _broadcasts(lined_up.shape, target.shape):
        raise ValueError(
            f"sample_weight has shape {tuple(weight.shape)}: it must line up with the leading axes "
            f"of the loss, whose shape is {tuple(target.shape)}"
        )
    return lined_up


def _reference(
    likelihood: type[Elementwise], form: str, names: tuple[str, ...], *values: Any
) -> Tensor:
    """The textbook formula. Its terms cancel, so on the CPU it is taken in float64."""
    *tensors, weight, reduction, dtype, _ = values
    wide = torch.float64 if tensors[-1].is_cpu else dtype
    *parameters, target = (each.to(wide) for each in tensors)
    if not (torch.compiler.is_compiling() or count_dispatch_modes()):
        _raise_for_bad_values(likelihood, names, tensors, weight, reduction, dtype)
    if weight is not None:
        # A skipped element may hold anything, even NaN, which would reach its gradient.
        weight = weight.to(wide).expand(target.shape)
        *parameters, target = (torch.where(weight != 0, each, 1) for each in (*parameters, target))
    parameters[-1] = likelihood.in_main_form(torch, form, parameters[-1])
    losses: Tensor = likelihood.formula(torch, target, *parameters)
    if weight is not None:
        losses = losses * weight
    if reduction == "mean" and weight is not None:
        total = weight.sum()  # with no weight the loss is NaN, and its gradient 0
        mean = losses.sum() / torch.where(total == 0, 1, total)
        return torch.where(total == 0, torch.nan, mean).to(dtype)
    return (losses if reduction == "none" else getattr(losses, reduction)()).to(dtype)


def _raise_for_bad_values(
    likelihood: type[Elementwise],
    names: tuple[str, ...],
    tensors: list[Tensor],
    weight: Tensor | None,
    reduction: str,
    dtype: torch.dtype,
) -> None:
    """As the NumPy function would, if it can read them."""
    if not are_plain(*tensors, *(() if weight is None else (weight,))):
        return
    arrays = (each.detach().to(dtype).numpy() for each in tensors)
    likelihood.kernel(with_gradient=False)(
        **dict(zip((*names, "target"), arrays, strict=True)),
        reduction=reduction,
        sample_weight=None if weight is None else weight.detach().double().numpy(),
    )
