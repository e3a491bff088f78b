"""PyTorch's cross-entropy and Gaussian losses, with its signatures, on fastlik's kernels.

Whatever the kernels do not cover or do not accept is handed to PyTorch, whose own result or error
comes back.
"""

from fastlik._extras import require

require("torch", "torch")

from fastlik.torch._cross_entropy import CrossEntropyLoss, cross_entropy  # noqa: E402
from fastlik.torch._gaussian import GaussianNLLLoss, gaussian_nll_loss  # noqa: E402
from fastlik.torch._linear import LinearCrossEntropyLoss, linear_cross_entropy  # noqa: E402

__all__ = [
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "LinearCrossEntropyLoss",
    "cross_entropy",
    "gaussian_nll_loss",
    "linear_cross_entropy",
]
