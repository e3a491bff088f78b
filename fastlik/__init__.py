"""Fused likelihoods and their gradients on the CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from fastlik import _functions, likelihoods
from fastlik._core import (
    cross_entropy,
    cross_entropy_and_grad,
    linear_cross_entropy,
    linear_cross_entropy_and_grad,
    log_softmax,
    logsumexp,
    release_memory,
    softmax,
)
from fastlik._functions import *
from fastlik._runtime import __version__ as __version__
from fastlik._runtime import get_num_threads, info, set_num_threads
from fastlik.likelihoods import *

if TYPE_CHECKING:
    from fastlik.train import MLP, Categorical, Ensemble, load

__all__ = [
    "MLP",
    "Categorical",
    "Ensemble",
    "cross_entropy",
    "cross_entropy_and_grad",
    "get_num_threads",
    "info",
    "linear_cross_entropy",
    "linear_cross_entropy_and_grad",
    "load",
    "log_softmax",
    "logsumexp",
    "release_memory",
    "set_num_threads",
    "softmax",
]
__all__ += _functions.__all__
__all__ += likelihoods.__all__


def __getattr__(name: str) -> Any:
    # The public names that are not imported above are the trainer's, which loads on first use.
    if name in __all__:
        return getattr(importlib.import_module("fastlik.train"), name)
    raise AttributeError(f"module 'fastlik' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
