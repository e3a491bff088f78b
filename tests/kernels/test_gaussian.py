"""The Gaussian loss, path by path, against the oracle."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl

from .arrays import (
    COMPUTING_TYPES,
    FLOAT_TYPES,
    LARGE_BROADCASTS,
    LAYOUTS,
    REDUCTIONS,
    SCALE_FORMS,
    lay_out,
    normal,
    positive,
)
from .checks import check, check_loss

pytestmark = pytest.mark.usefixtures("isa")
computing_types = pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str)
forms = pytest.mark.parametrize("form", SCALE_FORMS)


def problem(shape, dtype=np.float32):
    return normal(shape, dtype), normal(shape, dtype, seed=5), positive(shape, dtype)


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
@forms
def test_every_tail(dtype, form):
    for size in [*range(35), 63, 65, 1023, 1025, 4099]:
        mean, target, scale = problem(size, dtype)
        check_loss("gaussian_nll", mean, target, reduction=REDUCTIONS[size % 3], **{form: scale})


@computing_types
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_argument_in_each_layout(dtype, layout):
    for moved in ([0], [1], [2], [3], [0, 1, 2, 3]):
        arrays = [*problem((5, 3, 21), dtype), positive((5, 3), dtype)]
        for i in moved:
            arrays[i] = lay_out(arrays[i], **LAYOUTS[layout])
        mean, target, var, weights = arrays
        check_loss("gaussian_nll", mean, target, var=var, sample_weight=weights, reduction="none")


@computing_types
@pytest.mark.parametrize("records", [1, 7, 33, 5001])
@pytest.mark.parametrize("columns", [2, 3])
def test_columns_of_a_network_output(dtype, records, columns):
    output, target = normal((records, columns), dtype, spread=1), normal(records, dtype, seed=5)
    grad = np.zeros_like(output)
    for mean, scale in [(0, 1), (1, 0)]:
        out = grad[:, mean], grad[:, scale]
        check("gaussian_nll_and_grad", output[:, mean], target, log_sigma=output[:, scale], out=out)


@computing_types
@pytest.mark.parametrize("order", "CF")
def test_every_pair_of_broadcasts(dtype, order):
    target = lay_out(normal((3, 5, 18), dtype, seed=5), order=order)
    shapes = [(), (18,), (5, 1), *itertools.product((1, 3), (1, 5), (1, 18))]
    for number, (mean_shape, scale_shape) in enumerate(itertools.product(shapes, shapes)):
        options = {
            SCALE_FORMS[number % 4]: positive(scale_shape, dtype),
            "reduction": REDUCTIONS[number % 3],
            "sample_weight": positive(target.shape[: number % 5]) if number % 5 < 4 else None,
        }
        check("gaussian_nll_and_grad", normal(mean_shape, dtype), target, **options)


@pytest.mark.parametrize("dtype", FLOAT_TYPES[:3], ids=str)
@pytest.mark.parametrize(("shape", "mean_shape", "scale_shape"), LARGE_BROADCASTS, ids=str)
def test_large_broadcasts(dtype, shape, mean_shape, scale_shape):
    mean, target = normal(mean_shape, dtype), normal(shape, dtype, seed=5)
    check("gaussian_nll_and_grad", mean, target, sigma=positive(scale_shape, dtype))


@pytest.mark.parametrize("scale_shape", [(), (3,)], ids=str)
def test_a_gradient_summed_over_equal_terms_does_not_drift(scale_shape):
    target = np.full((300_000, 3), 0.37, np.float32)
    check("gaussian_nll_and_grad", 0.0, target, log_var=np.full(scale_shape, 0.1, np.float32))


def test_every_mixture_of_types():
    for types in itertools.product([*FLOAT_TYPES, np.int32], repeat=3):
        mean, target = normal(19, types[0]), normal(19, types[1], seed=5)
        sigma = (1 + positive(19)).astype(types[2])
        check_loss("gaussian_nll", mean, target, sigma=sigma, reduction="none")


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_python_numbers_and_weights_do_not_widen_the_computation(dtype):
    options = {"sigma": 0.1, "sample_weight": positive(9), "reduction": "none"}
    loss, d_mean, d_sigma = check_loss("gaussian_nll", 2, normal(9, dtype), **options)
    assert loss.itemsize == max(dtype.itemsize, 4)
    assert d_mean.shape == d_sigma.shape == ()


def test_a_wide_target_is_not_narrowed_to_16_bits():
    mean, target = np.float16([1000]), np.float32([1000.125])
    _, d_mean, _ = check_loss("gaussian_nll", mean, target, sigma=1.0)
    assert d_mean == -0.125


@computing_types
@forms
def test_scales_over_the_whole_range(dtype, form):
    """Residuals are of sigma's own size, so the loss is modest though its parts are not."""
    info = np.finfo(dtype)
    power = np.geomspace(8 * float(info.smallest_subnormal), float(info.max) / 8, 999)
    sigma = np.sqrt(power) if form.endswith("var") else power
    scale = (np.log(power) if form.startswith("log") else power).astype(dtype)
    for z in (0, normal(999, np.float64, spread=1)):
        target = (z * sigma).astype(dtype)
        check_loss("gaussian_nll", np.zeros_like(target), target, reduction="none", **{form: scale})


