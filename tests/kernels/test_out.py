"""`out` receives the result, in any layout, and may overlap an input in only one way."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import fastlik as fl

from .arrays import FLOAT_TYPES, LAYOUTS, labels_for, lay_out, normal, positive
from .checks import bits, check

NATIVE_LAYOUTS = [name for name in LAYOUTS if name != "byte_swapped"]
CATEGORICAL = {
    "softmax": fl.softmax,
    "log_softmax": fl.log_softmax,
    "cross_entropy": lambda x, out: fl.cross_entropy_and_grad(x, labels_for(x), out=out),
}
WRITERS = CATEGORICAL | {
    "d_mean": lambda x, out: fl.gaussian_nll_and_grad(
        x, normal(x.shape), sigma=1.0, out=(out, np.zeros((), x.dtype))
    ),
    "d_scale": lambda x, out: fl.gaussian_nll_and_grad(
        0.0, normal(x.shape), log_var=x, out=(np.zeros((), x.dtype), out)
    ),
}


@pytest.mark.parametrize("dtype", FLOAT_TYPES[:3], ids=str)
@pytest.mark.parametrize("layout", NATIVE_LAYOUTS)
@pytest.mark.parametrize("shape", [(35, 5), (19, 45)], ids=str)
def test_out_in_any_layout(isa, dtype, layout, shape):
    x = normal(shape, dtype)
    out, other = (lay_out(x, **LAYOUTS[layout]) for _ in range(2))
    for logits in (x, out):
        check("softmax", logits, out=out)
        check("log_softmax", logits, out=out)
        check("cross_entropy_and_grad", logits, labels_for(x), out=out)
        check("cross_entropy_and_grad", logits, positive(shape), label_smoothing=0.1, out=out)
    check("gaussian_nll_and_grad", x, x[::-1], var=positive(shape, dtype), out=(out, other))


@pytest.mark.parametrize("name", WRITERS)
def test_out_interleaved_with_its_input(name):
    both = normal((40, 6, 2))
    x, out, expected = both[..., 0], both[..., 1], np.zeros((40, 6, 2), np.float32)[..., 1]
    WRITERS[name](x, out=expected)
    WRITERS[name](x, out=out)
    assert bits(out) == bits(expected)
    assert bits(x) == bits(normal((40, 6, 2))[..., 0])


@pytest.mark.parametrize("name", CATEGORICAL)
def test_out_may_be_another_object_for_the_same_view(name):
    x, expected = normal((9, 5)), np.zeros((9, 5), np.float32)
    CATEGORICAL[name](x, out=expected)
    CATEGORICAL[name](x, out=x[:])
    assert bits(x) == bits(expected)


BAD_OUTS = {
    "shape": lambda memory: np.zeros((6, 5), np.float32),
    "flat": lambda memory: np.zeros(36, np.float32),
    "extra axis": lambda memory: np.zeros((1, 6, 6), np.float32),
    "wider": lambda memory: np.zeros((6, 6), np.float64),
    "integer": lambda memory: np.zeros((6, 6), np.int32),
    "read-only": lambda memory: np.frombuffer(bytes(144), np.float32).reshape(6, 6),
    "repeats its own elements": lambda memory: as_strided(np.zeros(6, np.float32), (6, 6), (0, 4)),
    "shifted": lambda memory: memory[1:7],
    "transposed": lambda memory: memory[:6].T,
    "reversed": lambda memory: memory[5::-1],
    "shares one element": lambda memory: memory.ravel()[35:71].reshape(6, 6),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fault", BAD_OUTS)
def test_a_bad_out(name, fault):
    memory = normal((12, 6))
    with pytest.raises(ValueError, match="out"):
        WRITERS[name](memory[:6], out=BAD_OUTS[fault](memory))
    assert bits(memory) == bits(normal((12, 6)))


@pytest.mark.parametrize("name", WRITERS)
def test_out_must_be_an_array(name):
    with pytest.raises((TypeError, ValueError), match="out"):
        WRITERS[name](normal((1, 2)), out=[[0.0, 0.0]])


@pytest.mark.parametrize("argument", ["target", "labels", "sample_weight", "class_weight"])
@pytest.mark.parametrize("in_place", [False, True])
def test_out_shares_nothing_with_the_other_arguments(argument, in_place):
    out = np.ones((4, 4), np.float32)
    shared = (
        {"target": out} if argument == "target" else {argument.replace("labels", "target"): out[0]}
    )
    with pytest.raises(ValueError, match="out"):
        fl.cross_entropy_and_grad(
            out if in_place else normal((4, 4)), out=out, **{"target": [0] * 4} | shared
        )
    assert (out == 1).all()


@pytest.mark.parametrize("argument", ["mean", "target", "sigma", "sample_weight"])
@pytest.mark.parametrize("which", [0, 1])
def test_gaussian_gradients_overwrite_no_input(argument, which):
    arguments = {key: positive(5) for key in ("mean", "target", "sigma", "sample_weight")}
    out = [np.zeros(5), np.zeros(5)]
    out[which] = arguments[argument]
    with pytest.raises(ValueError, match="out"):
        fl.gaussian_nll_and_grad(**arguments, out=tuple(out))
    assert bits(arguments[argument]) == bits(positive(5))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_gaussian_out_is_a_pair_of_distinct_arrays(count):
    with pytest.raises((TypeError, ValueError), match="out"):
        fl.gaussian_nll_and_grad(
            positive(5), positive(5), sigma=positive(5), out=(np.zeros(5),) * count
        )
