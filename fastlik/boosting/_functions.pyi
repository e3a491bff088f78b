# Written by `python -m tests.stubs`.
# fmt: off
from numpy.typing import ArrayLike

from fastlik.boosting.elementwise import ElementwiseObjective
from fastlik.boosting.objective import Library

__all__ = ['gaussian_objective', 'poisson_objective', 'student_t_objective']

def gaussian_objective(library: Library, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> ElementwiseObjective: ...
def poisson_objective(library: Library, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> ElementwiseObjective: ...
def student_t_objective(library: Library, y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> ElementwiseObjective: ...