@computing_types
@pytest.mark.parametrize("form", ["log_sigma", "log_var"])
@pytest.mark.parametrize("value", [-100.0, -800.0, -1e30, 100.0, 1e30])
def test_an_extreme_log_scale_with_no_residual(dtype, form, value):
    x = np.ones(19, dtype)
    for scale in (np.array(value, dtype), np.full(19, value, dtype)):
        loss, d_mean, _ = check_loss("gaussian_nll", x, x, **{form: scale})
        assert np.isfinite(loss)
        assert not d_mean.any()


@computing_types
@forms
def test_overflow_gives_infinity_and_not_nan(dtype, form):
    scale = np.array([-3000 if form.startswith("log") else np.finfo(dtype).tiny / 64], dtype)
    results = fl.gaussian_nll_and_grad(np.zeros(1, dtype), np.ones(1, dtype), **{form: scale})
    assert_array_equal(np.hstack(results), [np.inf, -np.inf, -np.inf])


@forms
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("argument", range(3))
def test_nan_or_infinity_spoils_only_its_record(form, poison, argument):
    arrays = problem((37, 37))
    arrays[argument][np.diag_indices(37)] = poison
    mean, target, scale = arrays
    for reduction in REDUCTIONS:
        check_loss("gaussian_nll", mean, target, reduction=reduction, **{form: scale})
    check_loss("gaussian_nll", mean[0], target, reduction="none", **{form: scale[:, :1]})


@forms
def test_a_nan_scale_is_not_hidden_by_a_zero_residual(form):
    results = fl.gaussian_nll_and_grad([1.0], [1.0], **{form: [np.nan]})
    assert np.isnan(np.hstack(results)).all()


@forms
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("scale_columns", [1, 5])
def test_a_skipped_record_may_hold_anything(form, reduction, scale_columns):
    mean, target, scale = problem((20, 5))
    weights = positive(20)
    weights[:5], mean[0], target[1], scale[2], scale[3], scale[4] = 0, np.nan, np.inf, 0, -1, np.nan
    options = {form: scale[:, :scale_columns], "sample_weight": weights, "reduction": reduction}
    results = check_loss("gaussian_nll", mean, target, **options)
    assert all(np.isfinite(result).all() for result in results)
    assert not results[1][:5].any()
    assert not results[2][:5].any()


@pytest.mark.parametrize(("records", "weights"), [(0, None), (4, np.zeros(4))])
def test_a_mean_over_no_weight_is_nan_with_zero_gradient(records, weights):
    mean, target, _ = problem((records, 3))
    options = {"sigma": positive(3), "sample_weight": weights}
    loss, d_mean, d_sigma = check_loss("gaussian_nll", mean, target, **options)
    assert np.isnan(loss)
    assert not d_mean.any()
    assert not d_sigma.any()


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_mean_does_not_depend_on_the_unit_of_the_weights(unit):
    mean, target, sigma = problem((6, 6))
    plain, scaled = (
        fl.gaussian_nll_and_grad(mean, target, sigma=sigma, sample_weight=factor * positive(6))
        for factor in (1, unit)
    )
    for actual, expected in zip(scaled, plain, strict=True):
        assert_allclose(actual, expected, rtol=1e-6)


@forms
@pytest.mark.parametrize("scale_shape", [(5,), (700,), (40, 1)], ids=str)
@pytest.mark.parametrize("extreme", [np.nan, 1e-42, 100.0, -1.0])
def test_one_extreme_value_in_a_scale_that_repeats_over_many_tiles(form, scale_shape, extreme):
    target = normal((40, 700) if scale_shape != (5,) else (5600, 5))
    scale, weights = positive(scale_shape, np.float32), positive(target.shape)
    scale[3] = extreme
    weights[np.broadcast_to(scale == scale[3], target.shape)] = 0
    for sample_weight in (None, weights):
        options = {form: scale, "sample_weight": sample_weight, "reduction": "none"}
        check("gaussian_nll_and_grad", 0 * target, target, **options)


def test_float32_terms_are_summed_in_float64():
    target = np.zeros(64, np.float32)
    target[::4] = -1
    target[[0, 32]] = -(2**24), 2**24
    assert fl.gaussian_nll_and_grad(np.float32(0), target, sigma=1.0, reduction="sum")[1] == 14
    target[[0, 32]] = 2**13, 0
    each = fl.gaussian_nll(0, target, log_sigma=0, reduction="none")
    total = fl.gaussian_nll(0, target, log_sigma=0, reduction="sum")
    assert total == pytest.approx(each.sum(dtype=np.float64), rel=1e-14)
