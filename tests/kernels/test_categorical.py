"""Cross-entropy and the softmax family, path by path, against the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl

from .arrays import (
    COMPUTING_TYPES,
    FLOAT_TYPES,
    INTEGER_TYPES,
    LAYOUTS,
    REDUCTIONS,
    labels_for,
    lay_out,
    normal,
    positive,
)
from .checks import bits, check, check_loss, check_softmaxes

pytestmark = pytest.mark.usefixtures("isa")
computing_types = pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str)
float_types = pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
# Lanes across records, lanes along classes, and a class axis that is not the innermost.
paths = pytest.mark.parametrize(
    ("shape", "order"), [((37, 3), "C"), ((37, 19), "C"), ((21, 75), "C"), ((37, 75), "F")], ids=str
)


def check_everything(x, labels, axis=-1):
    check_softmaxes(x, axis)
    check_loss("cross_entropy", x, labels, axis=axis, reduction="none")
    check("cross_entropy_and_grad", x, labels, axis=axis, label_smoothing=0.1)


@float_types
def test_every_tail_of_classes(dtype):
    for classes in [*range(1, 70), 127, 128, 129, 255, 257, 1001]:
        x = normal((19 if classes < 70 else 3, classes), dtype, seed=classes)
        check_everything(x, labels_for(x))


@computing_types
@pytest.mark.parametrize(("classes", "order"), [(2, "C"), (10, "C"), (40, "F")])
def test_every_tail_of_records(dtype, classes, order):
    for records in [*range(1, 35), 63, 65, 255, 257, 1025]:
        x = lay_out(normal((records, classes), dtype, seed=records), order=order)
        check("cross_entropy_and_grad", x, labels_for(x), reduction="none")


@computing_types
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_axis_of_every_layout(dtype, layout):
    x = lay_out(normal((3, 35, 2, 6), dtype), **LAYOUTS[layout])
    for axis in range(x.ndim):
        check_everything(x, lay_out(labels_for(x, axis), **LAYOUTS[layout]), axis)
        soft = lay_out(positive(x.shape, dtype), **LAYOUTS[layout])
        check("cross_entropy_and_grad", x, soft, axis=axis)


@pytest.mark.parametrize("axis", [None, (0,), (0, 1), (2, 0), (-1, 1), (0, 1, 2)], ids=str)
def test_several_axes_at_once(axis):
    for order in "CF":
        x = lay_out(normal((4, 5, 18)), order=order)
        check_softmaxes(x, axis)
        check("logsumexp", x, axis=axis, keepdims=True)


def test_default_axes():
    x = normal((4, 5, 6))
    for name in ("softmax", "log_softmax", "logsumexp"):
        check(name, x)


@computing_types
@paths
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_every_combination_of_options(dtype, shape, order, reduction):
    x = lay_out(normal(shape, dtype), order=order)
    labels, soft = labels_for(x), positive(shape, dtype)
    labels[::5], soft[::5], soft[:, 1] = -100, 0, 0
    weights = positive(shape[0]) - (reduction != "mean")
    weights[::7] = 0
    for target in (labels, soft):
        for sample_weight in (None, weights):
            for class_weight in (None, positive(shape[1])):
                for smoothing in (0.0, 0.2, 1.0):
                    check_loss(
                        "cross_entropy",
                        x,
                        target,
                        reduction=reduction,
                        sample_weight=sample_weight,
                        class_weight=class_weight,
                        label_smoothing=smoothing,
                    )


@computing_types
@paths
def test_tiny_losses_keep_their_digits(dtype, shape, order):
    x = lay_out(normal(shape, dtype, spread=1), order=order)
    labels = labels_for(x)
    margins = np.linspace(5, -1.1 * np.log(np.finfo(dtype).tiny), shape[0])
    x[np.arange(shape[0]), labels] += margins
    check_everything(x, labels)
    check_loss("cross_entropy", x, np.eye(shape[1])[labels], reduction="none")


@computing_types
@paths
@pytest.mark.parametrize(("spread", "offset"), [(30, 0), (1e4, 0), (1, 1e6), (1, -1e6), (0, 1e30)])
def test_wide_and_offset_logits(dtype, shape, order, spread, offset):
    x = lay_out(normal(shape, dtype, spread) + dtype.type(offset), order=order)
    check_everything(x, labels_for(x))


@float_types
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("classes", [2, 7, 17, 32, 37, 70])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_nan_or_infinity_in_any_position_spoils_only_its_row(dtype, order, classes, poison):
    clean = lay_out(normal((2 * classes + 1, classes), dtype), order=order)
    x, labels = clean.copy(order), labels_for(clean)
    x[1::2][np.diag_indices(classes)] = poison
    check_everything(x, labels)
    spoilt = fl.cross_entropy_and_grad(x, labels, reduction="none")
    unspoilt = fl.cross_entropy_and_grad(clean, labels, reduction="none")
    for actual, expected in zip(spoilt, unspoilt, strict=True):
        assert np.isnan(actual[1::2]).all()
        assert bits(actual[::2]) == bits(expected[::2])


@paths
@pytest.mark.parametrize("weighted", [False, True])
def test_nan_in_a_soft_target_spoils_only_its_row(shape, order, weighted):
    x, target = lay_out(normal(shape), order=order), positive(shape)
    target[3, -1] = target[5, 0] = np.nan
    target[5, 1:] = 0
    class_weight = positive(shape[1]) if weighted else None
    for reduction in REDUCTIONS:
        check_loss("cross_entropy", x, target, reduction=reduction, class_weight=class_weight)


@computing_types
@paths
def test_masked_classes(dtype, shape, order):
    x = lay_out(normal(shape, dtype), order=order)
    masked = positive(shape) < 1.5
    masked[0], masked[1], masked[2] = True, np.arange(shape[1]) > 0, False
    x[masked] = -np.inf
    check_everything(x, labels_for(x))
    check_everything(x, x.argmax(1))
    check_loss("cross_entropy", x, np.where(masked, 0, positive(shape)), reduction="none")
    assert (fl.softmax(x[1:2])[masked[1:2]] == 0).all()


@paths
def test_a_masked_class_of_zero_weight_is_left_out_of_smoothing(shape, order):
    x, class_weight = lay_out(normal(shape), order=order), positive(shape[1])
    x[:, 1], class_weight[1] = -np.inf, 0
    options = {"class_weight": class_weight, "label_smoothing": 0.1}
    assert np.isfinite(check_loss("cross_entropy", x, labels_for(x), **options)[0])


@computing_types
@paths
def test_masking_with_the_most_negative_number(dtype, shape, order):
    x = lay_out(normal(shape, dtype), order=order)
    x[:, 1:-1] = np.finfo(dtype).min
    labels = np.zeros(shape[0], int)
    check_softmaxes(x)
    check_loss("cross_entropy", x, labels)
    check_loss("cross_entropy", x, np.eye(shape[1])[labels])
    check_loss("cross_entropy", x, labels, label_smoothing=0.1, reduction="none")


@paths
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_skipped_record_may_hold_anything(shape, order, reduction):
    x = lay_out(normal(shape), order=order)
    labels, soft, weights = labels_for(x), positive(shape), positive(shape[0])
    x[:6] = np.array([np.nan, np.inf, -np.inf] * 2)[:, None]
    weights[:3], labels[:3], soft[:3, 0] = 0, [-1, 2**40, shape[1]], [-1, np.inf, np.nan]
    labels[3:6], soft[3:6] = -100, 0
    for target in (labels, soft):
        options = {"sample_weight": weights, "reduction": reduction, "label_smoothing": 0.1}
        loss, grad = check_loss("cross_entropy", x, target, **options)
        assert np.isfinite(loss).all()
        assert not grad[:6].any()


@pytest.mark.parametrize("shape", [(30_000, 4), (1500, 100)], ids=str)
@pytest.mark.parametrize("position", [0, 777, -1])
def test_one_ignored_record_among_many_rescales_the_mean_gradient(shape, position):
    x = normal(shape)
    labels = labels_for(x)
    labels[position] = -100
    check("cross_entropy_and_grad", x, labels)
    check("cross_entropy_and_grad", x, labels, out=x)
    check(
        "cross_entropy_and_grad",
        x,
        np.eye(shape[1], dtype=bool)[labels_for(x)] * (labels >= 0)[:, None],
        out=x,
    )


@pytest.mark.parametrize(
    ("records", "target", "options"),
    [
        (0, np.zeros(0, int), {}),
        (0, np.zeros((0, 3)), {}),
        (2, [-100, -100], {}),
        (2, np.zeros((2, 3)), {}),
        (2, [0, 1], {"sample_weight": [0, 0]}),
        (2, [0, 1], {"class_weight": [0, 0, 1]}),
        (2, [0, 1], {"class_weight": [0, 0, 1], "label_smoothing": 0.1}),
    ],
)
def test_a_mean_over_no_weight_is_nan_with_zero_gradient(records, target, options):
    loss, grad = check_loss("cross_entropy", normal((records, 3)), target, **options)
    assert np.isnan(loss)
    assert not grad.any()
    check_loss("cross_entropy", normal((records, 3)), target, reduction="sum", **options)


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_mean_does_not_depend_on_the_unit_of_the_weights(unit):
    x = normal((20, 5))
    loss, grad = fl.cross_entropy_and_grad(x, labels_for(x), sample_weight=positive(20))
    scaled = fl.cross_entropy_and_grad(x, labels_for(x), sample_weight=unit * positive(20))
    assert_allclose(scaled[0], loss, rtol=1e-6)
    assert_allclose(scaled[1], grad, rtol=1e-6)


@pytest.mark.parametrize(
    ("unit", "dtype"), [(1e-60, "f8"), (1e-37, "f4"), (3e-7, "f2"), (1e30, "f4")]
)
def test_the_mean_does_not_depend_on_the_unit_of_the_class_weights(unit, dtype):
    x = normal((20, 5))
    check_loss("cross_entropy", x, labels_for(x), class_weight=(unit * positive(5)).astype(dtype))


def test_weights_whose_total_overflows_give_no_plausible_mean():
    assert np.isnan(fl.cross_entropy([[0, 1], [1, 0]], [0, 0], sample_weight=[1e308, 1e308]))


@pytest.mark.parametrize("axis", [0, 1, 3])
@pytest.mark.parametrize("rank", range(4))
def test_sample_weights_line_up_with_the_leading_axes(axis, rank):
    x = normal((5, 5, 5, 5))
    weights = positive((5,) * rank)
    check_loss("cross_entropy", x, labels_for(x, axis), axis=axis, sample_weight=weights)


@pytest.mark.parametrize("dtype", [*INTEGER_TYPES, *FLOAT_TYPES, np.dtype(bool)], ids=str)
def test_labels_and_one_hot_rows_of_any_type(dtype):
    x = normal((40, 2 if dtype.kind == "b" else 100))
    labels = labels_for(x)
    expected = check("cross_entropy_and_grad", x, labels)
    assert bits(fl.cross_entropy_and_grad(x, labels.astype(dtype))) == bits(expected)
    loss, _ = check_loss("cross_entropy", x, np.eye(x.shape[1])[labels].astype(dtype))
    assert_allclose(loss, expected[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("ignore_index", "dtype"), [(0, "i8"), (2, "u1"), (255, "u1"), (-1, "i1"), (-100, "f4")]
)
def test_ignore_index(ignore_index, dtype):
    labels = np.array([1, ignore_index, 3], dtype)
    options = {"ignore_index": ignore_index, "reduction": "none"}
    loss, _ = check_loss("cross_entropy", normal((3, 4)), labels, **options)
    assert_array_equal(loss == 0, [False, True, False])


def test_rows_without_a_softmax():
    x = np.array([[-np.inf, -np.inf], [np.inf, 0], [np.inf, np.inf], [np.inf, -np.inf]])
    assert np.isnan(fl.softmax(x)).all()
    assert np.isnan(fl.log_softmax(x)).all()
    assert_array_equal(fl.logsumexp(x, axis=1), [-np.inf, np.inf, np.inf, np.inf])
    assert np.isnan(fl.logsumexp([[np.inf, np.nan], [np.nan, -np.inf]], axis=1)).all()


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 3)], ids=str)
def test_empty_arrays(shape):
    assert fl.logsumexp(np.zeros(shape)) == -np.inf
    for axis in range(len(shape)):
        check_softmaxes(np.zeros(shape, np.float32), axis)


def test_a_number_is_its_own_logsumexp():
    assert fl.logsumexp(3.5) == 3.5


def test_the_total_weight_adds_little_error_to_a_float64_mean_gradient():
    x = normal((256, 3), np.float64, spread=0.3)
    for weight in np.linspace(0.1, 0.9, 41):
        check("cross_entropy_and_grad", x, labels_for(x), sample_weight=np.full(256, weight))
