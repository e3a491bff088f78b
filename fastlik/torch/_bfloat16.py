"""The linear cross-entropy's loop over panels, on PyTorch's bfloat16 product, which BLAS lacks.

As in PyTorch, the logits and their gradient are rounded to bfloat16. The sums over panels are
float32.
"""

import math

import torch
from torch import Tensor

from fastlik import _core
from fastlik.torch._private import has_bfloat16_product
from fastlik.torch._tensors import float64_scalar

PANEL_BYTES = 104_000_000
PANEL_ROWS = 2048
TILE_ELEMENTS = 1 << 20  # of d_weight: a panel's share is added to the sum while it is in cache
LEAST_FEATURES, LEAST_PRODUCT = 48, 3e7


def is_faster(rows: int, classes: int, features: int) -> bool:
    """Whether this loop beats widening for BLAS: the products dominate, and oneDNN makes them."""
    if features < LEAST_FEATURES or rows * classes * features < LEAST_PRODUCT:
        return False
    return has_bfloat16_product()


def linear_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    class_weight: Tensor | None,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    loss: Tensor,
    d_hidden: Tensor | None,
    d_weight: Tensor | None,
    d_bias: Tensor | None,
    upstream: Tensor | None,
) -> bool:
    """As `_core.tensor_linear_cross_entropy`."""
    classes, features = weight.shape
    total_weight = _core.tensor_total_weight(target, class_weight, classes, ignore_index)
    if total_weight is None:
        return False
    divisor, by_row = total_weight if reduction == "mean" else 1, reduction == "none"
    counted = (target.long() != ignore_index).nonzero()[: None if divisor else 0, 0]
    if not len(counted):
        loss.fill_(0 if divisor else math.nan)
        for gradient in (d_hidden, d_weight, d_bias):
            if gradient is not None:
                gradient.zero_()
        return True
    if not by_row:
        upstream = float64_scalar((1 if upstream is None else upstream.item()) / divisor)

    most_rows = max(1, min(PANEL_ROWS, PANEL_BYTES // (2 * (classes + 2 * features))))
    panels = counted.tensor_split(math.ceil(len(counted) / most_rows))
    memory = hidden.new_empty((len(panels[0]), classes))
    weight_sum, bias_sum = (
        each if each is None or len(panels) == 1 else torch.empty_like(each, dtype=torch.float32)
        for each in (d_weight, d_bias)
    )
    for fresh in (memory, d_hidden, d_weight, weight_sum):
        _core.prefer_huge_pages(fresh)
    for output in (loss, d_hidden) if len(counted) < len(target) else ():
        if output is not None:
            output.zero_()

    with_gradient = d_hidden is not None or d_weight is not None or d_bias is not None
    options = class_weight, "none" if by_row else "sum", ignore_index, label_smoothing
    total = 0.0
    for indices in panels:
        first, end = int(indices[0]), int(indices[-1]) + 1
        is_run = end - first == len(indices)  # which can be read and written where it lies
        rows = slice(first, end) if is_run else indices
        packed, logits = hidden[rows], memory[: len(indices)]
        if bias is None:
            torch.mm(packed, weight.T, out=logits)
        else:
            torch.addmm(bias, packed, weight.T, out=logits)
        part = loss.new_empty(len(indices)) if by_row else float64_scalar(0)
        scale = upstream[rows] if by_row and upstream is not None else upstream
        gradient = logits if with_gradient else None
        if not _core.tensor_cross_entropy(logits, target[rows], *options, part, gradient, scale):
            return False
        if by_row:
            loss[rows] = part
        else:
            total += part.item()
        if d_hidden is not None and is_run:
            torch.mm(logits, weight, out=d_hidden[rows])
        elif d_hidden is not None:
            d_hidden.index_copy_(0, indices, torch.mm(logits, weight, out=torch.empty_like(packed)))
        is_first = indices is panels[0]
        if weight_sum is not None:
            _add_product(weight_sum, logits.T, packed, is_first)
        if bias_sum is not None:
            _add_product(bias_sum[:, None], logits.T, packed.new_ones(len(packed), 1), is_first)

    for gradient, wide in ((d_weight, weight_sum), (d_bias, bias_sum)):
        if gradient is not None and wide is not None:
            gradient.copy_(wide)
    if not by_row:
        loss.copy_(float64_scalar(total / divisor))
    return True


def _add_product(total: Tensor, left: Tensor, right: Tensor, is_first: bool) -> None:
    if total.dtype is left.dtype:  # the only panel
        torch.mm(left, right, out=total)
        return
    tile_rows = min(len(total), max(1, TILE_ELEMENTS // total.shape[1]))
    memory = right.new_empty((tile_rows, total.shape[1]))
    for first in range(0, len(total), tile_rows):
        sums, tile = total[first : first + tile_rows], left[first : first + tile_rows]
        product = torch.mm(tile, right, out=memory[: len(tile)])
        if is_first:
            sums.copy_(product)
        else:
            sums.add_(product)
