"""`NAME_nll` and `NAME_nll_and_grad`, for every likelihood. `python -m tests.stubs` types them."""

from fastlik.likelihoods import ALL

_MADE = [each.kernel(with_gradient=flag) for each in ALL for flag in (False, True)]
globals().update({function.__name__: function for function in _MADE})
__all__ = [function.__name__ for function in _MADE]
