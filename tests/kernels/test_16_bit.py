"""float16 and bfloat16 are widened exactly, computed in float32 and narrowed once."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlik as fl

from .arrays import labels_for, lay_out, normal, positive
from .checks import check, check_loss, check_softmaxes
from .oracle import BF16, F16

pytestmark = pytest.mark.usefixtures("isa")
half_types = pytest.mark.parametrize("dtype", [F16, BF16], ids=str)


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


@half_types
@pytest.mark.parametrize("step", [1, 2])
def test_every_value_is_widened_exactly(dtype, step):
    x = lay_out(every_value(dtype), steps=(step,))
    with np.errstate(invalid="ignore"):
        wide = x.astype(np.float32)
        promised = ~(abs(wide) < np.finfo(np.float32).tiny)  # a subnormal result may be 0
        assert_array_equal(fl.logsumexp(x[:, None], axis=1)[promised], wide[promised])


@half_types
@pytest.mark.parametrize("step", [1, 2])
def test_narrowing_rounds_to_nearest_even(dtype, step):
    """With mean 0 and sigma 1 the gradient is minus the target, here at and around every tie."""
    with np.errstate(all="ignore"):
        values = every_value(dtype).astype(np.float32)
        ties = values[:-1] / 2 + values[1:] / 2
        wanted = np.hstack(
            [values, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), 65520]
        )
        wanted = wanted[~(abs(wanted) < np.finfo(np.float32).tiny)].astype(np.float32)
        out = lay_out(np.zeros(wanted.size, dtype), steps=(step,)), np.zeros((), np.float32)
        fl.gaussian_nll_and_grad(np.zeros_like(out[0]), -wanted, sigma=1, reduction="sum", out=out)
        assert_array_equal(out[0].astype(np.float32), wanted.astype(dtype).astype(np.float32))


@half_types
@pytest.mark.parametrize(
    ("shape", "axis"), [((50, 10), 1), ((9, 1001), 1), ((2, 21, 70), 1)], ids=str
)
def test_within_one_unit_of_the_last_place(dtype, shape, axis):
    x = normal(shape, dtype)
    check_softmaxes(x, axis)
    for target in (labels_for(x, axis), positive(shape, dtype), positive(shape, np.float32)):
        check_loss("cross_entropy", x, target, axis=axis, reduction="none", label_smoothing=0.1)
        check("cross_entropy_and_grad", x, target, axis=axis, out=x)


@pytest.mark.parametrize("classes", [4, 100])
def test_weights_apply_before_narrowing(classes):
    """Loss scaling rescues a gradient that float16 alone would round to zero."""
    x = np.zeros((3, classes), F16)
    x[:, 0] = 20
    options = {"sample_weight": np.full(3, 2.0**17), "reduction": "sum"}
    assert check("cross_entropy_and_grad", x, [0, 0, 0], **options)[1].all()


def test_float16_subnormals_are_kept():
    p = check("softmax", np.float16([0, -14]))
    assert 0 < p[1] < np.finfo(F16).tiny


def test_a_float16_loss_may_exceed_the_range_of_float16():
    assert fl.cross_entropy(np.float16([60_000, -60_000]), 1) == 120_000
    assert fl.gaussian_nll(np.float16([0]), np.float16([1000]), sigma=1) > 500_000
