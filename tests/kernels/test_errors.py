"""Bad input raises an error that names the argument, the first position and value, and the mend."""

import re

import numpy as np
import pandas
import pytest
import scipy.sparse

import fastlik as fl
from tests.runtime.process import output_of

from .arrays import INTEGER_TYPES, labels_for, lay_out, normal, positive
from .checks import bits

X, LABELS = normal((4, 3)), np.array([0, 1, 2, 0])
GOOD = {
    "cross_entropy": {
        "logits": X,
        "target": LABELS,
        "sample_weight": positive(4),
        "class_weight": positive(3),
    },
    "gaussian_nll": {
        "mean": X,
        "target": X + 1,
        "sigma": positive((4, 3), np.float32),
        "sample_weight": positive(4),
    },
    "softmax": {"x": X},
    "log_softmax": {"x": X},
    "logsumexp": {"x": X},
}
LOSSES = ["cross_entropy", "gaussian_nll"]


def message(name, error=ValueError, **changes):
    """What a good call raises once these arguments are changed; the same with a gradient."""
    messages = set()
    for function in [name, f"{name}_and_grad"] if name in LOSSES else [name]:
        with pytest.raises(error) as raised:
            getattr(fl, function)(**GOOD[name] | changes)
        messages.add(str(raised.value))
    assert len(messages) == 1
    return messages.pop()


def assert_points_at(text, argument, position, value):
    assert argument in text
    assert re.search(r"\b" + r",\s*".join(map(str, position)) + r"\b", text), text
    assert str(value) in text


UNREADABLE = {
    "masked": np.ma.masked_array,
    "masked rows": lambda x: [np.ma.masked_array(row) for row in x],
    "a masked last row": lambda x: [*x[:-1], np.ma.masked_array(x[-1])],
    "sparse": lambda a: scipy.sparse.csr_matrix(np.atleast_2d(a)),
    "complex": lambda a: a.astype(complex),
    "longdouble": lambda a: a.astype(np.longdouble),
    "strings": lambda a: a.astype(str),
    "dates": lambda a: a.astype(int).astype("datetime64[s]"),
    "objects": lambda a: np.full(a.shape, object()),
}


@pytest.mark.parametrize("kind", UNREADABLE)
@pytest.mark.parametrize(("name", "argument"), [(name, key) for name in GOOD for key in GOOD[name]])
def test_what_is_not_an_array_of_real_numbers(kind, name, argument):
    bad = UNREADABLE[kind](GOOD[name][argument])
    assert re.search(rf"\b{argument}\b", message(name, TypeError, **{argument: bad}))


@pytest.mark.parametrize("name", GOOD)
def test_a_tensor_that_numpy_cannot_read(name):
    torch = pytest.importorskip("torch")
    for tensor in (torch.zeros(4, 3, requires_grad=True), torch.zeros(4, 3, dtype=torch.bfloat16)):
        assert "fastlik.torch" in message(name, TypeError, **{next(iter(GOOD[name])): tensor})


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("reduction", ["avg", "Mean", "", None, 1])
def test_an_unknown_reduction(name, reduction):
    text = message(name, (ValueError, TypeError), reduction=reduction)
    assert all(word in text for word in ("reduction", "mean", "sum", "none"))


@pytest.mark.parametrize("name", ["cross_entropy", "softmax", "log_softmax", "logsumexp"])
@pytest.mark.parametrize("axis", [2, -3, 1.0, "1", (0, 0), (1, -1), (0, 2)], ids=repr)
def test_a_bad_axis(name, axis):
    assert "axis" in message(name, (ValueError, TypeError), axis=axis)


@pytest.mark.parametrize("axis", [None, (0, 1)], ids=str)
def test_a_loss_has_one_class_axis(axis):
    assert "axis" in message("cross_entropy", (ValueError, TypeError), axis=axis)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [5, 4242, -7, -(2**63), 2**32, 2**32 - 100, 2.5, np.inf, np.nan])
def test_a_bad_label(isa, order, value):
    logits = lay_out(normal((300, 70, 5)), order=order)
    labels = lay_out(labels_for(logits).astype(type(value)), order=order)
    labels[113, 57], labels[114, 3], labels[299, 69] = value, 99, 99
    text = message(
        "cross_entropy", logits=logits, target=labels, sample_weight=None, class_weight=None
    )
    assert_points_at(text, "target", (113, 57), value)


