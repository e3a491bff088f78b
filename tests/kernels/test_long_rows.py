"""Rows long enough to be cut into segments, whose partial results are merged."""

import numpy as np
import pytest

from .arrays import COMPUTING_TYPES, FLOAT_TYPES, labels_for, lay_out, normal, positive
from .checks import check, check_loss, check_softmaxes

pytestmark = pytest.mark.usefixtures("isa")
CLASSES = 70_001
# Both ends, and both sides of the powers of two at which a segment may end.
POSITIONS = [0, 4095, 4096, 16_384, 32_767, 65_536, CLASSES - 1]


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
@pytest.mark.parametrize("shape", [(1, 262_144), (3, 8193), (2, 16_384)], ids=str)
def test_long_rows(dtype, shape):
    x = normal(shape, dtype)
    check("cross_entropy_and_grad", x, labels_for(x), out=x)
    check("log_softmax", x, out=x)


@pytest.mark.parametrize("layout", [{}, {"steps": (-2,)}, {"order": "F"}], ids=str)
def test_every_option(layout):
    x = lay_out(normal((3, 40_003)), **layout)
    labels, soft = np.array([40_002, -100, 5]), positive(x.shape, x.dtype)
    soft[1] = 0
    options = {"class_weight": positive(40_003), "sample_weight": positive(3)}
    check_softmaxes(x)
    for target in (labels, soft):
        check_loss("cross_entropy", x, target, **options)
        check("cross_entropy_and_grad", x, target, label_smoothing=0.1, out=x, **options)


@pytest.mark.parametrize("margin", [0, 50])
def test_the_label_in_any_segment(margin):
    x = normal((len(POSITIONS), CLASSES))
    x[np.arange(len(POSITIONS)), POSITIONS] += margin
    check_loss("cross_entropy", x, POSITIONS, reduction="none")
    check("cross_entropy_and_grad", x[-2], POSITIONS[-2])


@pytest.mark.parametrize("label", [0, 1, CLASSES - 1])
def test_the_maximum_tied_across_segments(label):
    x = normal(CLASSES)
    x[POSITIONS] = 40
    check_loss("cross_entropy", x, label)
    check_softmaxes(x)


@pytest.mark.parametrize(
    "kept",
    [slice(0), slice(1), slice(-1, None), slice(30_000, 30_100), slice(0, None, 69_000)],
    ids=str,
)
@pytest.mark.parametrize("fill", [-np.inf, -1e4])
def test_segments_that_are_wholly_masked(kept, fill):
    x, soft = np.full(CLASSES, fill, np.float32), np.zeros(CLASSES, np.float32)
    x[kept], soft[kept] = normal(CLASSES)[kept], 1
    check_softmaxes(x)
    for logits, target in (x, x.argmax()), (x, 20_000), (x[None], soft[None]):
        check("cross_entropy_and_grad", logits, target, reduction="sum")


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("masked", [False, True])
def test_nan_or_infinity_in_any_segment(poison, masked):
    x = normal((4, CLASSES))
    x[:, 1:] -= np.inf if masked else 0
    x[[0, 1, 2], [1, 32_768, CLASSES - 1]] = poison
    check_softmaxes(x)
    check("cross_entropy_and_grad", x, [0, 0, 0, 0], reduction="none")


@pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str)
@pytest.mark.parametrize(
    ("shape", "order"), [((1, 100_000), "C"), ((3, 3000), "C"), ((17, 3000), "F")], ids=str
)
def test_equal_terms_do_not_pile_up_rounding_errors(dtype, shape, order):
    x = lay_out(np.full(shape, -0.37, dtype), order=order)
    x[:, 0] = 0
    check("softmax", x)
    check("cross_entropy_and_grad", x, np.full(shape, 0.1, dtype), reduction="none")
