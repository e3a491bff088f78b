"""PyTorch, eager and compiled, on tensors that share the inputs' memory and strides."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np
import torch
import torch._inductor.config
import torch.nn.functional as F

from bench.cases import Case
from bench.inputs import SMOOTHING, Inputs, computing_dtype, differentiated
from bench.peers import formulas
from bench.timing import Call

Tensors = dict[str, torch.Tensor]

# A pool of compile workers would still be starting up while somebody is being timed.
torch._inductor.config.compile_threads = 1


def eager(case: Case, inputs: Inputs) -> Call:
    # A float16 loss overflows when summed over many records; bfloat16 can stay as it is.
    widen = case.dtype == "float16" and case.family in ("cross_entropy", "gaussian_nll")
    return _with_autograd(partial(_forward, F, case, widen), case, inputs)


def drop_in(case: Case, inputs: Inputs) -> Call:
    """The eager program, with fastlik.torch in place of torch.nn.functional."""
    import fastlik.torch

    return _with_autograd(partial(_forward, fastlik.torch, case, False), case, inputs)


def compiled(case: Case, inputs: Inputs) -> Call:
    """Loss and gradient in one graph, which spares the call autograd's engine."""
    torch.compiler.reset()  # past a few recompilations, PyTorch falls back to eager
    tensors, names = _tensors(case, inputs), differentiated(case)
    forward = partial(_forward, F, case, True)

    def total(leaves: Tensors, tensors: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        loss = forward(tensors | leaves)
        return loss.sum(), loss

    def program(tensors: Tensors) -> object:
        if not case.grad:
            return forward(tensors)
        leaves = {name: tensors[name] for name in names}
        gradients, loss = torch.func.grad(total, has_aux=True)(leaves, tensors)
        return loss, *(gradients[name] for name in names)

    call = partial(torch.compile(program, fullgraph=True, dynamic=False), tensors)
    call()
    return call


def _tensors(case: Case, inputs: Inputs) -> Tensors:
    def convert(value: np.ndarray | float) -> torch.Tensor:
        if isinstance(value, float):
            value = np.array(value, computing_dtype(case))
        if value.dtype == "bfloat16":
            return torch.from_numpy(value.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(value)

    return {name: convert(value) for name, value in inputs.items()}


def _with_autograd(forward: Callable, case: Case, inputs: Inputs) -> Call:
    tensors = _tensors(case, inputs)
    if not case.grad:
        return partial(forward, tensors)
    leaves = [tensors[name].requires_grad_() for name in differentiated(case)]

    def call() -> object:
        loss = forward(tensors)
        return loss, *torch.autograd.grad(loss.sum() if loss.ndim else loss, leaves)

    return call


def _forward(losses: ModuleType, case: Case, widen: bool, tensors: Tensors) -> torch.Tensor:
    if "x" in tensors:
        axis = tuple(range(len(case.shape))) if case.axis is None else case.axis
        return getattr(torch, case.function)(tensors["x"], axis)
    if widen:
        tensors = {
            name: tensor.float() if tensor.element_size() == 2 else tensor
            for name, tensor in tensors.items()
        }
    if "logits" in tensors:
        return _cross_entropy(losses, case, tensors)
    if case.api == "torch":
        arguments = tensors["mean"], tensors["target"], tensors["var"]
        return losses.gaussian_nll_loss(*arguments, full=True, reduction=case.reduction)
    return formulas.gaussian_nll(torch, case, tensors)  # quicker than the checked, clamped built-in


def _cross_entropy(losses: ModuleType, case: Case, tensors: Tensors) -> torch.Tensor:
    logits, target, soft = tensors["logits"], tensors["target"], case.target == "soft"
    if soft and case.logits == "masked":  # the built-in gives 0 * inf
        log_p = torch.where(target > 0, logits.log_softmax(case.axis), 0)
        records = -(formulas.class_coefficients(case, tensors) * log_p).sum(case.axis)
        return formulas.reduce(torch, case, tensors, records)

    # The built-in wants the classes on axis 1, and is quickest on a matrix.
    axis = case.axis % logits.ndim
    if axis > 1 and axis == logits.ndim - 1:
        logits, target = logits.flatten(0, -2), target.flatten(0, axis - 1)
    elif axis != 1:
        logits, target = logits.movedim(axis, 1), target.movedim(axis, 1) if soft else target
    by_hand = case.sample_weight or (soft and case.class_weight)
    reduction = "none" if by_hand else case.reduction
    loss = losses.cross_entropy(
        logits,
        target,
        weight=tensors["class_weight"].to(logits.dtype) if case.class_weight else None,
        reduction=reduction,
        label_smoothing=SMOOTHING if case.smoothing else 0.0,
    )
    if reduction == "none":
        loss = loss.reshape(case.shape[:axis] + case.shape[axis + 1 :])
    return formulas.reduce(torch, case, tensors, loss) if by_hand else loss
