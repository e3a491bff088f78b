"""The oracle is right, and the comparison with it can fail."""

import mpmath
import numpy as np
import pytest

from . import oracle
from .arrays import LAYOUTS, lay_out, normal
from .checks import assert_within


def exact(x):
    numerator, denominator = x.as_integer_ratio()
    return mpmath.mpf(numerator) / denominator


@pytest.fixture(autouse=True)
def _precise_and_quiet():
    with mpmath.workprec(400), np.errstate(all="ignore"):
        yield


def assert_far_inside_its_slack(expected, truth):
    for value, slack, true in zip(expected.value.flat, expected.slack.flat, truth, strict=True):
        assert abs(exact(value) - true) < exact(slack) / 100
        assert exact(slack) < 1e-13 * abs(true)


@pytest.mark.parametrize("smoothing", [0.0, 0.25])
@pytest.mark.parametrize("label", range(4))
def test_cross_entropy_against_mpmath(label, smoothing):
    x, w = [0.3, 50.1, -7.7, 2.9], [0.5, 2.0, 3.0, 1.5]
    c = [w[k] * ((1 - smoothing) * (k == label) + smoothing / 4) for k in range(4)]
    p = [mpmath.exp(v) / sum(map(mpmath.exp, x)) for v in x]
    loss, grad = oracle.cross_entropy_and_grad(
        x, label, class_weight=w, label_smoothing=smoothing, reduction="none"
    )
    assert_far_inside_its_slack(loss, [-sum(c[k] * mpmath.log(p[k]) for k in range(4))])
    assert_far_inside_its_slack(grad, [sum(c) * p[k] - c[k] for k in range(4)])


@pytest.mark.parametrize(
    ("form", "to_sigma"),
    [
        ("sigma", mpmath.mpf),
        ("var", mpmath.sqrt),
        ("log_sigma", mpmath.exp),
        ("log_var", lambda s: mpmath.exp(s / 2)),
    ],
)
def test_gaussian_against_mpmath(form, to_sigma):
    def nll(mean, scale):
        return -mpmath.log(mpmath.npdf(4.1, mean, to_sigma(scale)))

    results = oracle.gaussian_nll_and_grad(0.3, 4.1, reduction="none", **{form: 0.7})
    for expected, orders in zip(results, [(0, 0), (1, 0), (0, 1)], strict=True):
        assert_far_inside_its_slack(expected, [mpmath.diff(nll, (0.3, 0.7), orders)])


@pytest.mark.parametrize("wrong", [0.5 + 10 * 2.0**-24, 0.0, np.nan, np.inf])
def test_the_comparison_rejects_a_wrong_value(wrong):
    expected = oracle.softmax(np.zeros(2, np.float32))
    assert_within(np.float32([0.5, 0.5 + 8 * 2.0**-24]), expected)
    with pytest.raises(AssertionError, match="1 of 2 are wrong"):
        assert_within(np.float32([0.5, wrong]), expected)


@pytest.mark.parametrize("logits", [[0.0, np.nan], [0.0, -np.inf], [40.0, 0.0]])
@pytest.mark.parametrize("label", [0, 1])
def test_the_comparison_rejects_a_plausible_loss(logits, label):
    with pytest.raises(AssertionError):
        assert_within(1e-30, oracle.cross_entropy(logits, label))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_keep_the_values(layout):
    values = normal((3, 4, 5))
    array = lay_out(values, **LAYOUTS[layout])
    assert np.array_equal(array, values)
    assert (array.flags.carray and array.dtype.isnative) == (layout == "c")