def test_a_label_out_of_range_suggests_ignore_index():
    assert "ignore_index" in message("cross_entropy", target=[0, 1, -1, 0])


@pytest.mark.parametrize("dtype", INTEGER_TYPES, ids=str)
def test_the_largest_integers_do_not_wrap_to_an_ignored_label(dtype):
    for value, ignore_index in [(np.iinfo(dtype).max, -1), (np.iinfo(dtype).max - 99, -100)]:
        labels = np.array([0, 1, value, 0], dtype)
        text = message("cross_entropy", target=labels, ignore_index=ignore_index)
        assert_points_at(text, "target", (2,), value)


@pytest.mark.parametrize("ignore_index", [None, 0])
def test_minus_100_is_special_only_by_default(ignore_index):
    assert "-100" in message("cross_entropy", target=[0, 1, -100, 0], ignore_index=ignore_index)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("classes", [19, 70, 40_000])
@pytest.mark.parametrize("value", [-0.25, np.inf, -np.inf])
def test_a_bad_soft_target(isa, order, classes, value):
    logits, target = (lay_out(positive((15, classes), np.float32), order=order) for _ in range(2))
    target[13, classes - 2], target[14, 0] = value, -9
    text = message(
        "cross_entropy", logits=logits, target=target, sample_weight=None, class_weight=None
    )
    assert_points_at(text, "target", (13, classes - 2), value)


@pytest.mark.parametrize("row", [[1.0, -1.0, 0.0], [np.nan, -1.0, 0.0], [0.0, -1.0, np.nan]])
def test_a_negative_target_is_not_hidden_by_its_neighbours(isa, row):
    assert_points_at(message("cross_entropy", target=[row] * 4), "target", (0, 1), -1)


@pytest.mark.parametrize(
    "shape", [(), (1,), (3,), (5,), (4, 1), (1, 3), (3, 4), (4, 3, 1)], ids=str
)
def test_a_target_of_neither_shape(shape):
    text = message("cross_entropy", target=np.zeros(shape, int))
    assert all(part in text for part in ("target", str(shape), "(4, 3)"))


@pytest.mark.parametrize(
    ("logits", "target"),
    [
        ([[0.3], [-1.2]], [[1], [0]]),
        ([[0.3], [-1.2]], [[1.0], [0.0]]),
        ([0.3, -1.2, 2.0], [1, 0, 1]),
        ([0.3, -1.2, 2.0], [True, False, True]),
        ([0.3, -1.2, 2.0], [1.0, 0.0, 1.0]),
        ([0.3, -1.2, 2.0], np.float16([0, 0, 0])),
    ],
)
def test_input_shaped_for_a_binary_loss(logits, target):
    with pytest.raises(ValueError, match=re.escape("[0, z]")):
        fl.cross_entropy(logits, target)


@pytest.mark.parametrize(
    ("logits", "target"), [((4, 0), (4,)), ((4, 0), (4, 0)), ((0, 0), (0,)), ((), ())], ids=str
)
def test_a_loss_over_no_classes(logits, target):
    with pytest.raises(ValueError, match=r"logits|axis"):
        fl.cross_entropy(np.zeros(logits), np.zeros(target))


@pytest.mark.parametrize("value", [-0.1, 1.5, np.nan, np.inf])
def test_smoothing_outside_0_to_1(value):
    text = message("cross_entropy", label_smoothing=value)
    assert "label_smoothing" in text
    assert str(value) in text


@pytest.mark.parametrize(
    ("argument", "value"),
    [("label_smoothing", "0.1"), ("ignore_index", 0.5), ("ignore_index", "0")],
)
def test_an_option_of_the_wrong_type(argument, value):
    assert argument in message("cross_entropy", (ValueError, TypeError), **{argument: value})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [-0.5, np.nan, np.inf, 1e60])
def test_a_bad_class_weight(value):
    text = message("cross_entropy", class_weight=[1, 1, value])
    assert_points_at(text, "class_weight", (2,), value)


@pytest.mark.parametrize("shape", [(), (1,), (2,), (4,), (1, 3), (4, 3)], ids=str)
def test_class_weights_of_the_wrong_shape(shape):
    assert "class_weight" in message("cross_entropy", class_weight=np.ones(shape))


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(
    ("value", "reduction"),
    [(-0.5, "mean"), (np.nan, "mean"), (np.inf, "sum"), (-np.inf, "none"), (1e40, "sum")],
)
def test_a_bad_sample_weight(isa, name, value, reduction):
    text = message(name, sample_weight=[1, 1, value, np.nan], reduction=reduction)
    assert_points_at(text, "sample_weight", (2,), value)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
