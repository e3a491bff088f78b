"""A fitted model: the equal mixture of one network or several, applied to checked records."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fastlik import _core
from fastlik.train.data.records import (
    Array,
    Result,
    check_lengths,
    explain_bad_input,
    map_blocks,
    spans,
)
from fastlik.train.data.scaling import Scaling
from fastlik.train.data.schema import Schema
from fastlik.train.member import Member
from fastlik.train.network import limit_copy, records_by_work, records_per_call


class Predictor:
    """All that `fit` learns. A model swaps it whole, so it is never seen half changed."""

    def __init__(self, schema: Schema, members: list[Member]) -> None:
        self.schema = schema
        self.members = members
        self.head = members[0].head.joined([member.head for member in members])
        self.stack = _core.Stack([member.network for member in members], refuses_overflow=True)
        networks = self.stack.networks
        self.block_size = records_per_call(networks)
        self.in_place_block_size = self.block_size if members[1:] else records_by_work(networks)
        self.gradient_block_size = records_per_call(networks, 2, self.stack.tape_length)

    def read(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        x, target = self.schema.read(X), self.head.encode(y)
        check_lengths(x, target, "y")
        return x, target

    def map(
        self, answer: Callable[..., Result], x: Array, *others: Array, in_place: bool = False
    ) -> Result:
        """`answer(outputs, *others)`, found a block of records at a time.

        An answer that is `in_place` overwrites a lone network's outputs, which need no other room.
        """
        apply = self.stack.apply
        try:
            size = self.in_place_block_size if in_place else self.block_size
            if len(x) == 1 or len(x) <= (size := limit_copy(size, x)):
                return answer(apply(x), *others)
            return map_blocks(lambda x, *others: answer(apply(x), *others), size, x, *others)
        except _core.NonFiniteInput:
            raise explain_bad_input(x, "X", self.schema.columns) from None

    def transform(self, x: Array) -> Array:
        network = self.members[0].network
        try:
            return Scaling(network.centre, network.scale, network.fences).squash(x)
        except _core.NonFiniteInput:
            raise explain_bad_input(x, "X", self.schema.columns) from None

    def log_likelihood(self, outputs: Array, target: Array) -> Array:
        each = self.head.log_likelihoods(outputs, target)
        mixed: Array = (
            each[0] if len(each) == 1 else _core.logsumexp(each, axis=0) - math.log(len(each))
        )
        return mixed

    def score_and_predict(self, outputs: Array, target: Array) -> tuple[Array, Array]:
        return self.log_likelihood(outputs, target), self.head.predict(outputs)

    def input_gradient(self, x: Array, target: Array) -> Array:
        """Each member's counts by its share of the record's likelihood."""
        stack, d_x = self.stack, np.empty(x.shape)
        try:
            for span in spans(len(x), limit_copy(self.gradient_block_size, x)):
                block = x[span]
                tape = stack.new_tape(len(block))
                outputs = stack.apply(block, None, 0, tape)
                each, d_outputs = self.head.log_likelihoods_and_gradients(outputs, target[span])
                shares = None if len(each) == 1 else _core.softmax(each, axis=0, out=each)
                stack.backpropagate(block, tape, d_outputs, shares, d_x[span])
        except _core.NonFiniteInput:
            raise explain_bad_input(x, "X", self.schema.columns) from None
        return d_x
