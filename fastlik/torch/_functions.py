"""`NAME_nll`, for every likelihood. `python -m tests.stubs` types them."""

from fastlik.likelihoods import ALL
from fastlik.torch._nll import make_function

_MADE = [make_function(each) for each in ALL]
globals().update({function.__name__: function for function in _MADE})
__all__ = [function.__name__ for function in _MADE]
