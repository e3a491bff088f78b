"""fastlik's kernels for PyTorch: drop-ins for its losses, and `NAME_nll` for each likelihood.

Whatever the kernels do not cover or do not accept is handed to PyTorch, whose own result or error
comes back.
"""

from fastlik._extras import require

require("torch", "torch")

from fastlik.torch import _functions
from fastlik.torch._cross_entropy import CrossEntropyLoss, cross_entropy
from fastlik.torch._functions import *
from fastlik.torch._gaussian_nll_loss import GaussianNLLLoss, gaussian_nll_loss
from fastlik.torch._linear import LinearCrossEntropyLoss, linear_cross_entropy

__all__ = [
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "LinearCrossEntropyLoss",
    "cross_entropy",
    "gaussian_nll_loss",
    "linear_cross_entropy",
]
__all__ += _functions.__all__
