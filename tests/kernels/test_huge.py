"""More than 2^31 elements, so that a 32-bit size or offset shows. Opt in with `pytest --huge`."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlik as fl

from . import oracle
from .arrays import normal
from .checks import assert_within

pytestmark = pytest.mark.huge
SIZE = 2**31 + 2**22


def zeros_but_the_last_row(classes, order="C"):
    x = np.zeros((SIZE // classes, classes), np.float16, order)
    x[-1] = normal(classes)
    return x


@pytest.mark.parametrize(("classes", "order"), [(4, "C"), (1024, "C"), (1024, "F"), (2**20, "C")])
def test_cross_entropy(classes, order):
    x = zeros_but_the_last_row(classes, order)
    labels = np.zeros(len(x), np.uint8)
    labels[-1] = 3
    last_loss, last_grad = oracle.cross_entropy_and_grad(x[-1], 3, reduction="sum")
    loss, _ = fl.cross_entropy_and_grad(x, labels, reduction="sum", out=x)
    assert_allclose(loss, (len(x) - 1) * math.log(classes) + last_loss.value, rtol=2e-7)
    assert_within(x[-1], last_grad)
    assert x[-2, 1] == 1 / classes


def test_one_row():
    x = np.zeros(SIZE, np.float16)
    x[-1] = 22
    total = SIZE - 1 + math.exp(22)
    assert_allclose(fl.logsumexp(x), math.log(total), rtol=1e-6)
    loss, _ = fl.cross_entropy_and_grad(x, SIZE - 1, out=x)
    assert_allclose(loss, math.log(total) - 22, rtol=4e-6)
    assert_allclose(x[-1], math.exp(22) / total - 1, rtol=1e-3)


def test_more_than_2_to_the_31_records():
    labels = np.zeros(SIZE, np.uint8)
    logits = np.broadcast_to(np.float32([0, -np.inf]), (SIZE, 2))
    assert fl.cross_entropy(logits, labels) == 0
    labels[-1] = 1
    assert fl.cross_entropy(logits, labels) == np.inf


def test_gaussian_nll():
    target = zeros_but_the_last_row(1024)
    mean, sigma = np.zeros(target.shape, np.float16), np.ones(1024, np.float32)
    _, d_mean, d_sigma = fl.gaussian_nll_and_grad(mean, target, sigma=sigma, reduction="sum")
    assert (d_mean[-1] == -target[-1]).all()
    assert_allclose(d_sigma, len(target) - target[-1].astype(float) ** 2, rtol=2e-7)