@pytest.mark.parametrize("position", [0, 20_001, 30_000])
def test_one_bad_sample_weight_among_many(isa, dtype, value, position):
    x, weights = normal(30_001), positive(30_001, dtype)
    weights[position] = value
    text = message(
        "gaussian_nll", mean=x, target=x, sigma=1, sample_weight=weights, reduction="sum"
    )
    assert_points_at(text, "sample_weight", (position,), value)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("shape", [(3,), (5,), (0,), (3, 4), (4, 3, 2)], ids=str)
def test_sample_weights_that_do_not_line_up(name, shape):
    text = message(name, sample_weight=np.ones(shape))
    assert "sample_weight" in text
    assert str(shape) in text


@pytest.mark.parametrize("changes", [{"sigma": None}, {"var": 1.0}, {"log_sigma": 0, "log_var": 0}])
def test_exactly_one_scale(changes):
    text = message("gaussian_nll", (ValueError, TypeError), **changes)
    assert all(form in text for form in ("sigma", "var", "log_sigma", "log_var"))


@pytest.mark.parametrize("argument", ["mean", "sigma"])
@pytest.mark.parametrize(
    ("shape", "target"), [((4, 1), (4,)), ((4,), (4, 1)), ((4,), (4, 3)), ((1, 4), (4,))], ids=str
)
def test_arguments_broadcast_only_to_the_target(argument, shape, target):
    changes = {"mean": 0.0, "sigma": 1.0, "target": np.ones(target), argument: np.ones(shape)}
    text = message("gaussian_nll", **changes)
    assert all(part in text for part in (argument, str(shape), str(target)))


@pytest.mark.parametrize("form", ["sigma", "var"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("value", [0.0, -0.0, -2.5, -np.inf])
def test_a_scale_at_or_below_zero(isa, form, order, value):
    target, scale = (lay_out(positive((300, 170), np.float32), order=order) for _ in range(2))
    scale[113, 57], scale[114, 3], scale[0, 0] = value, -9, np.nan
    changes = {"mean": target, "target": target, "sample_weight": None, "sigma": None}
    for given, position in [(scale, (113, 57)), (scale[113], (57,))]:
        text = message("gaussian_nll", **changes | {form: given})
        assert_points_at(text, form, position, f"{value:g}")
    assert form in message("gaussian_nll", **changes | {form: value})


@pytest.mark.parametrize("shape", [(4, 3), (50_000, 4), (2000, 100), (3, 70_000)], ids=str)
@pytest.mark.parametrize("fault", ["label", "soft target", "weight"])
@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_a_failed_call_leaves_the_logits_alone(shape, fault, reduction):
    logits, weights = normal(shape), positive(shape[0])
    target = positive(shape) if fault == "soft target" else labels_for(logits)
    (weights if fault == "weight" else target).flat[-1] = np.inf if fault == "weight" else -1
    before = bits(logits)
    with pytest.raises(ValueError, match=fault.split()[-1].replace("label", "target")):
        fl.cross_entropy_and_grad(
            logits, target, sample_weight=weights, reduction=reduction, out=logits
        )
    assert bits(logits) == before


def test_one_record_of_counts_or_one_hot_is_no_binary_loss():
    for row in ([0.0, 1.0, 0.0], [2.0, 0.0, 1.0]):
        assert fl.cross_entropy([1, 2, 3], row) == fl.cross_entropy([[1, 2, 3]], [row])


def test_a_new_style_dtype_is_not_taken_for_bfloat16():
    pytest.importorskip("numpy_quaddtype")
    program = """
        import numpy as np, numpy_quaddtype, fastlik as fl
        for dtype in (numpy_quaddtype.QuadPrecDType(), np.dtypes.StringDType()):
            try:
                fl.cross_entropy(np.array([[2.0, 0.0, -1.0]]).astype(dtype), [0])
            except TypeError:
                print("refused")
    """
    assert output_of(program).split() == ["refused"] * 2


def test_a_tables_text_column_is_named():
    table = pandas.DataFrame({"a": [1.0], "town": ["Oslo"]})
    assert "column 'town' holds 'Oslo'" in message("softmax", TypeError, x=table)
