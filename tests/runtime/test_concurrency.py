"""Python threads and child processes get the answer that a lone caller gets."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastlik as fl
from tests.kernels.arrays import labels_for, normal
from tests.kernels.checks import bits

from .process import output_of, python

SHAPES = [(32, 10), (30_000, 10), (300, 1001), (1, 300_000)]


def answers(x):
    """Every family of kernels on `x`, whose larger shapes are shared between threads."""
    losses = fl.cross_entropy_and_grad(x, labels_for(x))
    return bits((*losses, *fl.gaussian_nll_and_grad(x, x[::-1], log_var=x[0]), fl.logsumexp(x)))


def test_eight_python_threads_at_once(set_threads):
    set_threads(2)
    inputs = [normal(shape, seed=seed) for seed in range(2) for shape in SHAPES]
    expected = [answers(x) for x in inputs]

    def is_right(number):
        x = inputs[number % 8]
        with pytest.raises(ValueError, match=str(10**6 + number)):
            fl.cross_entropy(x, np.full(len(x), 10**6 + number))
        return answers(x) == expected[number % 8]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(80)))


def answers_on_two_threads(x):
    fl.set_num_threads(2)
    return answers(x)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("work", [answers, answers_on_two_threads])
def test_children_of_a_process_that_has_used_threads(set_threads, method, work):
    set_threads(2)
    inputs = [normal(shape) for shape in SHAPES]
    expected = [answers(x) for x in inputs]
    with multiprocessing.get_context(method).Pool(2) as pool:
        children_agree = pool.map_async(work, inputs).get(timeout=60) == expected
    parent_agrees = [answers(x) for x in inputs] == expected
    assert children_agree
    assert parent_agrees


def is_mapped_and_answers(x):
    return isinstance(x, np.memmap) and not x.flags.writeable, answers(x)


def test_joblib_workers_with_read_only_maps():
    joblib = pytest.importorskip("joblib")
    inputs = [normal(shape) for shape in SHAPES]
    results = joblib.Parallel(n_jobs=2, max_nbytes=0, timeout=60)(
        joblib.delayed(is_mapped_and_answers)(x) for x in inputs
    )
    workers_agree = results == [(True, answers(x)) for x in inputs]
    assert workers_agree


def test_a_first_import_in_the_child_of_a_process_where_pytorch_used_threads():
    pytest.importorskip("torch")
    code = """
        import multiprocessing, numpy as np, torch

        def work():
            import fastlik as fl
            return fl.softmax(np.zeros((2000, 1024)))[-1, -1]

        torch.set_num_threads(2)
        torch.ones(2**22).exp()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(work).get(timeout=60))
    """
    assert float(output_of(code)) == 1 / 1024


def test_ctrl_c_at_random_moments_leaves_the_process_and_the_model_sound():
    pytest.importorskip("torch")
    finished = python("-m", "tests.runtime.interrupts", "--times", "30")
    assert finished.returncode == 0, finished.stdout + finished.stderr
