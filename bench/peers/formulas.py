"""Formulas that read the same in NumPy, PyTorch and JAX. `xp` is the library's namespace."""

import math
from types import ModuleType
from typing import Any

from bench.cases import Case
from bench.inputs import IGNORE_INDEX, SMOOTHING
from fastlik.__main__ import HALF_LOG_2PI

Array = Any
Arrays = dict[str, Array]


def along_classes(vector: Array, case: Case) -> Array:
    """Shape one value per class to broadcast against the logits."""
    return vector.reshape(-1, *[1] * (len(case.shape) - 1 - case.axis % len(case.shape)))


def safe_labels(xp: ModuleType, case: Case, labels: Array) -> Array:
    """Return labels that can all be used as indices."""
    return xp.where(labels == IGNORE_INDEX, 0, labels) if case.ignored else labels


def class_coefficients(case: Case, arrays: Arrays) -> Array:
    """Return the factor of each `-log p` for a target with the logits' shape."""
    q = arrays["target"]
    if case.smoothing:
        q = (1 - SMOOTHING) * q + SMOOTHING / case.shape[case.axis]
    return q * along_classes(arrays["class_weight"], case) if case.class_weight else q


def record_weights(case: Case, arrays: Arrays) -> Array | None:
    """Return the factor of each record's loss, shaped to broadcast against the losses."""
    weights = arrays.get("sample_weight")
    if case.ignored:
        kept = arrays["target"] != IGNORE_INDEX
        return kept if weights is None else weights * kept
    if weights is not None and case.family == "gaussian_nll":
        return weights.reshape(-1, *[1] * (len(case.shape) - 1))
    return weights


def denominator(xp: ModuleType, case: Case, arrays: Arrays, weights: Array | None) -> Array:
    """Return what the reduction divides by, given `record_weights`."""
    if case.reduction != "mean":
        return 1
    size = math.prod(case.shape)
    if case.family == "gaussian_nll":
        return size if weights is None else weights.sum() * (size // case.shape[0])
    if case.class_weight:
        target, class_weight = arrays["target"], arrays["class_weight"]
        if case.target == "soft":
            by_class = (target * along_classes(class_weight, case)).sum(case.axis)
        else:
            by_class = class_weight[safe_labels(xp, case, target)]
        weights = by_class if weights is None else weights * by_class
    return size // case.shape[case.axis] if weights is None else weights.sum()


def reduce(xp: ModuleType, case: Case, arrays: Arrays, losses: Array) -> Array:
    """Weigh and reduce the records' losses."""
    weights = record_weights(case, arrays)
    if weights is not None:
        losses = losses * weights
    if case.reduction == "none":
        return losses
    return losses.sum() / denominator(xp, case, arrays, weights)


def log_sigma_and_inverse(xp: ModuleType, case: Case, scale: Array) -> tuple[Array, Array]:
    """Return `log(sigma)` and `1 / sigma` from any form of the scale."""
    if case.scale == "sigma":
        return xp.log(scale), 1 / scale
    if case.scale == "var":
        return 0.5 * xp.log(scale), 1 / xp.sqrt(scale)
    log_sigma = scale if case.scale == "log_sigma" else 0.5 * scale
    return log_sigma, xp.exp(-log_sigma)


def gaussian_nll(xp: ModuleType, case: Case, arrays: Arrays) -> Array:
    log_sigma, inverse = log_sigma_and_inverse(xp, case, arrays[case.scale])
    z = (arrays["mean"] - arrays["target"]) * inverse
    return reduce(xp, case, arrays, 0.5 * (z * z) + (log_sigma + HALF_LOG_2PI))
