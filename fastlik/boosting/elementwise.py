"""Any elementwise likelihood as an objective, with a score for each of its parameters.

The scores are added to the best constant model's parameters, for the *scaled* target. Scores of 0
are then that model, which neither library would fit for a custom objective. And the Hessians start
near 1 whatever the target's units, whereas 1 / sigma^2 in raw units can be so far below a booster's
minimum per leaf that no tree ever splits.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlik import _core
from fastlik.boosting.objective import Derivatives, Library, Objective, read_training_target
from fastlik.likelihoods.base import Elementwise

# One outlier can make a leaf's step in a log scale enormous, while the way back is at most 1/2 per
# round.
MAX_STEP = 2.0
FLOAT32 = np.finfo(np.float32)


class ElementwiseObjective(Objective):
    """Made by `NAME_objective`.

    `start` is the target's centre and scale, and then any parameters that scores of 0 stand for.
    """

    likelihood: Elementwise

    def __init__(self, library: Library, likelihood: Elementwise, start: tuple[float, ...]) -> None:
        super().__init__(library, outputs=len(likelihood.units))
        self.likelihood, self.start = likelihood, start

    @cached_property
    def _description(self) -> _core.Description:
        return self.likelihood.description()

    @property
    def name(self) -> str:
        return f"{self.likelihood.name}_nll"

    @property
    def params(self) -> dict[str, Any]:
        own = {"num_target": self.outputs, "base_score": 0.0} if self.library == "xgboost" else {}
        return super().params | own | {"max_delta_step": MAX_STEP}

    def parameters(self, scores: ArrayLike) -> dict[str, np.ndarray]:
        """A fitted booster's raw scores as parameters in y's units, under the kernel's names."""
        centre, scale, *constant = self.start
        columns = read_scores(scores, self.outputs).T + np.reshape(constant or 0, (-1, 1))
        values = self.likelihood.in_raw_units(list(columns), centre, scale)
        return dict(zip(self.likelihood.description().parameters, values, strict=True))

    def derivatives(self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> Derivatives:
        return _core.boost_elementwise(scores, y, weight, True, self._description, None, self.start)

    def mean_loss(self, scores: ArrayLike, y: ArrayLike, weight: ArrayLike | None) -> float:
        return _core.boost_elementwise(
            scores, y, weight, False, self._description, None, self.start
        )


def read_scores(scores: ArrayLike, outputs: int) -> np.ndarray:
    values = _core.as_numeric(scores, "scores").astype(np.float64, copy=False)
    values = values[:, None] if values.ndim == outputs == 1 else values
    if values.ndim != 2 or values.shape[1] != outputs:
        raise ValueError(
            f"scores has shape {values.shape}: pass the booster's (n, {outputs}) predictions"
        )
    return values


def find_start(
    likelihood: Elementwise, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[float, ...]:
    """Rounded to the float32 that derivatives are computed in. Parameters all 0 are left out."""
    target, weight = read_training_target(y, sample_weight)
    domain = likelihood.description().target_domain
    for bad, rule in (
        (~(abs(target) <= FLOAT32.max), "finite in the float32 that boosters keep labels in"),
        (domain.excludes(target) & (weight > 0), domain.words),
    ):
        if bad.any():
            index = int(np.argmax(bad))
            raise ValueError(
                f"y[{index}] is {target[index]}, which is not {rule}: drop or mend that record"
            )
    column, weight = target[weight > 0, None], weight[weight > 0]
    centre, scale = (each.item() for each in likelihood.scaling(column, weight))
    if scale <= max(100 * FLOAT32.eps * abs(centre), FLOAT32.tiny):
        raise ValueError(
            f"y has centre {centre:g} and spread {scale:g}, which is constant or nearly so in the "
            "float32 that boosters keep labels in: subtract an offset from it, or scale it"
        )
    constant = np.ravel(likelihood.best_constant((column - centre) / scale, weight))
    return tuple(np.array([centre, scale, *(constant if constant.any() else ())], "f4").tolist())
