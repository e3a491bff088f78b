"""The objectives and metrics for LightGBM and XGBoost."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bench.agreement import agrees_with
from bench.boosting import Round, with_numpy
from bench.case import FASTLIK, Call, Case, Setting, lazy
from bench.kernels.draw import CACHE_BYTES, CLASS_COUNTS
from bench.kernels.inputs import SMOOTHING
from bench.limits import copies
from bench.suites import Dice, sweep
from bench.suites.compiled import SWEEP_TARGETS
from fastlik.boosting import cross_entropy_objective, gaussian_objective

SCORES = {"lightgbm": (np.float64, "F"), "xgboost": (np.float32, "C")}
MANY_CLASSES = CLASS_COUNTS[1:-1]  # up to 1,001, since a booster grows a tree for each


class Spec(NamedTuple):
    library: str
    is_metric: bool
    classes: int | None  # None is the Gaussian
    records: int
    options: list[str]

    def __str__(self) -> str:
        loss = (
            f"cross_entropy {self.records}x{self.classes}"
            if self.classes
            else f"gaussian {self.records}"
        )
        return " ".join(
            [self.library, "metric" if self.is_metric else "objective", loss, *self.options]
        )


def _round(spec: Spec) -> Round:
    (library, is_metric, classes, records, chosen), rng = spec, np.random.default_rng(0)
    weight = rng.uniform(0.5, 2, records).astype("f4") if "sample_weight" in chosen else None
    if classes:
        y = rng.integers(classes, size=records).astype("f4")
        options = {
            "label_smoothing": SMOOTHING * ("smoothing" in chosen),
            "class_weight": rng.uniform(0.5, 2, classes) if "class_weight" in chosen else None,
        }
        objective = cross_entropy_objective(library, classes, **options)
        many = 2 if library == "xgboost" else classes / (classes - 1)
        options["hessian_factor"] = many if classes > 2 else 1
    else:
        y = rng.normal(30, 7, records).astype("f4")
        objective = gaussian_objective(library, [23, 37])
        options = {"start": objective.start}
    shape = records if objective.outputs == 1 else (records, objective.outputs)
    scores = rng.standard_normal(shape, "f4").astype(*SCORES[library])
    return Round(scores, y, weight, is_metric, objective, **options)


def _ours(spec: Spec, work: Round) -> Call:
    function = work.objective.metric if spec.is_metric else work.objective
    call = partial(function, work.y, work.scores, work.weight)
    is_named = spec.is_metric and spec.library == "lightgbm"
    return (lambda: call()[1]) if is_named else call


CONTESTANTS = {
    FASTLIK: _ours,
    "NumPy": with_numpy.call,
    "Numba": lazy("bench.boosting.with_numba:serial"),
    "Numba, prange": lazy("bench.boosting.with_numba:in_prange"),
    "JAX": lazy("bench.boosting.with_jax:call"),
    **copies(_ours, lambda work: (work.scores, work.y, work.weight)),
}


@sweep(*SWEEP_TARGETS, count=60, largest=10 * CACHE_BYTES, turn_ms=3)
def boosting_sweep(dice: Dice, largest_bytes: float) -> Case:
    """Drawn objectives and metrics, on scores of each library's type and layout."""
    library = dice.choice(list(SCORES))
    classes = dice.choice([None, 2, dice.choice(MANY_CLASSES)])
    is_metric, record_bytes = dice.chance(0.35), SCORES[library][0]().itemsize * (classes or 2)
    records = dice.log_uniform(largest_bytes / record_bytes)
    applies = {
        "sample_weight": True,
        "class_weight": classes,
        "smoothing": classes,
        "threads=1": True,
    }
    options = [option for option in applies if dice.chance(0.3) and applies[option]]
    spec = Spec(library, is_metric, classes, records, options)
    setting = Setting(cpus=1 if "threads=1" in options else None)
    return Case(spec, _round, CONTESTANTS, agrees_with(with_numpy.call, "float32"), setting=setting)
