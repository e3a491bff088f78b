"""No tail reads or writes outside its array: a protected page there would end the process."""

import numpy as np
import pytest

import fastlik as fl

from .arrays import FLOAT_TYPES, labels_for, lay_out, normal, positive
from .checks import bits

pytestmark = [
    pytest.mark.usefixtures("isa"),
    pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str),
    pytest.mark.parametrize("side", ["start", "end"]),
    pytest.mark.parametrize(
        "layout", [{}, {"order": "F"}, {"steps": (2,)}, {"steps": (-1, -1)}], ids=str
    ),
]


def assert_guards_change_nothing(run, layout, side, *shapes):
    guarded = run(lambda values: lay_out(values, **layout, guard=side), *shapes)
    assert guarded == run(lambda values: lay_out(values, **layout), *shapes)


def test_categorical(dtype, side, layout):
    def run(place, shape):
        values = normal(shape, dtype)
        x, out, soft = place(values), place(values), place(positive(shape, dtype))
        labels = place(labels_for(x).astype([np.int64, np.uint8, np.int32][shape[1] % 3]))
        options = {
            "sample_weight": place(positive(shape[0], dtype)),
            "class_weight": place(positive(shape[1], dtype)),
            "label_smoothing": 0.1,
        }
        return [
            bits(fl.cross_entropy_and_grad(x, labels, out=out)),
            bits(fl.cross_entropy_and_grad(x, labels, out=out, **options)),
            bits(fl.cross_entropy_and_grad(x, soft, out=out, **options)),
            bits(fl.cross_entropy(x, labels)),
            bits(fl.softmax(x, out=out)),
            bits(fl.log_softmax(x, out=out)),
            bits(fl.logsumexp(x, axis=1)),
        ]

    few_classes = [(records, k) for k in (2, 3, 5, 10, 17, 31) for records in (1, 16, 19)]
    for shape in [*few_classes, (32, 8), (3, 33), (2, 47), (17, 65), (1, 20_001)]:
        assert_guards_change_nothing(run, layout, side, shape)


def test_gaussian(dtype, side, layout):
    def run(place, shape, scale_shape):
        mean, target = place(normal(shape, dtype)), place(normal(shape, dtype, seed=5))
        scale, weights = place(positive(scale_shape, dtype)), place(positive(shape[0], dtype))
        out = place(mean), place(scale)
        return [
            bits(fl.gaussian_nll_and_grad(mean, target, sigma=scale, out=out)),
            bits(fl.gaussian_nll(mean, target, log_var=scale, sample_weight=weights)),
        ]

    for shape in [(1,), (3,), (15,), (16,), (17,), (1027,), (19, 3), (3, 19)]:
        for scale_shape in {shape, (), shape[-1:], (*shape[:-1], 1)}:
            assert_guards_change_nothing(run, layout, side, shape, scale_shape)
