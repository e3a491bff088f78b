"""Input as users hold it gives the clean input's bits, and bad input gets a clear error."""

import collections
import enum
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastlik as fl
from tests.train.models import (
    Poisson,
    alone_and_mixed,
    assert_same_model,
    data,
    each_kind,
    fitted,
    separable,
    unfitted,
)


def misaligned(x):
    result = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    result[...] = x
    return result


TYPES = [*np.typecodes["AllInteger"][:8], "f2", "f4", "g", ">f4", ">i2", ml_dtypes.bfloat16, object]
FORMS = {
    **{str(np.dtype(t)): lambda x, t=t: x.astype(t) for t in TYPES},
    "flat": lambda x: x.reshape(len(x), -1),
    "flat Fortran": lambda x: np.asfortranarray(x.reshape(len(x), -1), np.uint8),
    "Fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "cropped": lambda x: np.pad(x, 1)[1:-1, 1:-1, 1:-1],
    "misaligned": misaligned,
    "list": lambda x: x.tolist(),
    "DataFrame": lambda x: pd.DataFrame(x.reshape(len(x), -1)).astype({0: "Int64", 1: "uint8"}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("hidden", [(), (9,)], ids=str)
def test_any_form_of_x_gives_the_same_bits(form, hidden):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 100, (90, 3, 7)).astype(float), rng.normal(size=90)
    options = {"epochs": 3} if hidden else {"validation": None}
    clean = fl.MLP(fl.Gaussian(), hidden).fit(x, y, **options)
    held = FORMS[form](x)
    assert_same_model(fl.MLP(fl.Gaussian(), hidden).fit(held, y, **options), clean, x, y)
    assert_array_equal(clean.predict(held), clean.predict(x))
    expected = clean.input_gradient(x, y).reshape(np.shape(held))
    assert_array_equal(clean.input_gradient(held, y), expected)
    assert_array_equal(np.reshape(np.array(held, float), x.shape), x)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f2", ">f4"])
def test_a_memory_mapped_x_is_never_converted_whole(tmp_path, dtype):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", dtype, (30_000, 20, 25))
    y = np.arange(len(x)) % 7
    x[:, 0, 0] = y
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = fl.MLP(fl.Categorical(), hidden=(8,))
    tracemalloc.start()
    score = model.fit(x, y, epochs=3).evaluate(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size / 2
    assert score["error_rate"] < 0.5


@each_kind
@alone_and_mixed
def test_results_do_not_depend_on_the_blocks(kind, size):
    model, x, y = fitted(kind, size)
    methods = [model.predict, lambda x: model.log_likelihood(x, y[: len(x)])]
    methods += [lambda x: model.input_gradient(x, y[: len(x)])]
    if kind not in ("categorical", "poisson"):
        methods += [model.predict_sigma, lambda x: np.stack(model.predict_interval(x), axis=1)]
    wholes = [method(x) for method in methods]
    model._fitted.block_size = model._fitted.gradient_block_size = 64
    for method, whole in zip(methods, wholes, strict=True):
        assert_array_equal(method(x), whole, strict=True)
        assert_array_equal(method(x[:0]), whole[:0], strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1],
        np.uint8([1, 5]),
        [-100, 7],
        [False, True],
        [0.5, 2.0],
        ["no", "yes"],
        [b"a", b"bb"],
        np.uint64([1, 2**63 + 1]),
    ],
    ids=str,
)
@pytest.mark.parametrize("hold", [np.array, list, pd.Series, pd.DataFrame])
@separable
def test_labels_come_back_as_given(labels, hold):
    x = np.arange(60) % 2
    y = np.array(labels)[x]
    model = fl.MLP(fl.Categorical(), hidden=()).fit(x, hold(y), validation=None)
    assert model.predict(x).tolist() == y.tolist()
    assert model.evaluate(x, hold(y))["error_rate"] == 0


Colour = enum.Enum("Colour", {"RED": "red", "ROSE": "rose"}, type=str)


