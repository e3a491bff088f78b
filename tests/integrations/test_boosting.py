"""The objectives' derivatives, metrics and input checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl
from fastlik import boosting
from fastlik.boosting import cross_entropy_objective, gaussian_objective, mean_and_sigma
from tests.kernels.arrays import lay_out

from .boosters import WEIGHT, X, Y, labels


@pytest.fixture(params=[(np.float64, "F"), (np.float32, "C"), (np.float64, "C"), (np.float32, "F")])
def draw_scores(request):
    return lambda *shape: np.random.default_rng(2).normal(0, 2, shape).astype(*request.param)


@pytest.mark.parametrize(("rows", "classes"), [(1, 3), (4500, 2), (4500, 3), (99, 16), (700, 70)])
def test_cross_entropy_derivatives(isa, draw_scores, rows, classes):
    pytest.importorskip("lightgbm")
    rng = np.random.default_rng(3)
    class_weight, weight = np.linspace(0, 2, classes), rng.integers(3, size=rows)
    y = np.where(weight > 0, rng.integers(classes, size=rows), np.nan)
    scores = draw_scores(rows) if classes == 2 else draw_scores(rows, classes)
    objective = cross_entropy_objective(
        "lightgbm", classes, label_smoothing=0.2, class_weight=class_weight
    )
    gradient, hessian = objective(y, scores, weight)

    p = objective.probabilities(scores.astype(np.float64))
    a = weight[:, None] * class_weight * (0.8 * (y[:, None] == np.arange(classes)) + 0.2 / classes)
    mass = a.sum(axis=1, keepdims=True)
    columns, factor = (1, 1) if classes == 2 else (slice(None), classes / (classes - 1))
    assert_allclose(gradient, (mass * p - a)[:, columns], atol=2e-6)
    assert_allclose(hessian, (factor * mass * p * (1 - p))[:, columns], atol=2e-6)
    assert hessian.min() > 0


def test_a_confident_records_hessian_keeps_its_digits():
    pytest.importorskip("lightgbm")
    _, hessian = cross_entropy_objective("lightgbm", 3)([0], [[25.0, 0, 0]])
    assert_allclose(hessian, 1.5 * np.exp(-25) * np.array([[2, 1, 1]]), rtol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-30, 1e-39, 2e37])
def test_a_metric_does_not_depend_on_the_weights_unit(isa, unit):
    pytest.importorskip("xgboost")
    objective, weight = cross_entropy_objective("xgboost", 2), np.full(1000, unit, np.float32)
    for score in (0, 20):
        loss = objective.metric(np.ones(1000), np.full(1000, score, np.float32), weight)
        assert_allclose(loss, np.log1p(np.exp(-score)), rtol=2e-7)


def test_an_infinite_score_has_no_loss(isa):
    pytest.importorskip("xgboost")
    assert np.isnan(cross_entropy_objective("xgboost", 2).metric([1, 1], np.array([0, np.inf])))


def test_two_classes_keep_their_digits_on_both_sides(isa):
    pytest.importorskip("lightgbm")
    objective, small = cross_entropy_objective("lightgbm", 2), np.exp(-25)
    gradient, hessian = objective([1, 0, 0, 1, 0], [25.0, -25, 25, -25, -np.inf])
    assert_allclose(gradient, [-small, small, 1, -1, 0], rtol=1e-6)
    assert_allclose(hessian, [small] * 4 + [1e-16], rtol=1e-6)
    assert_allclose(objective.mean_loss([40.0, -40], [1, 0], None), np.exp(-40), rtol=1e-14)
    assert objective.mean_loss([-800.0], [1], None) == 800


@pytest.mark.parametrize("classes", [None, 2, 3], ids=["Gaussian", "binary", "multiclass"])
def test_every_length_with_and_without_weights(isa, draw_scores, classes):
    pytest.importorskip("lightgbm")
    options = {"label_smoothing": 0.2, "class_weight": np.arange(classes or 0) + 0.5}
    objective = (
        cross_entropy_objective("lightgbm", classes, **options)
        if classes
        else gaussian_objective("lightgbm", [-2, 4])
    )
    y, scores = labels(classes) if classes else Y.astype("f4"), draw_scores(1500, objective.outputs)
    whole = objective(y, scores)
    for rows in [*range(1, 35), 1500]:
        part = scores[:rows].copy("K")
        assert_allclose(objective(y[:rows], part), [each[:rows] for each in whole], 1e-6, 1e-6)
        for weight in (None, WEIGHT[:rows]):
            wide = part.astype(float)
            if classes:
                logits = wide if classes > 2 else wide * [0, 1]
                expected = fl.cross_entropy(logits, y[:rows], sample_weight=weight, **options)
            else:
                mean, sigma = mean_and_sigma(wide, objective.start)
                expected = fl.gaussian_nll(mean, y[:rows], sigma=sigma, sample_weight=weight)
            tolerance = 32 * float(np.finfo(scores.dtype).eps)
            assert objective.metric(y[:rows], part, weight)[1] == pytest.approx(expected, tolerance)


@pytest.fixture(params=[None, 2, 3], ids=["Gaussian", "binary", "multiclass"])
def any_objective(request):
    pytest.importorskip("xgboost")
    if request.param:
        return cross_entropy_objective("xgboost", request.param, class_weight=[2] * request.param)
    return gaussian_objective("xgboost", Y)


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        lambda array: array.astype(">f8"),
        lambda array: array.astype(np.int8),
        lambda array: array.astype(np.float16),
        lambda array: np.repeat(array[::-1], 2, axis=0)[::-2],
        lambda array: np.frombuffer(b"0" + array.tobytes(), offset=1).reshape(array.shape),
    ],
    ids=["list", "swapped", "int8", "float16", "strided", "misaligned"],
)
def test_arguments_as_users_hold_them(any_objective, hold):
    clean = np.arange(40.0) % 2, np.round(X[:40, : any_objective.outputs]), np.arange(40.0) % 3
    held = list(map(hold, clean))
    assert_array_equal(any_objective(*held), any_objective(*clean))
    assert any_objective.metric(*held) == pytest.approx(any_objective.metric(*clean), 1e-6)


@pytest.mark.parametrize("side", ["start", "end"])
def test_no_read_goes_past_an_array(isa, any_objective, draw_scores, side):
    for rows in (1, 7, 9, 37):
        scores = draw_scores(rows, any_objective.outputs)
        order = "F" if scores.flags.fnc else "C"
        clean = np.ones(rows, np.float32), scores, WEIGHT[:rows]
        guarded = [lay_out(each, order=order, guard=side) for each in clean]
        assert_array_equal(any_objective(*guarded), any_objective(*clean))
        assert any_objective.metric(*guarded) == any_objective.metric(*clean)


def test_skipped_and_absent_records(any_objective):
    scores = np.array([[0.5], [np.nan]]).repeat(any_objective.outputs, axis=1)
    gradient, hessian = any_objective([1, np.nan], scores, [1, 0])
    assert not gradient[1].any()
    assert 0 <= hessian[1].min() <= hessian[1].max() < 1e-15
    metric = any_objective.metric
    assert metric([1, np.nan], scores, [1, 0]) == metric([1], scores[:1])
    assert np.isnan([metric([1, 1], scores), metric([1], scores[:1], [0])]).all()
    assert np.isnan(metric([], scores[:0]))
    assert any_objective([], scores[:0])[1].shape == scores[:0].shape


def test_bad_values_at_any_position(isa, any_objective):
    y, scores, weight = np.ones(37), np.zeros((37, any_objective.outputs)), np.ones(37)
    for at in (0, 20, 36):
        is_there = np.arange(37) == at
        with pytest.raises(FloatingPointError, match="learning rate"):
            any_objective(y, np.where(is_there[:, None], np.nan, scores))
        for call, bad in ((any_objective, np.nan), (any_objective.metric, -1.0)):
            with pytest.raises(ValueError, match=rf"sample_weight\[{at}\] is {bad}"):
                call(y, scores, np.where(is_there, bad, weight))
        for bad in (0.5, 3.0, -1.0, np.nan) if any_objective.name == "cross_entropy" else ():
            for call in (any_objective, any_objective.metric):
                with pytest.raises(ValueError, match=rf"\[{at}\] is {bad}"):
                    call(np.where(is_there, bad, y), scores)


def test_the_starting_point_skips_records_and_takes_a_column(booster):
    y, weight = [[0], [np.nan], [1], [1]], [2, 0, 3, 3]
    start = cross_entropy_objective(booster.name, 2).starting_score(y, sample_weight=weight)
    assert_allclose(start, [np.log(3)])
    start = gaussian_objective(booster.name, y, sample_weight=weight).start
    assert_allclose(start, [0.75, np.sqrt(3) / 4])


@pytest.mark.parametrize("bad", [np.ma.array([0, 1], mask=[0, 1]), [0, 1j], ["0", "1"]])
def test_what_the_kernels_refuse_is_refused_everywhere(booster, bad):
    objective = cross_entropy_objective(booster.name, 2)
    for call in [
        lambda: objective(bad, [0, 0]),
        lambda: objective([0, 0], bad),
        lambda: objective.metric([0, 0], [0, 0], bad),
        lambda: objective.probabilities(bad),
        lambda: objective.starting_score(bad),
        lambda: cross_entropy_objective(booster.name, 2, class_weight=bad),
        lambda: gaussian_objective(booster.name, bad),
        lambda: gaussian_objective(booster.name, [0, 1], sample_weight=bad),
        lambda: mean_and_sigma([bad], (0, 1)),
    ]:
        with pytest.raises(TypeError, match=r"masked|dtype"):
            call()


def test_an_xgboost_whose_hessian_is_the_residual(monkeypatch):
    pytest.importorskip("xgboost")
    monkeypatch.setattr(boosting.categorical, "xgboost_hessian_is_residual", lambda: True)
    arguments = ([0], np.zeros((1, 4)), [2])
    assert_allclose(cross_entropy_objective("xgboost", 4)(*arguments)[1], [[1.5, 0.5, 0.5, 0.5]])
    assert_allclose(cross_entropy_objective("xgboost", 4, label_smoothing=1)(*arguments)[1], 0.75)


def test_gaussian_derivatives(isa, draw_scores):
    pytest.importorskip("xgboost")
    y, weight = np.tile(Y, 3).astype(np.float32), np.arange(4500) % 3
    objective, scores = gaussian_objective("xgboost", y), draw_scores(4500, 2)
    y[0], y[1], scores[1, 0] = np.nan, objective.start[0], 0  # skipped; a residual of exactly 0
    gradient, hessian = objective(y, scores, weight)

    mean, sigma = mean_and_sigma(scores, objective.start)
    _, d_mean, d_log_sigma = fl.gaussian_nll_and_grad(
        mean, y, log_sigma=np.log(sigma), reduction="sum", sample_weight=weight
    )
    unit = objective.start[1]
    fisher = weight[:, None] * np.c_[(unit / sigma) ** 2, np.full(4500, 2)]
    assert_allclose(hessian, fisher, rtol=2e-6)
    error = abs(gradient - np.c_[unit * d_mean, d_log_sigma])
    assert np.all(error <= 2e-6 * (abs(gradient) + fisher.max(axis=1, keepdims=True)))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_starting_score_is_the_best_constant(booster, classes):
    options = {"label_smoothing": 0.3, "class_weight": np.arange(1, classes + 1)}
    objective, y = cross_entropy_objective(booster.name, classes, **options), labels(classes)
    start = np.tile(objective.starting_score(y, sample_weight=WEIGHT), (1500, 1))
    assert_allclose(objective(y, start, WEIGHT)[0].mean(axis=0, dtype=float), 0, atol=1e-6)

    objective = gaussian_objective(booster.name, Y, sample_weight=WEIGHT)
    gradient, _ = objective(Y, np.zeros((1500, 2)), WEIGHT)
    assert_allclose(gradient.mean(axis=0, dtype=float), 0, atol=1e-6)


def test_results_do_not_depend_on_threads(set_threads):
    pytest.importorskip("lightgbm")
    y, scores = np.arange(90_001) % 5, np.random.default_rng(4).normal(size=(90_001, 5))
    results = []
    for threads in (1, 2, 7):
        set_threads(threads)
        results.append(cross_entropy_objective("lightgbm", 5)(y, scores))
    assert_array_equal(results[1:], [results[0]] * 2)


THREE = np.zeros((2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: gaussian_objective("catboost", Y), "library is 'catboost'"),
        (lambda name: gaussian_objective(name, [1, np.nan]), r"y\[1\] is nan"),
        (lambda name: gaussian_objective(name, X), "one number per record"),
        (lambda name: gaussian_objective(name, [0, 0]), "constant"),
        (lambda name: gaussian_objective(name, Y + 1e9), "subtract an offset"),
        (lambda name: gaussian_objective(name, Y, sample_weight=-WEIGHT), "sample_weight"),
        (lambda name: gaussian_objective(name, Y)(Y, Y), "objective.params"),
        (lambda name: gaussian_objective(name, Y)(Y, X[:5, :2]), "5 records"),
        (lambda _: mean_and_sigma(Y, (0, 1)), r"\(n, 2\)"),
        (lambda name: cross_entropy_objective(name, 1), "at least 2"),
        (lambda name: cross_entropy_objective(name, 3, label_smoothing=2), "label_smoothing"),
        (lambda name: cross_entropy_objective(name, 3, class_weight=[1, 2]), "class_weight"),
        (lambda name: cross_entropy_objective(name, 3)([0, -100], THREE), r"\[1\] is -100"),
        (lambda name: cross_entropy_objective(name, 3)([0, 1], THREE, [1]), "weights"),
        (
            lambda name: cross_entropy_objective(name, 3)([0, 1], THREE, [1, np.inf]),
            r"\[1\] is inf",
        ),
        (lambda name: cross_entropy_objective(name, 3).starting_score([0, 3]), r"\[1\] is 3"),
        (lambda name: cross_entropy_objective(name, 3).starting_score([]), "one number per"),
        (lambda name: cross_entropy_objective(name, 3).starting_score(THREE), "one number per"),
        (
            lambda name: cross_entropy_objective(name, 2, class_weight=[0, 1]).starting_score([0]),
            "nothing to fit",
        ),
        (lambda name: cross_entropy_objective(name, 4).probabilities(THREE), "4 per record"),
        (lambda name: cross_entropy_objective(name, 2).probabilities(THREE), "1 per record"),
        (lambda name: gaussian_objective(name, [0, 1e39]), r"y\[1\] is 1e\+39"),
        (lambda name: gaussian_objective(name, [0, 1e-50]), "scale it"),
    ],
)
def test_bad_input(booster, call, message):
    with pytest.raises(ValueError, match=message):
        call(booster.name)
