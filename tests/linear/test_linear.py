"""linear_cross_entropy against the oracle's cross-entropy of logits made in a wider type."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import fastlik as fl
from bench.machine import peak_memory
from tests.kernels import oracle
from tests.kernels.checks import assert_within
from tests.kernels.oracle import BF16, F16, F32, F64

# Rows, features, classes.
SHAPES = [
    (1, 1, 1),
    (5, 3, 7),
    (2100, 200, 10),  # stripes, of several panels
    (150, 40, 2100),  # parts, of several thin panels and tiles
    (7, 1100, 600),  # pieces of the features
    (65, 600, 130),  # not thin
]


def layer(shape, dtype=F32, seed=0):
    *records, features, classes = shape
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(*records, features)).astype(dtype)
    weight = (rng.normal(size=(classes, features)) / math.sqrt(features or 1)).astype(dtype)
    labels = rng.integers(classes, size=records)
    return hidden, weight, labels, rng.normal(size=classes).astype(dtype)


@np.errstate(all="ignore")
def check(hidden, weight, target, bias=None, **options):
    """Hold both functions to the oracle, relative to the magnitudes of each sum's terms."""
    computing = oracle.computing_type(hidden, weight, bias)
    h, w = hidden.astype(F64), weight.astype(F64)
    b = np.zeros(len(w)) if bias is None else bias.astype(F64)
    loss, g = oracle.cross_entropy_and_grad(h @ w.T + b, target, **options)
    g = g.value.astype(F64).reshape(-1, len(w))
    h = h.reshape(len(g), w.shape[1])
    # An error in a logit, which is itself a sum, is a relative error in a probability.
    eps = 8 * np.finfo(computing).eps * (1 + (abs(h) @ abs(w).T + abs(b)).max(initial=0))
    size = abs(g) + (options.get("label_smoothing", 0) > 0) * abs(g).max(1, keepdims=True) / len(w)
    unsigned = {"sample_weight": abs(np.asarray(options.get("sample_weight", 1)))}
    loss_size = oracle.cross_entropy(
        h.reshape(hidden.shape) @ w.T + b, target, **options | unsigned
    )
    loss_dtype = float if loss.dtype is float else computing
    expected_loss = oracle.Expected(loss.value, eps * loss_size.value, loss_dtype)

    def gradient(argument, value, terms):
        dtype = oracle.float_type(argument, computing)
        value, terms = value.reshape(argument.shape), terms.reshape(argument.shape)
        return oracle.Expected(value, eps * terms + oracle.ulp(value, dtype), dtype)

    results = fl.linear_cross_entropy_and_grad(hidden, weight, target, bias=bias, **options)
    assert_within(results[0], expected_loss, "loss")
    assert_within(results[1], gradient(hidden, g @ w, size @ abs(w)), "d_hidden")
    assert_within(results[2], gradient(weight, g.T @ h, size.T @ abs(h)), "d_weight")
    if bias is None:
        assert results[3] is None
    else:
        assert_within(results[3], gradient(bias, g.sum(0), size.sum(0)), "d_bias")
    alone = fl.linear_cross_entropy(hidden, weight, target, bias=bias, **options)
    assert_within(alone, expected_loss, "loss alone")


def assert_same(results, expected):
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, value)


