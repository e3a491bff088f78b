"""The defaults: batch size, learning rate, weight decay, and how long to train.

docs/trainer.md lists them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastlik.train.categorical import Categorical
from fastlik.train.data.records import Array
from fastlik.train.fit.problem import Problem, Split
from fastlik.train.network import count_weights
from fastlik.train.settings import Settings

MIN_STEPS, MAX_STEPS = 4_000, 40_000
MIN_EPOCHS, USUAL_EPOCHS, MAX_EPOCHS = 10, 300, 1_000
MAX_CROSS_VALIDATED_EPOCHS = 500
MAX_WORK = 5e11  # weights times records seen: some seconds on two cores
WARM_UP_STEPS = 100
MIN_CLIP = 20
NOISE_DECAY, MAX_NOISE_DECAY = 1.5, 3.0  # for pure noise: at 1,000 records, and at any number
RARITY_SHARE, MAX_INPUT_DECAY = 0.25, 30.0
RESTART_EPOCHS_SHARE, RESTART_INPUT_GAIN = 0.4, 0.1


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
    return max(math.ceil(steps / steps_per_epoch), MIN_EPOCHS)


def default_patience(epochs: int) -> int:
    return max(5, epochs // 3)


@dataclass(frozen=True)
class Plan:
    optimizer: str
    batch_size: int
    learning_rate: float
    weight_decay: float
    clip: float  # the most that a record's gradient may be, in typical ones
    epochs: int
    steps_per_epoch: int
    patience: int  # epochs without a better validation score, after which training may stop
    may_restart: bool
    input_decays: Array | None = None  # for each input's weights, in place of `weight_decay`
    input_gain: float = 1.0  # multiplies the first layer's starting weights

    @classmethod
    def make(cls, settings: Settings, problem: Problem, split: Split) -> "Plan":
        widths, records = problem.widths, len(split.train.rows)
        batch_size = min(settings.batch_size or default_batch_size(records), records)
        steps_per_epoch = math.ceil(records / batch_size)
        most = MAX_EPOCHS if len(split.folds) < 2 else MAX_CROSS_VALIDATED_EPOCHS
        epochs = settings.epochs or min(default_epochs(widths, batch_size, steps_per_epoch), most)
        weight_decay = settings.weight_decay
        if weight_decay is None:
            weight_decay = default_weight_decay(
                problem, settings.optimizer, records, steps_per_epoch
            )
        is_open = settings.epochs is None and settings.weight_decay is None
        return cls(
            optimizer=settings.optimizer,
            batch_size=batch_size,
            learning_rate=settings.learning_rate or default_learning_rate(widths),
            weight_decay=weight_decay,
            # Such a gradient's square is as large as a quarter of all the others' together.
            clip=max(MIN_CLIP, math.sqrt(records) / 2),
            epochs=epochs,
            steps_per_epoch=steps_per_epoch,
            patience=epochs if settings.epochs else default_patience(epochs),
            may_restart=is_open and settings.optimizer == "adam" and bool(problem.design.hidden),
        )

    def for_records(self, records: int) -> "Plan":
        """The same number of epochs, over other records."""
        batch_size = min(self.batch_size, records)
        return replace(self, batch_size=batch_size, steps_per_epoch=math.ceil(records / batch_size))

    def regularised(self, problem: Problem, unexplained: float) -> "Plan":
        """A second start, for data on which this plan overfitted, with that share left unexplained.

        From small first weights a network learns the linear trend before anything else. Adam moves
        a rare category's weights as fast as any, on far less evidence, so they decay faster.
        """
        size = math.sqrt(1000 / len(problem.records.rows))
        decay = unexplained * min(NOISE_DECAY * size, MAX_NOISE_DECAY)
        rarity = 1 + RARITY_SHARE * (1 / problem.input_variances - 1)
        epochs = math.ceil(RESTART_EPOCHS_SHARE * self.epochs)
        return replace(
            self,
            weight_decay=decay,
            epochs=epochs,
            patience=default_patience(epochs),
            may_restart=False,
            input_decays=np.minimum(decay * rarity, MAX_INPUT_DECAY),
            input_gain=RESTART_INPUT_GAIN,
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
