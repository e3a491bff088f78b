"""Separate extensions, compiled against whichever fastlik is being tested."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastlik as fl
from examples import compiled_callers
from fastlik.cython_api import Reduction, ScaleForm, Status, check

NO_VECTOR, NO_MATRIX = (0, 0), (0, 0, 0)
DOUBLE = np.zeros(1)


@pytest.fixture(scope="module")
def raw():
    return compiled_callers.build(Path(__file__).with_name("raw_calls.pyx"))


@pytest.fixture(params=[np.float32, np.float64])
def real(request):
    return np.zeros(1, request.param)


def view(array):
    return (array.ctypes.data, *(stride // array.itemsize for stride in array.strides))


def views(options):
    return {key: view(v) if isinstance(v, np.ndarray) else v for key, v in options.items()}


def draw(dtype=np.float64, rows=37, classes=13):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, classes)).astype(dtype), rng.integers(classes, size=rows)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda x: x[::-1, ::-1]])
@pytest.mark.parametrize("soft", [False, True])
def test_cross_entropy_has_the_python_functions_bits(raw, real, isa, layout, soft):
    logits, labels = draw(real.dtype)
    logits, target = layout(logits), np.exp(logits) if soft else labels
    gradient, losses = np.empty_like(logits), np.empty(74)[::2]
    arguments = (real, *logits.shape, view(logits), view(target), view(gradient))

    loss, expected = fl.cross_entropy_and_grad(logits, target)
    assert raw.cross_entropy(*arguments) == (Status.OK, loss)
    assert_array_equal(gradient, expected)

    options = {
        "sample_weight": np.linspace(-1, 1, 37)[::-1],
        "class_weight": np.linspace(0, 2, 26)[::2],
        "label_smoothing": 0.1,
        "ignore_index": 4,
    }
    status, total = raw.cross_entropy(
        *arguments, reduction=Reduction.NONE, losses=view(losses), **views(options)
    )
    expected = fl.cross_entropy_and_grad(logits, target, reduction="none", **options)
    assert (status, total) == (Status.OK, pytest.approx(losses.sum()))
    assert_array_equal(losses.astype(real.dtype), expected[0])
    assert_array_equal(gradient, expected[1])


@pytest.mark.parametrize("form", ScaleForm)
def test_gaussian_with_interleaved_outputs_and_a_shared_scale(raw, real, form):
    table = np.exp(draw(real.dtype)[0])
    mean, target, scale, d_mean, d_scale = table.T[:5]
    arguments = (real, 37, form, view(mean), view(target))
    weight = np.arange(37.0)

    loss, *expected = fl.gaussian_nll_and_grad(
        mean, target, **{form.name.lower(): scale}, sample_weight=weight
    )
    assert raw.gaussian_nll(
        *arguments, view(scale), view(d_mean), view(d_scale), sample_weight=view(weight)
    ) == (Status.OK, loss)
    assert_array_equal([d_mean, d_scale], expected)

    loss, _, summed = fl.gaussian_nll_and_grad(mean, target, **{form.name.lower(): scale[0]})
    result = raw.gaussian_nll(*arguments, (scale.ctypes.data, 0), NO_VECTOR, (real.ctypes.data, 0))
    assert (*result, real[0]) == (Status.OK, loss, summed)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_normalizers(raw, real, name):
    x = draw(real.dtype)[0]
    expected = getattr(fl, name)(x, -1)
    out = np.empty_like(expected) if name == "logsumexp" else x
    assert raw.normalize(real, name, *x.shape, view(x), view(out)) == Status.OK
    assert_array_equal(out, expected)


def test_empty_problems_need_no_pointers(raw):
    status, loss = raw.cross_entropy(DOUBLE, 0, 3, NO_MATRIX, NO_VECTOR, NO_MATRIX)
    assert status == Status.OK
    assert np.isnan(loss)
    out = np.ones(3)
    assert raw.gaussian_nll(
        DOUBLE, 0, 0, *[NO_VECTOR] * 4, (out.ctypes.data, 0), reduction=Reduction.SUM
    ) == (Status.OK, 0)
    assert raw.normalize(DOUBLE, "softmax", 3, 0, NO_MATRIX, NO_MATRIX) == Status.OK
    assert raw.normalize(DOUBLE, "logsumexp", 2, 0, NO_MATRIX, view(out[1:])) == Status.OK
    assert_array_equal(out, [0, -np.inf, -np.inf])


X, LABELS = draw()
SPARE, NEGATIVE, WRONG_LABELS = np.empty_like(X), -np.ones(37), LABELS + 1
CROSS_ENTROPY_FAULTS = [
    (Status.BAD_LABEL, {"target": view(WRONG_LABELS)}),
    (Status.BAD_TARGET, {"target": (NEGATIVE.ctypes.data, 1, 0)}),
    (Status.BAD_SAMPLE_WEIGHT, {"sample_weight": view(NEGATIVE)}),
    (Status.BAD_CLASS_WEIGHT, {"class_weight": view(NEGATIVE)}),
    (Status.BAD_SIZE, {"rows": -1}),
    (Status.BAD_SIZE, {"classes": -1}),
    (Status.BAD_SIZE, {"classes": 0}),
    (Status.BAD_SIZE, {"classes": 1, "target": view(SPARE)}),
    (Status.BAD_SIZE, {"rows": 2**62}),
    (Status.BAD_SIZE, {"logits": (X.ctypes.data, -(2**63), 1)}),
    (Status.BAD_POINTER, {"logits": NO_MATRIX}),
    (Status.BAD_POINTER, {"target": NO_VECTOR}),
    (Status.BAD_POINTER, {"gradient": (SPARE.ctypes.data + 4, 13, 1)}),
    (Status.BAD_OPTION, {"reduction": 3}),
    (Status.BAD_OPTION, {"reduction": -1}),
    (Status.BAD_OPTION, {"reduction": Reduction.NONE}),
    (Status.BAD_OPTION, {"losses": view(SPARE[:, 0])}),
    (Status.BAD_OPTION, {"label_smoothing": 1.5}),
    (Status.BAD_OPTION, {"label_smoothing": np.nan}),
    (Status.OVERLAP, {"gradient": (X.ctypes.data, 1, 37)}),
    (Status.OVERLAP, {"gradient": (SPARE.ctypes.data, 12, 1)}),
    (Status.OVERLAP, {"gradient": (SPARE.ctypes.data, 0, 1)}),
    (Status.OVERLAP, {"target": view(X)}),
    (Status.OVERLAP, {"class_weight": view(X[5])}),
    (Status.OVERLAP, {"reduction": Reduction.NONE, "losses": view(X[:, 0])}),
]


@pytest.mark.parametrize(("expected", "fault"), CROSS_ENTROPY_FAULTS)
def test_a_bad_cross_entropy_call_changes_no_input(raw, expected, fault):
    good = {"rows": 37, "classes": 13, "logits": view(X), "target": view(LABELS)}
    status, loss = raw.cross_entropy(DOUBLE, **{**good, "gradient": view(X), **fault})
    assert status == expected
    assert np.isnan(loss)
    assert_array_equal(X, draw()[0])


@pytest.mark.parametrize(
    ("expected", "fault"),
    [
        (Status.BAD_SCALE, {"form": ScaleForm.VAR}),
        (Status.BAD_OPTION, {"form": 4}),
        (Status.BAD_SIZE, {"size": -1}),
        (Status.BAD_POINTER, {"scale": NO_VECTOR}),
        (Status.OVERLAP, {"d_mean": view(X[:, 0])}),
        (Status.OVERLAP, {"d_mean": view(SPARE[:, 0]), "d_scale": (SPARE[7].ctypes.data, 0)}),
    ],
)
def test_a_bad_gaussian_call(raw, expected, fault):
    good = dict(zip(["mean", "target", "scale"], map(view, X.T[:3]), strict=True))
    good |= {"size": 37, "form": ScaleForm.LOG_VAR, "d_mean": NO_VECTOR, "d_scale": NO_VECTOR}
    assert raw.gaussian_nll(DOUBLE, **good)[0] == Status.OK
    assert raw.gaussian_nll(DOUBLE, **good | fault)[0] == expected


def test_overlap_is_judged_as_sets_of_addresses_would_judge_it(raw):
    rng, memory = np.random.default_rng(0), np.zeros(200)
    row, column = np.indices((3, 4)).reshape(2, -1)
    accepted = 0
    for _ in range(20_000):
        x, out = ((int(rng.integers(90, 110)), *rng.integers(-12, 13, 2)) for _ in range(2))
        read, written = ({*(start + row * a + column * b)} for start, a, b in (x, out))
        pointers = [(memory[start:].ctypes.data, a, b) for start, a, b in (x, out)]
        is_ok = raw.normalize(DOUBLE, "softmax", 3, 4, *pointers) == Status.OK
        down, across = abs(out[1]), abs(out[2])
        is_ordinary = min(down, across) > 0 and (down > 3 * across or across > 2 * down)
        assert is_ok == (is_ordinary and (x == out or not read & written))
        accepted += is_ok
    assert accepted > 500


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "parts", [np.s_[:, :4, 4:8], np.s_[:, 0:8:2, 1:8:2], np.s_[::-1, :4, 8:12]]
)
def test_parts_of_one_table_do_not_overlap(raw, order, parts):
    table = np.array(X, order=order)
    x, out = table[:, parts[1]], table[parts[0], parts[2]]
    assert raw.normalize(DOUBLE, "softmax", 37, 4, view(x), view(out)) == Status.OK
    assert_array_equal(out, fl.softmax(x))


def test_check_has_a_different_error_for_each_status(raw):
    check(Status.OK)
    messages = set()
    for status in list(Status)[1:]:
        with pytest.raises(MemoryError if status == Status.NO_MEMORY else ValueError) as caught:
            check(status)
        messages.add(str(caught.value))
    assert len(messages) == len(Status) - 1
    with pytest.raises(ValueError, match="a label is"):
        check(raw.with_null_outputs())


def test_rows_in_the_callers_openmp_loop():
    example = compiled_callers.build(Path(compiled_callers.__file__).with_name("row_losses.pyx"))
    for classes in (10, 150_000):  # the long rows would use our threads if called alone
        logits, labels = draw(np.float32, 24, classes)
        gradient = np.empty_like(logits)
        losses, expected = zip(*map(fl.cross_entropy_and_grad, logits, labels), strict=True)
        assert example.total_loss(logits, labels, gradient) == pytest.approx(sum(losses), rel=1e-14)
        assert_array_equal(gradient, expected)
    with pytest.raises(ValueError, match="a label is"):
        example.total_loss(logits, labels + classes, gradient)
