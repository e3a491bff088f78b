"""Logits of an ordinary size are not shifted by their maximum, and the others are.

Neither the choice nor the kernel's guess at it may show in a record's neighbours.
"""

import numpy as np
import pytest

import fastlik as fl

from .arrays import COMPUTING_TYPES, labels_for, lay_out, normal, positive
from .checks import bits, check, check_loss, check_softmaxes
from .oracle import F32, F64

pytestmark = [
    pytest.mark.usefixtures("isa"),
    pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str),
]
# Where a largest logit stops being ordinary, and where its exp would leave the type's range.
EDGES = {F32: [-110, -22, 42, 66], F64: [-886, -177, 500, 532]}
SHAPES = [((70, 3), "C"), ((70, 19), "C"), ((9, 600), "C"), ((70, 50), "F"), ((3, 40_000), "C")]
each_shape = pytest.mark.parametrize(("shape", "order"), SHAPES, ids=str)


@each_shape
def test_both_sides_of_each_edge(dtype, shape, order):
    for edge in EDGES[dtype]:
        x = normal(shape, F64, spread=1)
        x += edge + np.linspace(-2, 2, len(x))[:, None] - x.max(1, keepdims=True)
        x = lay_out(x.astype(dtype), order=order)
        check_softmaxes(x)
        check_loss("cross_entropy", x, labels_for(x), reduction="none")


@pytest.mark.parametrize("largest", [-21, 0, 41, -300, 1000])
def test_labels_at_every_distance_below_the_largest(dtype, largest):
    gaps = np.arange(0, 120 if dtype == F32 else 900, 0.37)
    x = np.stack([largest - gaps, np.full_like(gaps, largest)], axis=1).astype(dtype)
    for label in (0, 1):
        check_loss("cross_entropy", x, np.full(len(x), label), reduction="none")
    check_softmaxes(x)


@pytest.mark.parametrize("ends", [(0, 3), (1, 2), (2, 3), (1, 0)], ids=str)
def test_a_row_that_is_shifted_in_some_segments_only(dtype, ends):
    first, last = (EDGES[dtype][end] for end in ends)
    x = (np.linspace(first - 5, last + 5, 100_000) + normal(100_000, spread=1)).astype(dtype)
    check_softmaxes(x)
    for target in (0, 50_000, 99_999, positive(100_000, dtype)):
        check("cross_entropy_and_grad", x, target, reduction="sum")
    check("cross_entropy_and_grad", x, 7, label_smoothing=0.1, out=x)


@each_shape
@pytest.mark.parametrize("intruder", [1e4, -1e4, np.nan, np.inf, -np.inf])
def test_an_unusual_record_changes_no_bit_of_the_others(dtype, shape, order, intruder):
    x = lay_out(normal(shape, dtype), order=order)
    labels = labels_for(x)

    def others():
        results = fl.cross_entropy_and_grad(x, labels, reduction="none")
        return bits(tuple(a[1:] for a in (*results, fl.softmax(x), fl.log_softmax(x))))

    clean, row = others(), x[0].copy()
    x[0] += intruder
    assert others() == clean
    x[0] = row
    assert others() == clean


@pytest.mark.parametrize("classes", [1, 2, 4, 32, 1024])
def test_probabilities_that_are_floats_come_out_exactly(dtype, classes):
    x = np.repeat(normal((500, 1), dtype, spread=20), classes, axis=1)
    assert (fl.softmax(x[:, :2]) == 1 / min(classes, 2)).all()
    x[:, 1:] = -np.inf
    assert (fl.softmax(x)[:, 0] == 1).all()
    loss, gradient = fl.cross_entropy_and_grad(x, np.zeros(500, int))
    assert loss == 0
    assert not gradient.any()
    assert not fl.cross_entropy_and_grad(x[:, :1], np.zeros(500), label_smoothing=0.2)[1].any()