@pytest.mark.parametrize("dtype", [F32, F64, F16, BF16], ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_each_way_of_cutting_the_work(shape, dtype):
    hidden, weight, labels, bias = layer(shape, dtype)
    labels[2::7] = -100
    check(hidden, weight, labels, bias)


@pytest.mark.parametrize("dtype", [F32, F64, BF16], ids=str)
def test_each_instruction_set(isa, dtype):
    check(*layer((300, 13, 21), dtype), reduction="none")
    check(*layer((11, 13, 1030), dtype), label_smoothing=0.1)


def test_several_wide_panels():
    hidden, weight, labels, bias = layer((1100, 150, 4200))
    loss, g = fl.cross_entropy_and_grad(hidden.astype(F64) @ weight.T + bias, labels)
    results = fl.linear_cross_entropy_and_grad(hidden, weight, labels, bias=bias)
    for result, value in zip(results, (loss, g @ weight, g.T @ hidden, g.sum(0)), strict=True):
        np.testing.assert_allclose(result, value, rtol=0, atol=2e-6 * np.abs(value).max())


def scrambled(array, how):
    """The same values in another layout."""
    if array.ndim == 0 or how == "plain":
        return array
    if how == "fortran":
        return np.asfortranarray(array)
    if how == "reversed":
        return np.flip(np.flip(array).copy())
    if how == "swapped":
        return array if array.dtype == BF16 else array.astype(array.dtype.newbyteorder())
    step = 2 if how == "stepped" else 1
    view = np.zeros([step * n + 1 for n in array.shape], array.dtype)
    view = view[tuple(slice(0, step * n, step) for n in array.shape)]
    view[...] = array
    return view


@settings(max_examples=250)
@given(st.data())
def test_options_layouts_and_mixed_types(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    records = pick((), (1,), (17,), (3, 5), (2, 1, 4), (2, 150), (0,), (3, 0))
    classes = pick(1, 2, 17, 70, 530)
    hidden, weight, labels, bias = layer((*records, pick(0, 1, 5, 33), classes), F64)
    rng = np.random.default_rng(1)
    options = {"reduction": pick("mean", "sum", "none"), "label_smoothing": pick(0, 0.2)}
    options["ignore_index"] = ignored = pick(-100, None, 0, 2**40)
    labels = np.asarray(labels).astype(pick("i8", "f8"))
    if ignored is not None:
        labels[rng.random(records) < pick(0.3, 1)] = ignored
    if pick(False, True):
        options["class_weight"] = rng.random(classes) + 0.5
    if pick(False, True):
        shape = records[: pick(1, 3)]
        least = 0 if options["reduction"] == "mean" else -2
        options["sample_weight"] = np.asarray(rng.integers(least, 3, shape) / 2)
    hidden, weight, bias = (
        (3 * a).astype(pick(F32, F32, F64, F16, BF16, np.int8)) for a in (hidden, weight, bias)
    )
    hidden, weight, labels, bias = (
        scrambled(a, pick("plain", "fortran", "reversed", "padded", "stepped", "swapped"))
        for a in (hidden, weight, labels, bias)
    )
    check(hidden, weight, labels, pick(None, 1) and bias, **options)


def test_a_wide_weight_in_fortran_order_or_broadcast():
    hidden, weight, labels, _ = layer((9, 1100, 600))
    check(hidden, np.asfortranarray(weight), labels)
    check(hidden, np.asfortranarray(weight.astype(F16)), labels)
    check(hidden, np.broadcast_to(weight[0], weight.shape), labels)


def test_lists_and_a_tiny_loss():
    hidden, weight = np.float32([[4, 2]]), np.float32([[4, 2], [0, 0]])
    loss, d_hidden, _, _ = fl.linear_cross_entropy_and_grad(hidden, weight, [0])
    assert loss == pytest.approx(2.0611536e-9, rel=1e-6, abs=0)
    np.testing.assert_allclose(d_hidden, -2.0611536e-9 * hidden, rtol=1e-6)
    assert fl.linear_cross_entropy([1, 2], [[0, 0], [0, 0]], 1) == pytest.approx(math.log(2))


def test_gradients_match_finite_differences():
    hidden, weight, labels, bias = layer((4, 3, 5), F64)
    options = {"bias": bias, "label_smoothing": 0.1, "class_weight": np.arange(1, 6)}
    _, *gradients = fl.linear_cross_entropy_and_grad(hidden, weight, labels, **options)
    for array, gradient in zip((hidden, weight, bias), gradients, strict=True):
        for index in np.ndindex(array.shape):
            array[index] += 1e-6
            above = fl.linear_cross_entropy(hidden, weight, labels, **options)
            array[index] -= 2e-6
            below = fl.linear_cross_entropy(hidden, weight, labels, **options)
            array[index] += 1e-6
            assert gradient[index] == pytest.approx((above - below) / 2e-6, abs=1e-8)


def test_a_skipped_record_may_hold_anything():
    hidden, weight, labels, bias = layer((6, 4, 9))
    labels[1], weights = -100, np.array([1, 1, 1, 0, 1, 1])
    clean = fl.linear_cross_entropy_and_grad(
        hidden, weight, labels, bias=bias, sample_weight=weights
    )
    hidden[[1, 3]], labels[3] = np.nan, 99
    assert_same(
        fl.linear_cross_entropy_and_grad(hidden, weight, labels, bias=bias, sample_weight=weights),
        clean,
    )
    assert not clean[1][[1, 3]].any()


def test_nan_spoils_only_its_own_record_and_the_sums_over_it():
    hidden, weight, labels, _ = layer((6, 4, 9))
    hidden[2, 1] = np.nan
    losses, d_hidden, d_weight, _ = fl.linear_cross_entropy_and_grad(
        hidden, weight, labels, reduction="none"
    )
    spoiled = np.arange(6) == 2
    assert_same([np.isnan(losses), np.isnan(d_hidden).any(1)], [spoiled, spoiled])
    assert np.isnan(d_weight).all()


def test_a_bias_of_minus_infinity_masks_its_class():
    hidden, weight, labels, bias = layer((6, 4, 9))
    labels, bias[8] = labels % 8, -np.inf
    loss, _, d_weight, d_bias = fl.linear_cross_entropy_and_grad(hidden, weight, labels, bias=bias)
    assert loss == pytest.approx(fl.linear_cross_entropy(hidden, weight[:8], labels, bias=bias[:8]))
    assert not d_weight[8].any() and d_bias[8] == 0


def test_a_mean_with_no_weight_is_nan_with_no_gradient():
    hidden, weight, labels, bias = layer((6, 4, 3))
    loss, *gradients = fl.linear_cross_entropy_and_grad(
        hidden, weight, 0 * labels, bias=bias, class_weight=[0, 1, 1], label_smoothing=0.5
    )
    assert math.isnan(loss) and not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("shape", SHAPES[2:], ids=str)
def test_bits_do_not_depend_on_threads(shape, set_threads):
    hidden, weight, labels, bias = layer(shape)

    def run(_=None):
        return fl.linear_cross_entropy_and_grad(hidden, weight, labels, bias=bias)

    set_threads(1)
    expected, pools = run(), threadpool_info()
    for count in (2, 7):
        set_threads(count)
        assert_same(run(), expected)
    with ThreadPoolExecutor(4) as callers:
        for results in callers.map(run, range(4)):
            assert_same(results, expected)
    assert threadpool_info() == pools


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_scratch_is_bounded():
    hidden, weight, labels, _ = layer((600, 150, 80_000))  # 192 MB of logits
    fl.linear_cross_entropy(hidden[0], weight, 0)
    peak = peak_memory(lambda: fl.linear_cross_entropy_and_grad(hidden, weight, labels))
    assert peak - hidden.nbytes - weight.nbytes < 128e6


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"hidden": 1.0}, ValueError, "hidden is a single number"),
        ({"hidden": np.zeros((4, 3), complex)}, TypeError, "hidden has dtype complex128"),
        ({"weight": np.zeros((3, 5))}, ValueError, r"must be \(classes, 3\).*pass weight.T"),
        ({"weight": np.zeros(3)}, ValueError, r"weight has shape \(3,\)"),
        ({"weight": np.zeros((0, 3))}, ValueError, "no classes"),
        ({"weight": np.broadcast_to(0.0, (2**31, 3))}, ValueError, "BLAS takes sizes below"),
        ({"bias": np.zeros(1)}, ValueError, r"bias has shape \(1,\): it must be \(5,\)"),
        ({"target": np.zeros((4, 5))}, ValueError, r"target has shape \(4, 5\): it must be \(4,\)"),
        ({"target": [0, 1, 5, 2]}, ValueError, r"target\[2\] is 5"),
        ({"target": [0, 1.5, 1, 2]}, ValueError, r"target\[1\] is 1.5"),
        ({"sample_weight": [1, -1, 1, 1]}, ValueError, r"sample_weight\[1\] is -1"),
        ({"class_weight": [1, 1, np.nan, 1, 1]}, ValueError, r"class_weight\[2\] is nan"),
        ({"label_smoothing": 2}, ValueError, "label_smoothing is 2"),
        ({"reduction": "max"}, ValueError, "reduction is 'max'"),
    ],
)
def test_bad_input_is_named(change, error, message):
    arguments = {"hidden": np.zeros((4, 3)), "weight": np.zeros((5, 3)), "target": [0, 1, 2, 3]}
    with pytest.raises(error, match=message):
        fl.linear_cross_entropy(**arguments | change)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("features", [3, 16, 96])
def test_a_skipped_records_gradient_is_zero_in_fortran_order(isa, dtype, features):
    rng = np.random.default_rng(0)
    hidden, weight = (rng.random((n, features)).astype(dtype, "F") for n in (40, 9))
    labels = np.where(np.isin(np.arange(40), [1, 4, 5, *range(10, 30)]), -100, 2)
    d_hidden = fl.linear_cross_entropy_and_grad(hidden, weight, labels)[1]
    assert (d_hidden.any(axis=1) == (labels == 2)).all()


@pytest.mark.parametrize("unit", [1e-60, 1e38, 1e60])
def test_the_mean_does_not_depend_on_the_unit_of_the_weights(unit):
    rng = np.random.default_rng(0)
    hidden, weight, labels = rng.random((5, 3), "f4"), rng.random((4, 3), "f4"), [0, 1, 2, 3, 0]
    plain, scaled = (
        fl.linear_cross_entropy_and_grad(hidden, weight, labels, sample_weight=each * np.arange(5))
        for each in (1, unit)
    )
    for actual, expected in zip(scaled[:3], plain, strict=False):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)
