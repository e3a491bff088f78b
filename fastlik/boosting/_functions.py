"""`NAME_objective`, for every likelihood. `python -m tests.stubs` types them."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from fastlik.boosting.elementwise import ElementwiseObjective, find_start
from fastlik.boosting.gaussian import GaussianObjective
from fastlik.boosting.objective import Library
from fastlik.likelihoods import ALL
from fastlik.likelihoods.base import Elementwise

DOCSTRING = """`fastlik.{name}_nll` as an objective, with the Fisher information as its Hessian.

`library` is "lightgbm" or "xgboost". `y` is the training target, from which the starting model is
taken; the booster is given `y` as it is. Pass the booster's raw output to `parameters`.
"""


def _make(likelihood: Elementwise) -> Callable[..., ElementwiseObjective]:
    is_gaussian = likelihood == GaussianObjective.likelihood
    kind = GaussianObjective if is_gaussian else ElementwiseObjective

    def objective(
        library: Library, y: ArrayLike, *, sample_weight: ArrayLike | None = None
    ) -> ElementwiseObjective:
        return kind(library, likelihood, find_start(likelihood, y, sample_weight))

    objective.__name__ = objective.__qualname__ = f"{likelihood.name}_objective"
    objective.__doc__ = DOCSTRING.format(name=likelihood.name)
    return objective


_MADE = [_make(each()) for each in ALL]
globals().update({function.__name__: function for function in _MADE})
__all__ = [function.__name__ for function in _MADE]
