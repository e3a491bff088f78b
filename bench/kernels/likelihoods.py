"""The likelihoods that have a loss per element. An entry here gives one all its contestants."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from fastlik.__main__ import HALF_LOG_2PI

Array = Any
Arrays = dict[str, Array]  # by the names of fastlik's arguments


class Likelihood(NamedTuple):
    parameters: tuple[str, ...]
    target: Callable[[np.ndarray], np.ndarray]  # from standard normal draws
    # `losses(xp, special, arrays)`, for PyTorch and JAX to differentiate.
    losses: Callable[[ModuleType, ModuleType, Arrays], Array]
    # `by_hand(arrays, upstream)` in NumPy: the losses and, given `upstream`, each gradient.
    by_hand: Callable[[Arrays, Array | None], tuple]


def sum_to(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Sum a gradient back to the shape of a parameter that was broadcast."""
    if shape == array.shape:
        return array
    if not shape:
        return array.sum()
    if len(shape) == array.ndim:
        return np.einsum("ij->i", array)[:, None]
    # A sum down the columns is not pairwise, and float32 would drift over millions of rows.
    return np.einsum("ij->j", array, dtype=np.float64).astype(array.dtype)


def _gaussian_scale(xp: ModuleType, arrays: Arrays) -> tuple[str, Array, Array]:
    """Return the form that the scale is given in, `log(sigma)` and `1 / sigma`."""
    if "sigma" in arrays:
        return "sigma", xp.log(arrays["sigma"]), 1 / arrays["sigma"]
    if "var" in arrays:
        return "var", 0.5 * xp.log(arrays["var"]), 1 / xp.sqrt(arrays["var"])
    form = "log_sigma" if "log_sigma" in arrays else "log_var"
    log_sigma = arrays[form] if form == "log_sigma" else 0.5 * arrays[form]
    return form, log_sigma, xp.exp(-log_sigma)


def _gaussian_losses(xp: ModuleType, _special: ModuleType, arrays: Arrays) -> Array:
    _, log_sigma, inverse = _gaussian_scale(xp, arrays)
    z = (arrays["mean"] - arrays["target"]) * inverse
    return 0.5 * (z * z) + (log_sigma + HALF_LOG_2PI)


def _gaussian_by_hand(arrays: Arrays, upstream: Array | None) -> tuple:
    form, log_sigma, inverse = _gaussian_scale(np, arrays)
    z = arrays["mean"] - arrays["target"]
    z *= inverse
    losses = np.square(z, out=z) if upstream is None else z * z
    d_scale = None if upstream is None else 1 - losses
    losses *= 0.5
    losses += log_sigma + HALF_LOG_2PI
    if upstream is None:
        return (losses,)
    z *= inverse * upstream
    d_scale *= upstream if form.endswith("sigma") else 0.5 * upstream
    d_scale = sum_to(d_scale, arrays[form].shape)
    if not form.startswith("log"):
        d_scale /= arrays[form]
    return losses, sum_to(z, arrays["mean"].shape), d_scale


LIKELIHOODS = {
    # The target is off-centre, or a summed gradient would cancel and could not be compared.
    "gaussian_nll": Likelihood(
        ("mean", "log_sigma"), lambda z: z + 4, _gaussian_losses, _gaussian_by_hand
    ),
}
