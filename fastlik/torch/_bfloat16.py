"""The linear cross-entropy's loop over panels, on PyTorch's bfloat16 product, which BLAS lacks.

As in PyTorch, the logits and their gradient are rounded to bfloat16. The sums over panels are
float32.
"""

import math

import torch
from torch import Tensor

from fastlik import _core

PANEL_BYTES = 104_000_000
PANEL_ROWS = 2048
LEAST_SIZE, LEAST_PRODUCT = 48, 5e7
TILE_ELEMENTS = 1 << 20  # of d_weight: a panel's share is added to the sum while it is in cache


def is_faster(rows: int, classes: int, features: int) -> bool:
    """Whether this loop beats widening for BLAS: the products dominate, and oneDNN makes them."""
    if min(classes, features) < LEAST_SIZE or rows * classes * features < LEAST_PRODUCT:
        return False
    onednn = torch.backends.mkldnn
    return bool(
        onednn.is_available()  # type: ignore[no-untyped-call, unused-ignore]
        and onednn.enabled
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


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
    target = target.long()
    counted = (target != ignore_index).nonzero().squeeze(1)
    total_weight = 1.0
    if reduction == "mean":
        found = _core.tensor_total_weight(target, class_weight, classes, ignore_index)
        if found is None:
            return False
        total_weight = found
    if total_weight == 0:
        counted = counted[:0]
    elif reduction != "none":
        scale = (1 if upstream is None else upstream.item()) / total_weight
        upstream = torch.scalar_tensor(scale, dtype=torch.float64, device="cpu")
    if len(counted) < len(target):
        for output in (loss, d_hidden, *(() if len(counted) else (d_weight, d_bias))):
            if output is not None:
                output.zero_()

    most_rows = max(1, min(PANEL_ROWS, PANEL_BYTES // (2 * (classes + 2 * features))))
    panels = counted.tensor_split(math.ceil(len(counted) / most_rows)) if len(counted) else ()
    memory = hidden.new_empty((len(panels[0]) if panels else 0, classes))
    weight_sum, bias_sum = (
        each if each is None or len(panels) < 2 else torch.empty_like(each, dtype=torch.float32)
        for each in (d_weight, d_bias)
    )
    for fresh in (memory, d_hidden, d_weight, weight_sum):
        _core.prefer_huge_pages(fresh)
    with_gradient = d_hidden is not None or d_weight is not None or d_bias is not None
    total = 0.0
    for number, rows in enumerate(panels):
        packed, logits = hidden.index_select(0, rows), memory[: len(rows)]
        if bias is None:
            torch.mm(packed, weight.T, out=logits)
        else:
            torch.addmm(bias, packed, weight.T, out=logits)
        by_row = reduction == "none"
        part = loss.new_empty(len(rows)) if by_row else loss.new_empty((), dtype=torch.float64)
        if not _core.tensor_cross_entropy(
            logits,
            target.index_select(0, rows),
            class_weight,
            "none" if by_row else "sum",
            ignore_index,
            label_smoothing,
            part,
            logits if with_gradient else None,
            upstream[rows] if by_row and upstream is not None else upstream,
        ):
            return False
        if by_row:
            loss.index_copy_(0, rows, part)
        else:
            total += part.item()
        if d_hidden is not None:
            d_hidden.index_copy_(0, rows, torch.mm(logits, weight, out=torch.empty_like(packed)))
        if weight_sum is not None:
            _add_product(weight_sum, logits.T, packed, is_first=number == 0)
        if bias_sum is not None:
            _add_product(bias_sum[:, None], logits.T, packed.new_ones(len(rows), 1), number == 0)
    for gradient, wide in ((d_weight, weight_sum), (d_bias, bias_sum)):
        if gradient is not None and wide is not None:
            gradient.copy_(wide)
    if reduction != "none":
        mean = total / total_weight if total_weight else math.nan
        loss.copy_(torch.scalar_tensor(mean, dtype=torch.float64, device="cpu"))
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
