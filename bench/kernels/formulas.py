"""Formulas that read the same in NumPy, PyTorch and JAX. `xp` is the library's namespace."""

import math
from types import ModuleType

from bench.kernels.inputs import IGNORE_INDEX, SMOOTHING
from bench.kernels.likelihoods import Array, Arrays
from bench.kernels.spec import Spec


def along_classes(vector: Array, spec: Spec) -> Array:
    """Shape one value per class to broadcast against the logits."""
    return vector.reshape(-1, *[1] * (len(spec.shape) - 1 - spec.axis % len(spec.shape)))


def safe_labels(xp: ModuleType, spec: Spec, labels: Array) -> Array:
    """Return labels that can all be used as indices."""
    return xp.where(labels == IGNORE_INDEX, 0, labels) if spec.ignored else labels


def class_coefficients(spec: Spec, arrays: Arrays) -> Array:
    """Return the factor of each `-log p` for a target with the logits' shape."""
    q = arrays["target"]
    if spec.smoothing:
        q = (1 - SMOOTHING) * q + SMOOTHING / spec.shape[spec.axis]
    return q * along_classes(arrays["class_weight"], spec) if spec.class_weight else q


def record_weights(spec: Spec, arrays: Arrays) -> Array | None:
    """Return the factor of each record's loss, shaped to broadcast against the losses."""
    weights = arrays.get("sample_weight")
    if spec.ignored:
        kept = arrays["target"] != IGNORE_INDEX
        return kept if weights is None else weights * kept
    if weights is not None and spec.elementwise:
        return weights.reshape(-1, *[1] * (len(spec.shape) - 1))
    return weights


def denominator(xp: ModuleType, spec: Spec, arrays: Arrays, weights: Array | None) -> Array:
    """Return what the reduction divides by, given `record_weights`."""
    if spec.reduction != "mean":
        return 1
    size = math.prod(spec.shape)
    if spec.elementwise:
        return size if weights is None else weights.sum() * (size // spec.shape[0])
    if spec.class_weight:
        target, class_weight = arrays["target"], arrays["class_weight"]
        if spec.target == "soft":
            by_class = (target * along_classes(class_weight, spec)).sum(spec.axis)
        else:
            by_class = class_weight[safe_labels(xp, spec, target)]
        weights = by_class if weights is None else weights * by_class
    return size // spec.shape[spec.axis] if weights is None else weights.sum()


def reduce(xp: ModuleType, spec: Spec, arrays: Arrays, losses: Array) -> Array:
    """Weigh and reduce the records' losses."""
    weights = record_weights(spec, arrays)
    if weights is not None:
        losses = losses * weights
    if spec.reduction == "none":
        return losses
    return losses.sum() / denominator(xp, spec, arrays, weights)
