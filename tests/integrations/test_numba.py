"""fastlik.numba gives what the Python functions give, and a status for what they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl
from fastlik import cython_api
from fastlik.cython_api import Status
from tests.runtime.process import output_of, python

numba = pytest.importorskip("numba")
fln = pytest.importorskip("fastlik.numba")

RNG = np.random.default_rng(0)
LOGITS, LABELS = RNG.normal(size=(300, 11)), RNG.integers(11, size=300)


@numba.njit(parallel=True)
def row_by_row(logits, labels, gradient):
    total, worst = 0.0, 0
    for i in numba.prange(len(logits)):
        status, loss = fln.cross_entropy(logits[i], labels[i], out=gradient[i])
        total += loss
        worst = max(worst, status)
    fln.check(worst)
    return total


@pytest.mark.parametrize("classes", [11, 150_000], ids=["short rows", "rows that ask for threads"])
def test_rows_in_a_parallel_loop(classes):
    logits = np.random.default_rng(1).normal(size=(24, classes)).astype(np.float32)
    labels, gradient = LABELS[:24].astype(np.uint8), np.empty_like(logits)
    total = row_by_row(logits, labels, gradient)
    losses, expected = zip(*map(fl.cross_entropy_and_grad, logits, labels), strict=True)
    assert total == pytest.approx(sum(losses), rel=1e-14)
    assert_array_equal(gradient, expected)

    with pytest.raises(ValueError, match="a label is neither"):
        row_by_row(logits[:, :2].copy(), labels, gradient[:, :2].copy())


def test_every_cross_entropy_option():
    labels = np.where(LABELS == 3, -1, LABELS).astype(np.int32)
    options = {
        "reduction": "none",
        "sample_weight": RNG.normal(size=600).astype(np.float32)[::2],
        "class_weight": RNG.random(22)[::-2],
        "label_smoothing": 0.2,
        "ignore_index": -1,
    }
    logits, gradient, losses = (
        np.asfortranarray(LOGITS),
        np.empty((300, 11), order="F"),
        LABELS * 0.0,
    )
    status, total = fln.cross_entropy(logits, labels, gradient, losses=losses, **options)
    expected = fl.cross_entropy_and_grad(logits, labels, **options)
    assert (status, total) == (Status.OK, pytest.approx(expected[0].sum()))
    assert_array_equal(losses, expected[0])
    assert_array_equal(gradient, expected[1])


def test_soft_targets_in_place():
    logits, counts = LOGITS.astype(np.float32), RNG.poisson(1, LOGITS.shape)
    loss, gradient = fl.cross_entropy_and_grad(logits, counts)
    assert fln.cross_entropy(logits, counts, out=logits) == (Status.OK, loss)
    assert_array_equal(logits, gradient)


def test_ignoring_nothing():
    assert fln.cross_entropy(LOGITS[0], -100, reduction="sum") == (Status.OK, 0)
    assert fln.cross_entropy(LOGITS[0], -100, ignore_index=None)[0] == Status.BAD_LABEL


@pytest.mark.parametrize("form", ["sigma", "var", "log_sigma", "log_var"])
def test_gaussian_on_a_network_output(form):
    output, target = RNG.random((100, 2), np.float32) + 0.5, RNG.random(100, np.float32)
    gradient, scale = np.empty_like(output), {form: output[:, 1]}
    result = fln.gaussian_nll(
        output[:, 0], target, d_mean=gradient[:, 0], d_scale=gradient[:, 1], **scale
    )
    loss, *expected = fl.gaussian_nll_and_grad(output[:, 0], target, **scale)
    assert result == (Status.OK, loss)
    assert_array_equal(gradient.T, expected)


def test_gaussian_with_numbers_and_mixed_types():
    mean, target, d_scale = LOGITS[:, 0].astype(np.float32), LOGITS[:, 1], np.empty(1)
    loss, _, expected = fl.gaussian_nll_and_grad(mean, target, sigma=2)
    assert fln.gaussian_nll(mean, target, sigma=2, d_scale=d_scale) == (Status.OK, loss)
    assert d_scale[0] == expected
    assert fln.gaussian_nll(0, 1.0, log_sigma=800)[1] == pytest.approx(800.9189385, rel=1e-10)


@pytest.mark.parametrize("x", [LOGITS[::-1, ::2], LOGITS[0].astype(np.float32)])
def test_normalizers(x):
    out, sums = np.empty_like(x), np.empty(len(np.atleast_2d(x)), x.dtype)
    assert fln.softmax(x, out) == Status.OK
    assert_array_equal(out, fl.softmax(x))
    assert fln.log_softmax(x, out) == Status.OK
    assert_array_equal(out, fl.log_softmax(x))
    assert fln.logsumexp_rows(x, sums) == Status.OK
    assert_array_equal(sums, fl.logsumexp(x, -1))
    status, first = fln.logsumexp(np.atleast_2d(x)[0])
    assert status == Status.OK
    assert_allclose(first, sums[0], rtol=4 * np.finfo(x.dtype).eps)


def test_shapes_that_do_not_match():
    short, column = np.ones(5), LOGITS[:, 0].copy()
    for status, loss in [
        fln.cross_entropy(LOGITS, LABELS[:5]),
        fln.cross_entropy(LOGITS, LOGITS[:5]),
        fln.cross_entropy(LOGITS, LABELS, np.empty((300, 10))),
        fln.cross_entropy(LOGITS, LABELS, sample_weight=short),
        fln.cross_entropy(LOGITS, LABELS, class_weight=short),
        fln.cross_entropy(LOGITS, LABELS, reduction="none", losses=short),
        fln.gaussian_nll(short, column, column),
        fln.gaussian_nll(column, column, short),
        fln.gaussian_nll(column, column, column, d_mean=short),
    ]:
        assert status == Status.BAD_SIZE
        assert np.isnan(loss)
    assert fln.softmax(column, short) == fln.logsumexp_rows(LOGITS, short) == Status.BAD_SIZE


def test_a_stride_that_is_not_whole_elements():
    records = np.zeros(4, [("x", "f8"), ("flag", "f4")])
    assert fln.logsumexp(records["x"])[0] == Status.BAD_POINTER


def test_options_held_in_arrays_with_no_axes():
    options = {"label_smoothing": np.array(0.3), "ignore_index": np.array(3, np.int32)}
    expected = fl.cross_entropy(LOGITS, LABELS, label_smoothing=0.3, ignore_index=3)
    assert fln.cross_entropy(LOGITS, LABELS, **options) == (Status.OK, expected)


@pytest.mark.parametrize(("length", "status"), [(0, Status.OK), (3, Status.OVERLAP)])
def test_a_gradient_with_a_stride_of_zero_is_not_written(length, status):
    memory, x = np.full(1, 7.0), np.ones(length)
    d_mean = np.lib.stride_tricks.as_strided(memory, (length,), (0,))  # as np.empty(0) has
    assert fln.gaussian_nll(x, x, x, d_mean=d_mean)[0] == status
    assert memory[0] == 7


@pytest.mark.parametrize("check", [fln.check, cython_api.check])
@pytest.mark.parametrize("status", [-1, 99])
def test_a_number_that_is_no_status(check, status):
    with pytest.raises(ValueError, match="not a Status"):
        check(status)


def test_an_unknown_reduction():
    assert fln.cross_entropy(LOGITS[0], 0, reduction="average")[0] == Status.BAD_OPTION


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fln.cross_entropy(LABELS, 0), "float32 or float64"),
        (lambda: fln.cross_entropy(LOGITS[0], 0.5), "where int64 is expected"),
        (lambda: fln.cross_entropy(LOGITS[0], LABELS[:11]), "pass one label"),
        (lambda: fln.softmax(LOGITS, LOGITS.astype(np.float32)), "writeable array of float64"),
        (lambda: fln.softmax(LOGITS[0], np.broadcast_to(0.0, 11)), "writeable array of float64"),
        (lambda: fln.cross_entropy(LOGITS, LABELS, label_smoothing=LOGITS[0]), "pass a number"),
        (lambda: fln.logsumexp(LOGITS), "too many axes"),
        (lambda: fln.gaussian_nll(0.0, 1.0), "exactly one of"),
    ],
)
def test_wrong_types_are_refused_when_compiling(call, message):
    with pytest.raises(numba.TypingError, match=message):
        call()


def test_a_cached_caller_runs_in_a_new_process(tmp_path):
    (tmp_path / "caller.py").write_text(
        "import numba, fastlik.numba as fln\n"
        "@numba.njit(cache=True)\n"
        "def loss(x):\n"
        "    status, value = fln.cross_entropy(x, 0)\n"
        "    fln.check(status)\n"
        "    return value\n"
    )
    code = f"""
        import sys, numpy
        sys.path.append({str(tmp_path)!r})
        from caller import loss
        print(round(loss(numpy.zeros(2)), 6), len(loss.stats.cache_hits))
    """
    assert [output_of(code), output_of(code)] == ["0.693147 0", "0.693147 1"]


def test_float_labels_for_a_binary_loss_are_refused():
    assert fln.cross_entropy(np.zeros(3), np.array([0.0, 1, 1]))[0] == Status.BAD_TARGET
    assert fln.cross_entropy(np.zeros(2), np.array([0.0, 1])) == (Status.OK, np.log(2))


def test_these_tests_pass_with_the_compiler_disabled():
    arguments = "-m", "pytest", "-q", __file__, "-k", "not disabled and not cache"
    finished = python(*arguments, NUMBA_DISABLE_JIT="1")
    assert finished.returncode == 0, finished.stdout