@pytest.mark.parametrize("labels", [[*Colour], ["a", "a\0"], [2**53 + 1, 2.0**53]], ids=str)
@pytest.mark.parametrize("hold", [list, tuple, collections.deque])
def test_labels_that_numpy_would_merge_stay_apart(labels, hold):
    x, y = np.arange(60) % 2, labels * 30
    model = fl.MLP(fl.Categorical(), hidden=()).fit(x, hold(y), epochs=100)
    assert [(type(each), each) for each in model.predict(x)] == [(type(each), each) for each in y]
    assert model.evaluate(x, hold(y))["error_rate"] == 0
    assert model.evaluate(x, hold(y[::-1]))["error_rate"] == 1


@each_kind
@pytest.mark.parametrize(("value", "shown"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "-inf")])
def test_x_must_be_finite(isa, kind, value, shown):
    model, good, y = fitted(kind)
    x = good.copy()
    x[131, 4] = value
    for call in (
        lambda: model.predict(x),
        lambda: model.evaluate(x.astype("f2"), y),
        lambda: model.input_gradient(x, y),
        lambda: model.fit(x, y),
        lambda: model.fit(x, y, sample_weight=np.arange(len(x)) != 131),
        lambda: model.fit(good, y, validation=(x, y)),
    ):
        with pytest.raises(ValueError, match=rf"X\[131, 4\] is {shown},"):
            call()


@pytest.mark.parametrize("kind", ["categorical", "gaussian", "poisson"])
@pytest.mark.parametrize(("value", "shown"), [(np.nan, "NaN"), (np.inf, "inf")])
def test_y_must_be_finite(kind, value, shown):
    x, y = data(kind)[0], np.arange(200) % 3.0
    model = unfitted(kind).fit(x, y, epochs=1)
    y[17] = value
    for method in (model.fit, model.log_likelihood):
        with pytest.raises(ValueError, match=rf"y\[17\] is {shown},"):
            method(x, y)


