"""The defaults: batch size, learning rate, weight decay, and how long to train.

They depend only on the model and the number of records. docs/trainer.md lists them.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastlik.train.categorical import Categorical
from fastlik.train.network import count_weights
from fastlik.train.problem import Problem
from fastlik.train.records import Array
from fastlik.train.settings import Settings

MIN_STEPS, MAX_STEPS = 4_000, 40_000
MIN_EPOCHS, USUAL_EPOCHS, MAX_EPOCHS = 10, 300, 1_000
MAX_WORK = 5e11  # weights times records seen: some seconds on two cores
WARM_UP_STEPS = 100


def default_batch_size(records: int) -> int:
    """The power of two nearest the square root of the records, from 64 to 512."""
    return min(max(1 << round(math.log2(records) / 2), 64), 512)


def default_learning_rate(widths: tuple[int, ...]) -> float:
    """Adam moves every weight by about the rate, so a unit with many inputs needs a lower one."""
    return min(0.01, 8 / widths[0], 2 / max(widths[1:-1], default=1))


def default_weight_decay(
    problem: Problem, optimizer: str, records: int, steps_per_epoch: int
) -> float:
    if not problem.design.hidden:
        return 0.0
    # Logits grow without end on separable classes. Real targets may need fine, large weights.
    decay = 0.02
    if isinstance(problem.design.likelihood, Categorical):
        # A small validation share may hold no hard record, and then does not stop that growth.
        is_split = isinstance(problem.validation, float)
        decay = min(max(200 / records, 0.1), 1.0) if is_split else 0.1
    decay *= min(1, 250 / steps_per_epoch)  # or a long epoch's first records would be forgotten
    # Adam's steps keep their size as gradients shrink, and SGD's do not.
    return decay * (1 if optimizer == "adam" else 0.02)


def default_epochs(widths: tuple[int, ...], batch_size: int, steps_per_epoch: int) -> int:
    affordable_steps = min(MAX_STEPS, MAX_WORK / (count_weights(widths) * batch_size))
    steps = max(MIN_STEPS, min(USUAL_EPOCHS * steps_per_epoch, affordable_steps))
    return min(max(math.ceil(steps / steps_per_epoch), MIN_EPOCHS), MAX_EPOCHS)


@dataclass(frozen=True)
class Plan:
    optimizer: str
    batch_size: int
    learning_rate: float
    weight_decay: float
    epochs: int
    steps_per_epoch: int
    patience: int  # epochs without a better validation score, after which training may stop

    @classmethod
    def make(cls, settings: Settings, problem: Problem, records: int) -> "Plan":
        widths = problem.widths
        batch_size = min(settings.batch_size or default_batch_size(records), records)
        steps_per_epoch = math.ceil(records / batch_size)
        epochs = settings.epochs or default_epochs(widths, batch_size, steps_per_epoch)
        weight_decay = settings.weight_decay
        if weight_decay is None:
            weight_decay = default_weight_decay(
                problem, settings.optimizer, records, steps_per_epoch
            )
        return cls(
            optimizer=settings.optimizer,
            batch_size=batch_size,
            learning_rate=settings.learning_rate or default_learning_rate(widths),
            weight_decay=weight_decay,
            epochs=epochs,
            steps_per_epoch=steps_per_epoch,
            patience=epochs if settings.epochs else max(5, epochs // 3),
        )

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def learning_rates(self, first_step: int, count: int) -> Array:
        """A short climb to the full rate, and half a cosine from there down to 0."""
        steps = np.arange(first_step, first_step + count, dtype=np.float64)
        rates: Array = self.learning_rate * np.cos(steps * (math.pi / 2 / self.steps)) ** 2
        warm_up = min(WARM_UP_STEPS, self.steps / 20)
        if first_step < warm_up:
            rates *= np.minimum(1, (steps + 1) / warm_up)
        return rates
