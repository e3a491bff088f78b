"""Whether two contestants computed the same thing. Accuracy is the tests' business."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.case import Contestant, Judge

# Of the summed error over the summed magnitudes: room for a peer's naive sums and 16-bit steps.
_TOLERANCE = {"float64": 1e-9, "float32": 1e-3, "float16": 1e-2, "bfloat16": 5e-2}
_ENOUGH = 1 << 20  # elements; of a larger result, evenly spaced rows are compared


def parts(result: object) -> tuple:
    return result if isinstance(result, tuple) else (result,)


def sample(result: object) -> list[np.ndarray]:
    """Return the rows to compare of each part of any library's result, in float64."""
    samples = []
    for part in parts(result):
        is_tensor = hasattr(part, "detach")
        part = part.detach() if is_tensor else np.asarray(part)
        if part.ndim:
            part = part[:: max(1, math.prod(part.shape) // _ENOUGH)]
        samples.append(part.double().numpy() if is_tensor else part.astype(np.float64))
    return samples


def disagreement(actual: list[np.ndarray], expected: list[np.ndarray], dtype: str) -> str | None:
    """Return how two `sample`s differ, or None if they agree."""
    shapes = [[part.shape for part in result] for result in (actual, expected)]
    if shapes[0] != shapes[1]:
        return "shapes {} where {} were expected".format(*shapes)
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        differs = ours != theirs  # equal infinities agree
        error = np.abs(np.subtract(ours, theirs, where=differs, out=np.zeros_like(ours))).sum()
        magnitude = np.abs(theirs).sum(where=np.isfinite(theirs))
        # A confident record's loss is 0 to a peer that takes log(1 + tiny).
        if not error <= _TOLERANCE[dtype] * max(magnitude, 1e-2):
            return f"result {index} is off by {error:.3g} in {magnitude:.3g}"
    return None


def agrees_with(reference: Contestant, dtype: str) -> Callable[[Any, Any], Judge]:
    """Return a case's `judge`, which compares each result with that of `reference`."""

    def judge(spec: Any, inputs: Any) -> Judge:
        expected = sample(reference(spec, inputs)())
        return lambda result: disagreement(sample(result), expected, dtype)

    return judge