X, LABELS = data("categorical")
FRAME = pd.DataFrame(X, columns=list("abcde"))
DAY, WITH_NAN = pd.Timestamp("2020-01-01"), FRAME.assign(b=np.nan)
BAD_CALLS = [
    (ValueError, "200 records but y has 199", lambda m: m.fit(X, LABELS[1:])),
    (ValueError, "200 records but y has 1:", lambda m: m.log_likelihood(X, LABELS[:1])),
    (ValueError, "has 4 features .* expects 5", lambda m: m.predict(X[:, 1:])),
    (ValueError, r"for one record, pass X\[None\]", lambda m: m.predict(X[0])),
    (ValueError, r"missing \['e'\], unexpected \['f'\]", lambda m: m.predict(RENAMED)),
    (ValueError, "columns differ .* order", lambda m: m.predict(FRAME[list("bacde")])),
    (ValueError, "validation X's columns", lambda m: m.fit(FRAME, LABELS, validation=(RENAMED, 0))),
    (
        ValueError,
        r"y\[1\] is 'elk', a label never seen",
        lambda m: m.evaluate(X[:2], ["ant", "elk"]),
    ),
    (ValueError, r"y\[0\] is 3, a label never seen", lambda m: m.evaluate(X[:1], [3])),
    (ValueError, r"y\[0\] is 3, a label never", lambda m: m.evaluate(X[:1], np.array([3], object))),
    (
        ValueError,
        "validation y.* never seen",
        lambda m: m.fit(X, LABELS, validation=(X[:1], ["z"])),
    ),
    (ValueError, r"y\[1\] is None, a missing", lambda m: m.fit(X[:2], ["a", None])),
    (
        ValueError,
        "a missing label",
        lambda m: m.fit(X[:2], pd.Series(["a", pd.NA], dtype="string")),
    ),
    (TypeError, "one type that sorts", lambda m: m.fit(X[:2], np.array(["a", 1], object))),
    (TypeError, "one type that sorts", lambda m: m.fit(X[:2], [1, "1"])),
    (TypeError, "one type that sorts", lambda m: m.fit(X[:2], [[b"a"], ["a"]])),
    (ValueError, "a model to each column", lambda m: m.fit(X[:2], [[1, 1, 0], [0, 0, 1]])),
    (ValueError, "size must be at most 100,000", lambda m: fl.Ensemble(m, 10**9)),
    (ValueError, "epochs must be at most", lambda m: m.fit(X, LABELS, epochs=10**400)),
    (ValueError, "layers must be at most", lambda m: fl.MLP(fl.Gaussian(), range(1, 10**12))),
    (ValueError, "validation is too large", lambda m: m.fit(X, LABELS, validation=10**400)),
    (ValueError, "rate is too large", lambda m: m.fit(X, LABELS, learning_rate=10**400)),
    (TypeError, "column 'c' holds .*get_dummies", lambda m: m.predict(FRAME.assign(c=LABELS))),
    (TypeError, "column 'd' holds Timestamp", lambda m: m.fit(FRAME.assign(d=DAY), LABELS)),
    (TypeError, "column 'd' holds", lambda m: m.fit(FRAME.assign(d=DAY)[["d"]], LABELS)),
    (ValueError, "NaN, in the column 'b'.*Imputer", lambda m: m.fit(WITH_NAN, LABELS)),
    (ValueError, "NaN, in the column 'b'", lambda m: m.predict(WITH_NAN)),
    (ValueError, "column 'b'", lambda m: m.fit(FRAME, LABELS, validation=(WITH_NAN, LABELS))),
    (ValueError, "column 'b', but y", lambda m: fl.MLP(fl.Gaussian()).fit(X, WITH_NAN)),
    (ValueError, "one-hot", lambda m: m.fit(X[:3], np.eye(3))),
    (ValueError, r"use fl.Gaussian\(\)", lambda m: m.fit(X, X[:, 0])),
    (ValueError, "X is empty", lambda m: m.fit(X[:0], LABELS[:0])),
    (ValueError, "X is empty", lambda m: m.evaluate(X[:0], LABELS[:0])),
    (ValueError, "groups has 3", lambda m: m.fit(X, LABELS, groups=[1, 2, 3])),
    (ValueError, r"groups must have shape \(200,\)", lambda m: m.fit(X, LABELS, groups=X)),
    (ValueError, r"groups\[1\] is None", lambda m: m.fit(X[:2], LABELS[:2], groups=["a", None])),
    (ValueError, "only one group", lambda m: m.fit(X, LABELS, groups=np.ones(200))),
    (ValueError, "sample_weight has 2", lambda m: m.evaluate(X, LABELS, [1, 2])),
    (ValueError, "validation sample_weight", lambda m: m.fit(X, LABELS, validation=(X, LABELS, X))),
    (ValueError, r"X\[0, 0\] is inf", lambda m: m.transform(np.full((1, 5), np.inf))),
    (ValueError, r"y\[1\] is nan, a missing", lambda m: m.fit(X[:2], ["a", np.nan])),
    (
        ValueError,
        r"y\[1\] is NaT, a miss",
        lambda m: m.fit(X[:2], np.array([1, "NaT"], "m8[s]")),
    ),
    (ValueError, "validation X has 200", lambda m: m.fit(X, LABELS, validation=(X, LABELS[1:]))),
    (TypeError, "epochs must be a whole", lambda m: m.fit(X, LABELS, epochs=np.arange(3))),
    (TypeError, "learning_rate must be a real", lambda m: m.fit(X, LABELS, learning_rate="0.1")),
    (TypeError, "progress must be True or", lambda m: m.fit(X, LABELS, progress="no")),
    (TypeError, "heteroscedastic must be True or", lambda m: fl.Gaussian("False")),
    (TypeError, "bootstrap must be True or", lambda m: fl.Ensemble(m, bootstrap="False")),
    (MemoryError, "widths", lambda m: fl.MLP(fl.Categorical(), (2**62,)).fit(X, LABELS)),
    (TypeError, "real numbers, with", lambda m: m.predict([[10**400] * 5])),
    (TypeError, "real numbers", lambda m: m.predict(X.astype(complex))),
    (TypeError, "real numbers", lambda m: m.fit(FRAME.assign(a=LABELS), LABELS)),
    (TypeError, "sparse", lambda m: m.predict(scipy.sparse.csr_array(X))),
    (TypeError, "masked", lambda m: m.predict(np.ma.array(X))),
    (TypeError, "needs a Gaussian", lambda m: m.predict_sigma(X)),
    (ValueError, "negative", lambda m: m.fit(X, LABELS, sample_weight=X[:, 0])),
    (ValueError, "zero for every", lambda m: m.fit(X, LABELS, sample_weight=np.zeros(200))),
    (ValueError, "sample_weight has 3", lambda m: m.fit(X, LABELS, sample_weight=[1, 2, 3])),
    (ValueError, "epochs must be at least 1", lambda m: m.fit(X, LABELS, epochs=0)),
    (TypeError, "batch_size must be a whole", lambda m: m.fit(X, LABELS, batch_size=2.5)),
    (ValueError, "learning_rate must", lambda m: m.fit(X, LABELS, learning_rate=np.nan)),
    (ValueError, "weight_decay must", lambda m: m.fit(X, LABELS, weight_decay=-1)),
    (ValueError, "'adam' or 'sgd'", lambda m: m.fit(X, LABELS, optimizer="lbfgs")),
    (ValueError, "share between 0 and 1", lambda m: m.fit(X, LABELS, validation=1)),
    (TypeError, "validation must be", lambda m: m.fit(X, LABELS, validation=X)),
    (TypeError, r"fl.Categorical\(\)", lambda m: fl.MLP(fl.Categorical)),
    (ValueError, "hidden must be at least 1", lambda m: fl.MLP(fl.Gaussian(), (4, 0))),
    (ValueError, "'relu' or 'tanh'", lambda m: fl.MLP(fl.Gaussian(), activation="gelu")),
    (ValueError, "'float32' or 'float64'", lambda m: fl.MLP(fl.Gaussian(), dtype="float16")),
    (TypeError, "must be an fl.MLP", lambda m: fl.Ensemble(fl.Gaussian())),
    (MemoryError, "", lambda m: fl.MLP(fl.Categorical(), (10**8, 10**8)).fit(X, LABELS)),
]
RENAMED = FRAME.rename(columns={"e": "f"})


