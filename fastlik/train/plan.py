"""The defaults: batch size, learning rate, weight decay, and how long to train."""

import math
from dataclasses import dataclass

import numpy as np

from fastlik.train.records import Array
from fastlik.train.settings import Settings

TUNE = dict(
    lr=3e-3, wd=0.1, batch=64, steps=20000, min_steps=4000, epochs=300, patience=1e9, warm=100
)


@dataclass(frozen=True)
class Plan:
    optimizer: str
    batch_size: int
    learning_rate: float
    weight_decay: float
    epochs: int
    steps_per_epoch: int
    patience: float  # epochs without a better validation score after which to stop

    @classmethod
    def make(cls, settings: Settings, widths: tuple[int, ...], records: int) -> "Plan":
        T = TUNE
        batch_size = min(settings.batch_size or T["batch"], records)
        steps_per_epoch = math.ceil(records / batch_size)
        epochs = settings.epochs or math.ceil(
            max(T["min_steps"], min(T["steps"], T["epochs"] * steps_per_epoch)) / steps_per_epoch
        )
        return cls(
            settings.optimizer,
            batch_size,
            settings.learning_rate or T["lr"],
            T["wd"] if settings.weight_decay is None else settings.weight_decay,
            epochs,
            steps_per_epoch,
            math.inf if settings.epochs else T["patience"],
        )

    def learning_rates(self, first_step: int, count: int) -> Array:
        """Half a cosine, from the full rate down to 0."""
        steps = np.arange(first_step, first_step + count)
        angles = steps * (math.pi / 2 / (self.epochs * self.steps_per_epoch))
        return self.learning_rate * np.cos(angles) ** 2 * np.minimum(1, (steps + 1) / TUNE["warm"])
