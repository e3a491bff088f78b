"""One fitted network."""

from dataclasses import dataclass

import numpy as np

from fastlik import _core
from fastlik.train.data.records import Array
from fastlik.train.heads.base import Head


@dataclass(eq=False)
class Member:
    network: _core.Network
    head: Head
    history: dict[str, list[float]]

    def raw_weights(self) -> list[tuple[Array, Array]]:
        layers = [layer.astype(np.float64) for layer in self.network.layers()]
        first = layers[0]
        first[:-1] *= self.network.scale[:, None]
        first[-1] -= self.network.centre @ first[:-1]
        pairs = [(layer[:-1], layer[-1]) for layer in layers]
        return [*pairs[:-1], self.head.in_raw_units(*pairs[-1])]