@pytest.mark.parametrize(("error", "message", "call"), BAD_CALLS, ids=[c[1] for c in BAD_CALLS])
def test_bad_input_is_named_and_changes_nothing(error, message, call):
    model = unfitted("categorical").fit(FRAME, LABELS, epochs=1)
    before = model.predict_proba(X)
    with pytest.raises(error, match=message or None):
        call(model)
    assert_array_equal(model.predict_proba(FRAME), before)


@pytest.mark.parametrize("label", [-100, -1, 3, 1.5])
def test_a_number_outside_the_classes_is_never_seen(label):
    model = unfitted("categorical").fit(X, np.arange(200) % 3, epochs=1)
    with pytest.raises(ValueError, match=rf"y\[1\] is {label}, a label never seen"):
        model.log_likelihood(X[:2], [0, label])


def test_a_frame_that_matched_is_checked_again_once_renamed_or_for_another_model():
    frame = FRAME.copy()
    model, other = (unfitted("categorical").fit(x, LABELS, epochs=1) for x in (frame, RENAMED))
    assert_array_equal(model.predict(frame)[:9], model.predict(frame[:9]))
    with pytest.raises(ValueError, match="columns differ"):
        other.predict(frame)
    frame.columns = list("edcba")
    with pytest.raises(ValueError, match="columns differ"):
        model.predict(frame)


def test_outputs_that_overflow_are_not_turned_into_a_label(isa):
    model = unfitted("categorical", hidden=()).fit(X, LABELS, epochs=50, learning_rate=1.0)
    with pytest.raises(ValueError, match="so far from those fitted that they overflow"):
        model.predict(3e38 * X.std(axis=0)[None])  # which is finite once scaled


