"""The cases of `python -m bench.integrations_sweep boosting`: one round's objective or metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench.inputs import SMOOTHING
from bench.integrations_boosting_peers import Round, jax_call, numba_calls, numpy_call
from bench.integrations_sweep import Contest
from bench.sweep import CLASS_COUNTS, Dice
from fastlik.boosting import cross_entropy_objective, gaussian_objective

SCORES = {"lightgbm": (np.float64, "F"), "xgboost": (np.float32, "C")}
MOST_CLASSES = 1_001  # a booster grows a tree for each, every round


@dataclass(frozen=True)
class BoostingCase:
    library: str
    is_metric: bool
    classes: int | None  # None is the Gaussian
    records: int
    sample_weight: bool
    class_weight: bool
    smoothing: bool
    threads: int | None

    def __str__(self) -> str:
        likelihood = f"cross_entropy {self.records}x{self.classes}"
        words = [
            self.library,
            "metric" if self.is_metric else "objective",
            likelihood if self.classes else f"gaussian {self.records}",
            *(key for key in ("sample_weight", "class_weight", "smoothing") if getattr(self, key)),
            *([f"threads={self.threads}"] if self.threads else []),
        ]
        return " ".join(words)

    def contest(self) -> Contest:
        rng = np.random.default_rng(0)
        weight = rng.uniform(0.5, 2, self.records).astype("f4") if self.sample_weight else None
        if self.classes:
            y = rng.integers(self.classes, size=self.records).astype("f4")
            options = {
                "label_smoothing": SMOOTHING * self.smoothing,
                "class_weight": rng.uniform(0.5, 2, self.classes) if self.class_weight else None,
            }
            objective = cross_entropy_objective(self.library, self.classes, **options)
            many = 2 if self.library == "xgboost" else self.classes / (self.classes - 1)
            options["hessian_factor"] = many if self.classes > 2 else 1
        else:
            y = rng.normal(30, 7, self.records).astype("f4")
            objective = gaussian_objective(self.library, [23, 37])
            options = {"start": objective.start}
        shape = self.records if objective.outputs == 1 else (self.records, objective.outputs)
        scores = rng.standard_normal(shape, "f4").astype(*SCORES[self.library])

        work = Round(scores, y, weight, self.is_metric, **options)
        peers = {"NumPy": numpy_call(work), **numba_calls(work), "JAX": jax_call(work)}
        ours = partial(objective.metric if self.is_metric else objective, y, scores, weight)
        is_named = self.is_metric and self.library == "lightgbm"
        return Contest(
            (lambda: ours()[1]) if is_named else ours,
            peers,
            expected=peers["NumPy"](),
            dtype="float32",
            bytes_read=scores.nbytes + y.nbytes * (1 + self.sample_weight),
            bytes_written=[] if self.is_metric else [4 * scores.size] * 2,
        )


def draw_cases(seed: int, largest_bytes: float) -> Iterator[BoostingCase]:
    """Yield cases without end. The number of records is log-uniform, from one upwards."""
    dice = Dice(seed)
    many = [count for count in CLASS_COUNTS if 2 < count <= MOST_CLASSES]
    while True:
        library = dice.choice(list(SCORES))
        classes = dice.choice([None, 2, dice.choice(many)])
        record_bytes = np.dtype(SCORES[library][0]).itemsize * (classes or 2)
        yield BoostingCase(
            library,
            is_metric=dice.chance(0.35),
            classes=classes,
            records=dice.log_uniform(largest_bytes / record_bytes),
            sample_weight=dice.chance(0.3),
            class_weight=dice.chance(0.3) and bool(classes),
            smoothing=dice.chance(0.3) and bool(classes),
            threads=1 if dice.chance(0.3) else None,
        )
