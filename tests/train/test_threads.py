"""Fits beside other threads, BLAS's thread setting, forks and Ctrl-C."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import fastlik as fl
from fastlik import _core
from tests.runtime.process import output_of
from tests.train.models import Poisson, assert_same_model, data, fitted, unfitted

forks = pytest.mark.filterwarnings("ignore:.*fork")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def three_blas_threads():
    _core.with_serial_blas(int)  # loads SciPy's
    with threadpool_limits(3, "blas"):
        if blas_threads() != {3}:
            pytest.skip("this BLAS has no thread setting")
        yield


def large_fit(kind="categorical", seed=0):
    """Large enough for threads and, on 128-bit vectors, for BLAS."""
    x, y = data(kind, 600, 100)
    return unfitted(kind, hidden=(200, 90), seed=seed).fit(x, y, epochs=2, batch_size=128), x, y


def in_child(check):
    """Whether `check()` is true in a forked child."""
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("kind", ["categorical", "heteroscedastic", "poisson"])
def test_fits_at_once_give_the_bits_of_fits_alone(isa, set_threads, three_blas_threads, kind):
    set_threads(2)
    alone = [large_fit(kind, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: large_fit(kind, seed)[0], range(4)))
    for (model, x, y), other in zip(alone, together, strict=True):
        assert_same_model(model, other, x, y)
    assert blas_threads() == {3}


@pytest.mark.parametrize("threads", [2, 7])
def test_the_thread_count_changes_only_rounding(set_threads, threads):
    x, y = data("gaussian", 600, 100)
    predictions = []
    for count in (1, threads):
        set_threads(count)
        model = unfitted("gaussian", hidden=(200, 90), dtype="float64")
        predictions.append(model.fit(x, y, epochs=2, batch_size=200).predict(x))
    np.testing.assert_allclose(*predictions, rtol=1e-9)


@pytest.mark.parametrize("batch_size", [16, 128])
def test_steps_that_alternate_between_one_thread_and_all_repeat_their_bits(set_threads, batch_size):
    set_threads(3)
    x, y = data("categorical", 2000, 40)
    first, second = (
        unfitted("categorical", hidden=(150, 70)).fit(x, y, epochs=2, batch_size=batch_size)
        for _ in range(2)
    )
    assert_same_model(first, second, x, y)


def test_an_ensemble_on_a_pool_is_the_ensemble_in_turn(set_threads, monkeypatch):
    monkeypatch.setattr("fastlik.train.fit.members.SHORT_EPOCH", 0)
    set_threads(1)
    in_turn, x, y = fitted("heteroscedastic", 5)
    set_threads(3)
    assert_same_model(fitted("heteroscedastic", 5)[0], in_turn, x, y)


def test_many_threads_predict_with_one_model(set_threads):
    set_threads(2)
    model, x, _ = large_fit()
    expected = model.predict_proba(x)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(model.predict_proba, [x] * 32):
            np.testing.assert_array_equal(found, expected)


def test_a_users_likelihood_runs_on_the_calling_thread(set_threads):
    class Watched(Poisson):
        def loss_and_grad(self, output, y):
            callers.add(threading.get_ident())
            return super().loss_and_grad(output, y)

    set_threads(3)
    callers = set()
    fl.Ensemble(fl.MLP(Watched(), (200, 90)), 2).fit(*data("poisson", 600, 100), epochs=1)
    assert callers == {threading.get_ident()}


@contextmanager
def blas_held_by_another_thread():
    """Gives the function that ends that hold."""
    entered, may_leave = threading.Event(), threading.Event()
    holder = threading.Thread(
        target=_core.with_serial_blas, args=(lambda: (entered.set(), may_leave.wait()),)
    )

    def release():
        may_leave.set()
        holder.join()

    holder.start()
    entered.wait()
    try:
        yield release
    finally:
        release()


def test_overlapping_guards_restore_blas(three_blas_threads):
    with blas_held_by_another_thread() as release:
        assert blas_threads() == {1}
        assert _core.with_serial_blas(lambda: release() or blas_threads()) == {1}
        assert blas_threads() == {3}


def test_a_failed_fit_restores_blas(isa, three_blas_threads):
    with pytest.raises(FloatingPointError):
        unfitted("gaussian", hidden=(300,)).fit(*data("gaussian", 600, 100), learning_rate=1e30)
    assert blas_threads() == {3}


@forks
def test_a_child_is_free_of_another_threads_guard(three_blas_threads):
    with blas_held_by_another_thread():
        assert in_child(lambda: blas_threads() == {3})


@forks
def test_a_forked_child_fits_after_its_parent(isa, set_threads):
    set_threads(2)
    model, x, y = large_fit()
    expected = pytest.approx(model.evaluate(x, y)["log_likelihood"], rel=1e-2)
    assert in_child(lambda: large_fit()[0].evaluate(x, y)["log_likelihood"] == expected)


@pytest.mark.parametrize(
    ("kind", "size", "validation"),
    [
        ("gaussian", None, None),
        ("categorical", None, 0.1),
        ("poisson", None, 0.1),
        ("heteroscedastic", 4, 0.1),
    ],
)
def test_ctrl_c_leaves_a_usable_model(set_threads, monkeypatch, kind, size, validation):
    def report(self, fit, history, share):
        if len(history["train"]) == 30 and once.acquire(blocking=False):
            ctrl_c.start()

    set_threads(2)
    once = threading.Lock()
    ctrl_c = threading.Timer(0.01, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    monkeypatch.setattr("fastlik.train.fit.members.SHORT_EPOCH", 0)  # so that members share a pool
    monkeypatch.setattr("fastlik.train.fit.progress.Progress.report", report)
    x, y = data(kind, 2000)
    model, threads_before = unfitted(kind, size), len(sys._current_frames())
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, y, epochs=20_000, learning_rate=0.01, validation=validation)
    untrained = unfitted(kind).fit(x, y, epochs=1, learning_rate=1e-9)
    assert model.log_likelihood(x, y).mean() > untrained.log_likelihood(x, y).mean() + 0.2
    history = model.history[0] if size else model.history
    assert len(history["train"]) < 20_000
    ctrl_c.join()
    assert len(sys._current_frames()) <= threads_before


@pytest.mark.parametrize(("daemon", "expected"), [(False, "4"), (True, "")])
def test_an_ensemble_in_a_thread_when_the_main_thread_ends(daemon, expected):
    program = f"""
        import threading, numpy as np, fastlik as fl
        fl.set_num_threads(2)
        x, model = np.random.default_rng(0).random((2000, 3)), fl.Ensemble(fl.MLP(fl.Gaussian()), 4)

        def fit():
            if not {daemon}:
                threading.main_thread().join()
            print(len(model.fit(x, x[:, 0], epochs=10**9 if {daemon} else 3).members))

        threading.Thread(target=fit, daemon={daemon}).start()
        threading.Event().wait(0.3)
    """
    assert output_of(program) == expected


def test_an_ensemble_fits_where_no_thread_can_be_started(set_threads, monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    set_threads(2)
    monkeypatch.setattr("fastlik.train.fit.members.SHORT_EPOCH", 0)
    expected, x, y = fitted("gaussian", 3)
    monkeypatch.setattr("_thread.start_new_thread", refuse)
    assert_same_model(fitted("gaussian", 3)[0], expected, x, y)