def test_options_may_be_numpy_scalars():
    plain = unfitted("categorical", activation="tanh").fit(X, LABELS, epochs=9, optimizer="sgd")
    model = unfitted("categorical", activation=np.str_("tanh"), seed=np.uint8(0))
    model.fit(X, LABELS, epochs=np.int8(9), optimizer=np.str_("sgd"), progress=np.False_)
    assert_same_model(model, plain, X, LABELS)


@separable
def test_times_as_labels_keep_their_zone_and_match_in_other_units():
    x = np.arange(60) % 2
    days = np.array(["2020-01-01", "2021-01-01"], "M8[D]")[x]
    model = fl.MLP(fl.Categorical(), hidden=()).fit(x, days, epochs=50)
    assert_array_equal(
        model.log_likelihood(x, days.astype("M8[ns]")), model.log_likelihood(x, days)
    )
    zoned = pd.Series(days).dt.tz_localize("UTC")
    assert model.fit(x, zoned, validation=None).predict(x).tolist() == zoned.tolist()


def test_neither_a_users_likelihood_nor_the_caller_reaches_the_others_data():
    class InPlace(Poisson):
        def loss_and_grad(self, output, y):
            result = super().loss_and_grad(output, y)
            y += 1
            return result

    x, y = data("poisson")
    model = fl.MLP(InPlace()).fit(x, y, epochs=2)
    model.evaluate(x, y)
    model.history["train"].clear()
    assert_array_equal(y, data("poisson")[1])
    assert len(model.history["train"]) == 2


def test_a_gaussian_target_never_broadcasts():
    model, x, y = fitted("vector")
    with pytest.raises(ValueError, match=r"shape \(n, 2\) as in fit, not \(200,\)"):
        model.log_likelihood(x, y[:, 0])
    with pytest.raises(ValueError, match="level must be between 0 and 1"):
        model.predict_interval(x, 90)


def test_images_with_their_axes_in_another_order_are_refused():
    x = np.random.default_rng(0).random((20, 3, 4, 5))
    model = unfitted("gaussian").fit(x, x[:, 0, 0, 0], epochs=1)
    with pytest.raises(ValueError, match=r"shape \(4, 5, 3\), but .* \(3, 4, 5\)"):
        model.predict(x.transpose(0, 2, 3, 1))


@alone_and_mixed
def test_use_before_fit(size, tmp_path):
    model = unfitted("categorical", size)
    for use in (
        lambda: model.predict_proba(X),
        lambda: model.evaluate(X, LABELS),
        lambda: model.weights,
        lambda: model.history,
        lambda: model.save(tmp_path / "model.npz"),
    ):
        with pytest.raises(ValueError, match="not fitted yet: call fit"):
            use()


def test_a_users_likelihood_with_a_wrong_shape_or_an_exception():
    class Flat(Poisson):
        def loss_and_grad(self, output, y):
            return y, y

    class Forgetful(Poisson):
        def loss_and_grad(self, output, y):
            return y

    class Summary(Poisson):
        def predict(self, output):
            return output.mean()

    class Failing(Poisson):
        def loss_and_grad(self, output, y):
            if len(y) == 11:
                raise KeyError("from inside a step")
            return super().loss_and_grad(output, y)

    with pytest.raises(ValueError, match=r"loss_and_grad must return shapes"):
        fl.MLP(Flat()).fit(*data("poisson"))
    with pytest.raises(TypeError, match="must return a pair"):
        fl.MLP(Forgetful()).fit(*data("poisson"))
    with pytest.raises(ValueError, match="an entry for each of 200 records"):
        fl.MLP(Summary()).fit(*data("poisson"), epochs=1).predict(X)
    with pytest.raises(KeyError, match="from inside a step"):
        fl.MLP(Failing()).fit(*data("poisson"), batch_size=11)
