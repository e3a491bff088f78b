"""The likelihoods with one loss per element. Every layer's functions are made from this list."""

from fastlik.likelihoods.base import Elementwise
from fastlik.likelihoods.gaussian import Gaussian
from fastlik.likelihoods.poisson import Poisson
from fastlik.likelihoods.student_t import StudentT

__all__ = ["Gaussian", "Poisson", "StudentT"]

ALL: tuple[type[Elementwise], ...] = tuple(globals()[name] for name in __all__)
