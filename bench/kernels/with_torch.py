"""PyTorch, eager and compiled, on tensors that share the inputs' memory and strides."""

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np
import torch
import torch.nn.functional as F

from bench.case import Call
from bench.kernels import formulas
from bench.kernels.inputs import SMOOTHING, Inputs, as_arrays
from bench.kernels.likelihoods import LIKELIHOODS
from bench.kernels.spec import Spec

Tensors = dict[str, torch.Tensor]


def eager(spec: Spec, inputs: Inputs) -> Call:
    # A float16 loss overflows when summed over many records; bfloat16 can stay as it is.
    widen = spec.dtype == "float16" and "target" in inputs
    return _with_autograd(partial(_forward, F, spec, widen), spec, inputs)


def drop_in(spec: Spec, inputs: Inputs) -> Call:
    """The eager program, with fastlik.torch in place of torch.nn.functional."""
    import fastlik.torch

    return _with_autograd(partial(_forward, fastlik.torch, spec, False), spec, inputs)


def compiled(spec: Spec, inputs: Inputs) -> Call:
    """Loss and gradient in one graph, which spares the call autograd's engine."""
    from torch._inductor import config

    config.compile_threads = 1  # a pool of workers would still be starting while somebody is timed
    torch.compiler.reset()  # past a few recompilations, PyTorch falls back to eager
    tensors, names = _tensors(spec, inputs), spec.parameters
    forward = partial(_forward, F, spec, True)

    def total(leaves: Tensors, tensors: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        loss = forward(tensors | leaves)
        return loss.sum(), loss

    def program(tensors: Tensors) -> object:
        if not spec.grad:
            return forward(tensors)
        leaves = {name: tensors[name] for name in names}
        gradients, loss = torch.func.grad(total, has_aux=True)(leaves, tensors)
        return loss, *(gradients[name] for name in names)

    return partial(torch.compile(program, fullgraph=True, dynamic=False), tensors)


def as_tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.asarray(array))


def _tensors(spec: Spec, inputs: Inputs) -> Tensors:
    return {name: as_tensor(array) for name, array in as_arrays(spec, inputs).items()}


def _with_autograd(forward: Callable, spec: Spec, inputs: Inputs) -> Call:
    tensors = _tensors(spec, inputs)
    if not spec.grad:
        return partial(forward, tensors)
    leaves = [tensors[name].requires_grad_() for name in spec.parameters]

    def call() -> object:
        loss = forward(tensors)
        return loss, *torch.autograd.grad(loss.sum() if loss.ndim else loss, leaves)

    return call


def _forward(losses: ModuleType, spec: Spec, widen: bool, tensors: Tensors) -> torch.Tensor:
    if "x" in tensors:
        axis = tuple(range(len(spec.shape))) if spec.axis is None else spec.axis
        return getattr(torch, spec.function)(tensors["x"], axis)
    if widen:
        tensors = {
            name: tensor.float() if tensor.element_size() == 2 else tensor
            for name, tensor in tensors.items()
        }
    if "logits" in tensors:
        return _cross_entropy(losses, spec, tensors)
    if spec.api == "torch":
        arguments = tensors["mean"], tensors["target"], tensors["var"]
        return losses.gaussian_nll_loss(*arguments, full=True, reduction=spec.reduction)
    # The formula is quicker than a built-in, which checks and clamps.
    elements = LIKELIHOODS[spec.family].losses(torch, torch.special, tensors)
    return formulas.reduce(torch, spec, tensors, elements)


def _cross_entropy(losses: ModuleType, spec: Spec, tensors: Tensors) -> torch.Tensor:
    logits, target, soft = tensors["logits"], tensors["target"], spec.target == "soft"
    if soft and spec.logits == "masked":  # the built-in gives 0 * inf
        log_p = torch.where(target > 0, logits.log_softmax(spec.axis), 0)
        records = -(formulas.class_coefficients(spec, tensors) * log_p).sum(spec.axis)
        return formulas.reduce(torch, spec, tensors, records)

    # The built-in wants the classes on axis 1, and is quickest on a matrix.
    axis = spec.axis % logits.ndim
    if axis > 1 and axis == logits.ndim - 1:
        logits, target = logits.flatten(0, -2), target.flatten(0, axis - 1)
    elif axis != 1:
        logits, target = logits.movedim(axis, 1), target.movedim(axis, 1) if soft else target
    by_hand = spec.sample_weight or (soft and spec.class_weight)
    reduction = "none" if by_hand else spec.reduction
    loss = losses.cross_entropy(
        logits,
        target,
        weight=tensors["class_weight"].to(logits.dtype) if spec.class_weight else None,
        reduction=reduction,
        label_smoothing=SMOOTHING if spec.smoothing else 0.0,
    )
    if reduction == "none":
        loss = loss.reshape(spec.shape[:axis] + spec.shape[axis + 1 :])
    return formulas.reduce(torch, spec, tensors, loss) if by_hand else loss
