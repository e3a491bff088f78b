"""The compiled steps from labels to indices, and from outputs to answers, against NumPy."""

from statistics import NormalDist

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastlik as fl
from fastlik import _core

each_type = pytest.mark.parametrize("dtype", ["float32", "float64"])


@each_type
@pytest.mark.parametrize("width", [1, 2, 3, 15, 16, 17, 100])
def test_the_first_largest_is_found(isa, set_threads, dtype, width):
    set_threads(3)
    rows = np.random.default_rng(0).integers(-9, -1, (5003, width)).astype(dtype)  # with ties
    rows[3], rows[4, -1] = -np.inf, np.inf
    for count in (0, 1, 21, len(rows)):
        assert_array_equal(_core.find_largest(rows[:count]), rows[:count].argmax(1), strict=True)


@each_type
@pytest.mark.parametrize("shape", [(1, 5, 3), (2, 0, 3), (3, 1, 1), (7, 2001, 5)], ids=str)
def test_moments_over_the_members(isa, set_threads, dtype, shape):
    set_threads(3)
    stack = np.random.default_rng(0).random(shape, dtype)
    eps = np.finfo(dtype).eps
    assert_allclose(_core.mean_of_members(stack), stack.mean(0), rtol=4 * eps, strict=True)
    assert_allclose(_core.deviation_of_members(stack), stack.std(0), atol=4 * eps, strict=True)


def unbounded(centre, scale, shift, is_scalar):
    low, high = (np.full(np.shape(shift), bound) for bound in (_core.MIN_LOG_SCALE, np.inf))
    return _core.Gaussians(centre, scale, low, high, shift, is_scalar)


def test_each_members_log_sigma_rebounds_from_its_floor_and_stops_at_its_ceiling(isa):
    gaussians = _core.Gaussians([0.0], [1.0], [[-1.0], [0.0]], [[1.0], [3.0]], [[0.0], [0.5]], True)
    outputs = np.zeros((2, 4, 2))
    outputs[..., 1] = [-9, -0.5, 0.5, 9]
    log_likelihoods, d_outputs = gaussians.score(outputs, np.zeros((4, 1)), True)
    assert_allclose(-log_likelihoods - np.log(2 * np.pi) / 2, [[1, -0.5, 0.5, 1], [3.5, 2, 1, 3.5]])
    assert_array_equal(d_outputs[..., 1], [[0, 1, 1, 0], [0, -3, 1, 0]])


def random_gaussians(members, records, targets, dtype="float64"):
    """The compiled mixture and its outputs; and each member's means and sigmas, in y's units."""
    rng = np.random.default_rng(0)
    centre, scale = rng.normal(size=targets), rng.uniform(0.1, 10, targets)
    shift = rng.normal(size=(members, targets))
    outputs = rng.normal(0, 2, (members, records, 2 * targets)).astype(dtype)
    outputs[0, 0, -1] = -50  # below the floor
    means, log_sigmas = np.split(outputs.astype(float), 2, axis=2)
    sigmas = np.exp(np.maximum(log_sigmas, _core.MIN_LOG_SCALE) + shift[:, None]) * scale
    return unbounded(centre, scale, shift, False), outputs, means * scale + centre, sigmas


@each_type
@pytest.mark.parametrize("shape", [(1, 3, 1), (2, 1, 17), (5, 1003, 3)], ids=str)
def test_a_mixtures_moments(isa, set_threads, dtype, shape):
    set_threads(3)
    gaussians, outputs, means, sigmas = random_gaussians(*shape, dtype)
    assert_allclose(gaussians.mean(outputs), means.mean(0), atol=1e-13, rtol=0)
    assert_allclose(gaussians.spread(outputs), means.std(0), atol=1e-13, rtol=0)
    variance = np.mean(sigmas**2, 0) + means.var(0)
    assert_allclose(gaussians.sigma(outputs), np.sqrt(variance), rtol=1e-13)


def test_a_mixtures_sigma_does_not_overflow_when_its_square_would(isa):
    gaussians = unbounded([0.0], [1.0], [[0.0], [0.0]], True)
    outputs = np.array([[[3e200, 0], [0, 600], [0, 800]], [[-3e200, 0], [0, 600], [0, 0]]])
    assert_allclose(gaussians.sigma(outputs), [3e200, np.exp(600), np.inf], rtol=1e-14)


@pytest.mark.parametrize("members", [1, 2, 6])
@pytest.mark.parametrize("tail", [0.4999, 0.05, 1e-6, 1e-16])
def test_a_mixtures_quantiles_cut_off_their_tails(isa, members, tail):
    gaussians, outputs, means, sigmas = random_gaussians(members, 11, 2)
    z, cdf = NormalDist().inv_cdf(tail), np.vectorize(lambda z: float(mpmath.ncdf(z)))
    for side in (1, -1):
        found = gaussians.quantile(outputs, side * z)
        step = side * 1e-12 * (abs(found) + sigmas.max(0))
        below, above = (cdf(side * (found + by - means) / sigmas).mean(0) for by in (-step, step))
        assert (below <= tail * (1 + 1e-12)).all()
        assert (above >= tail * (1 - 1e-12)).all()


@each_type
@pytest.mark.parametrize("shape", [(1, 3, 1), (3, 1003, 5)], ids=str)
def test_scores_are_the_public_kernels(isa, set_threads, dtype, shape):
    set_threads(3)
    members, _, targets = shape
    _, outputs, _, _ = random_gaussians(*shape, dtype)
    rng = np.random.default_rng(1)
    target, shift = rng.normal(size=shape[1:]), rng.normal(size=(members, targets))
    gaussians = unbounded(np.zeros(targets), np.full(targets, 3.0), shift, False)
    means, log_sigmas = np.split(outputs.astype(float), 2, axis=2)
    losses, d_means, d_log_sigmas = fl.gaussian_nll_and_grad(
        means,
        np.broadcast_to(target, shape),
        log_sigma=np.maximum(log_sigmas, _core.MIN_LOG_SCALE) + shift[:, None],
        reduction="none",
    )
    log_likelihoods, d_outputs = gaussians.score(outputs, target, True)
    assert_allclose(log_likelihoods, -(losses + np.log(3)).sum(2), rtol=1e-13, atol=1e-13)
    expected = np.concatenate([d_means, d_log_sigmas * (log_sigmas > _core.MIN_LOG_SCALE)], 2)
    assert_allclose(d_outputs, expected, rtol=8 * np.finfo(dtype).eps, atol=1e-14)


@pytest.mark.parametrize("dtype", ["i2", ">i4", "u8", "f4", "g", "S5", "S11", "U7", "M8[s]", "O"])
@pytest.mark.parametrize("classes", [2, 9000])  # more than the memo holds
def test_labels_are_indexed(dtype, classes):
    names = np.arange(classes).astype(dtype)
    expected = np.random.default_rng(0).integers(classes, size=20_000)
    index = {name: i for i, name in enumerate(names.tolist())}
    assert_array_equal(_core.index_labels(names[expected][::-3], index), expected[::-3])
