"""The compiled passes and optimisers, against NumPy and finite differences."""

import numpy as np
import pytest
from scipy.special import log_softmax
from scipy.stats import norm

from fastlik import _core
from tests.train.models import Poisson, reference_outputs

# Widths on both sides of each vector, tile and block size; one deep enough to be sliced.
SHAPES = [(1, 2), (3, 15, 4), (16, 17, 31, 2), (95, 64, 6), (96, 113, 97, 34), (1400, 40, 2)]
LOSSES = ["categorical", "squared_error", "heteroscedastic", "python"]


def random_network(widths, activation="tanh", dtype="float64"):
    rng = np.random.default_rng(0)
    scaling = rng.normal(size=widths[0]), rng.uniform(0.5, 1, widths[0])
    fences = np.array([rng.uniform(-3, 0, widths[0]), rng.uniform(0, 3, widths[0])])
    network = _core.Network(widths, activation, dtype, *scaling, fences)
    for layer in network.layers():
        layer[:] = rng.normal(size=layer.shape) / np.sqrt(len(layer))
    return network


def inputs(network, x):
    scaled = (x - network.centre) * network.scale
    clipped = scaled.clip(*network.fences)
    return clipped + np.sign(scaled - clipped) * np.log1p(abs(scaled - clipped))


def outputs(network, x, layers=None):
    layers = network.layers() if layers is None else layers
    weights = [(layer[:-1], layer[-1]) for layer in layers]
    return reference_outputs(weights, inputs(network, x), network.activation)


def random_batch(widths, loss, count):
    rng = np.random.default_rng(1)
    x, weight = rng.normal(size=(count, widths[0])), rng.uniform(0, 2, count)
    if loss in ("categorical", "python"):
        return x, rng.integers(0, widths[-1], count), weight
    return x, rng.normal(size=(count, widths[-1] // (1 if loss == "squared_error" else 2))), weight


def reference_losses(loss, output, target):
    if loss in ("categorical", "python"):
        return -log_softmax(output, axis=1)[np.arange(len(target)), target]
    if loss == "squared_error":
        return 0.5 * np.square(output - target).sum(axis=1)
    mean, log_sigma = np.hsplit(output, 2)
    return -norm.logpdf(target, mean, np.exp(log_sigma)).sum(axis=1)


def python_loss(output, target):
    return _core.cross_entropy_and_grad(output, target, reduction="none")


def run(trainer, loss, x, target, weight, rates, **options):
    gaussian = _core.Description("gaussian")
    loss = {
        "python": python_loss,
        "categorical": _core.CompiledLoss(None),
        "squared_error": _core.CompiledLoss(gaussian, [1]),
        "heteroscedastic": _core.CompiledLoss(gaussian),
        "beta_nll": _core.CompiledLoss(gaussian, weighs_by_scale=True),
    }[loss]
    return trainer.run(
        x, np.arange(len(x)), loss, target, weight, np.array(rates, float), **options
    )


def mean_gradient(network, loss, x, target, weight, threads=1, **options):
    trainer = _core.Trainer(network, "sum", len(x), threads)
    losses = run(trainer, loss, x, target, weight, [0], **options)
    return losses.sum(axis=1), network.layers(trainer.first_moments)


@pytest.mark.parametrize("widths", [*SHAPES, (1400, 1), (5, 70, 4), (40, 2)], ids=str)
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-13)])
def test_outputs(isa, set_threads, widths, activation, dtype, tolerance):
    set_threads(3)
    network = random_network(widths, activation, dtype)
    x = np.random.default_rng(1).normal(size=(700, widths[0]))
    expected = outputs(network, x)
    for count in (*range(16), 47, 700):
        found = _core.Stack([network]).apply(x[:count])[0]
        np.testing.assert_allclose(found, expected[:count], rtol=0, atol=tolerance)
        if count < 16:  # too few for BLAS
            np.testing.assert_array_equal(found, _core.Stack([network]).apply(x[:20])[0, :count])


@pytest.mark.parametrize("given", ["f4", "f8", "u1"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(17, 1), (700, 37), (40, 530)], ids=str)
def test_reading_down_the_columns_gives_the_same_bits(isa, given, dtype, shape):
    network = random_network((shape[1], 3), dtype=dtype)
    stack, x = _core.Stack([network]), np.random.default_rng(1).integers(99, size=shape)
    held = np.asfortranarray(x, given)
    np.testing.assert_array_equal(stack.apply(held), stack.apply(x))
    scaled = _core.scale_records(held[::-1], network.centre, network.scale)
    np.testing.assert_array_equal(scaled, (x[::-1] - network.centre) * network.scale)
    if given != "u1":
        held[-1, -1] = np.inf
        with pytest.raises(_core.NonFiniteInput):
            stack.apply(held)


@pytest.mark.parametrize("widths", SHAPES, ids=str)
@pytest.mark.parametrize(("activation", "count"), [("relu", 3), ("tanh", 700)])
def test_a_stacks_input_gradient_passes_finite_differences(
    isa, set_threads, widths, activation, count
):
    set_threads(3)
    networks, rng = [random_network(widths, activation) for _ in range(2)], np.random.default_rng(1)
    networks[1].parameters[:] *= -0.7
    stack, x = _core.Stack(networks), rng.normal(size=(count, widths[0]))
    d_outputs, shares = rng.normal(size=(2, count, widths[-1])), rng.random((2, count))
    tape, d_x, step = stack.new_tape(count), np.empty_like(x), 1e-7 * rng.normal(size=x.shape)

    def expected(x):
        return np.array([outputs(network, x) for network in networks])

    np.testing.assert_allclose(stack.apply(x, tape=tape), expected(x), rtol=0, atol=1e-13)
    stack.backpropagate(x, tape, d_outputs, shares, d_x)
    change = np.einsum("mro,mro,mr->r", expected(x + step) - expected(x - step), d_outputs, shares)
    np.testing.assert_allclose((d_x * step).sum(axis=1), change / 2, rtol=1e-5, atol=1e-13)


@pytest.mark.parametrize("widths", SHAPES, ids=str)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("activation", "count", "threads"), [("relu", 13, 2), ("tanh", 101, 3), ("tanh", 450, 1)]
)
def test_backpropagation_passes_finite_differences(
    isa, set_threads, widths, loss, activation, count, threads
):
    set_threads(threads)
    network = random_network(widths, activation)
    x, target, weight = random_batch(widths, loss, count)
    losses, gradients = mean_gradient(network, loss, x, target, weight, threads)

    def weighted_losses(layers):
        return weight * reference_losses(loss, outputs(network, x, layers), target)

    np.testing.assert_allclose(losses, weighted_losses(None), rtol=1e-11, atol=1e-13)
    rng = np.random.default_rng(2)
    for index, gradient in enumerate(gradients):
        step = 1e-7 * rng.normal(size=gradient.shape)
        above, below = network.layers(), network.layers()
        above[index], below[index] = above[index] + step, below[index] - step
        change = (weighted_losses(above) - weighted_losses(below)).mean() / 2
        assert change == pytest.approx((gradient * step).sum(), rel=1e-5, abs=1e-14)


@pytest.mark.parametrize("widths", SHAPES, ids=str)
@pytest.mark.parametrize(("count", "threads"), [(77, 2), (1500, 1), (1500, 3)])
def test_float32_gradients_match_float64(isa, set_threads, widths, count, threads):
    set_threads(threads)
    narrow, wide = random_network(widths, dtype="float32"), random_network(widths)
    batch = random_batch(widths, "categorical", count)
    found = mean_gradient(narrow, "categorical", *batch, threads)[1]
    for layer, expected in zip(found, mean_gradient(wide, "categorical", *batch)[1], strict=True):
        np.testing.assert_allclose(layer, expected, rtol=0, atol=2e-6)


def test_beta_nll_scales_each_gradient_by_its_sigma(isa):
    widths = (4, 38)
    network = random_network(widths)
    x, target, _ = random_batch(widths, "heteroscedastic", 1)
    plain, scaled = (
        mean_gradient(network, loss, x, target, None) for loss in ("heteroscedastic", "beta_nll")
    )
    sigma = np.exp(outputs(network, x)[0, 19:])
    np.testing.assert_array_equal(scaled[0], plain[0])
    np.testing.assert_allclose(scaled[1][0], plain[1][0] * np.tile(sigma, 2), rtol=1e-12)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("widths", [(3, 15, 4), (96, 113, 97, 34)], ids=str)
@pytest.mark.parametrize("by_input", [False, True])
def test_steps_follow_the_textbook_rules(isa, set_threads, optimizer, widths, by_input):
    set_threads(2)
    network, reference = random_network(widths), random_network(widths)
    x, target, weight = random_batch(widths, "categorical", 230)
    batch_size, decay, rates = 64, 0.3, [0.01, 0.03, 0.02, 0.01]
    trainer = _core.Trainer(network, optimizer, batch_size, 2)
    input_decays = np.linspace(0, 60, widths[0]) if by_input else None
    run(
        trainer,
        "categorical",
        x,
        target,
        weight,
        rates,
        weight_decay=decay,
        input_decays=input_decays,
    )
    decays = [input_decays[:, None] if by_input else decay, *[decay] * (len(widths) - 2)]

    moments = [np.zeros((2, *layer.shape)) for layer in reference.layers()]
    for step, rate in enumerate(rates, 1):
        rows = slice((step - 1) * batch_size, step * batch_size)
        gradients = mean_gradient(reference, "categorical", x[rows], target[rows], weight[rows])[1]
        for layer, g, (m, v), own in zip(
            reference.layers(), gradients, moments, decays, strict=True
        ):
            g = g * len(x[rows]) / batch_size
            layer[:-1] *= np.maximum(0, 1 - rate * own)
            if optimizer == "sgd":
                m[:] = 0.9 * m + g
                layer -= rate * m
            else:
                m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                layer -= rate * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(network.parameters, reference.parameters, rtol=0, atol=1e-9)


@pytest.mark.parametrize("loss", ["squared_error", "python"])
def test_each_records_gradient_is_clipped_before_it_is_weighted(isa, loss):
    widths, limit = (3, 19), 0.04
    network = random_network(widths)
    x, target, weight = random_batch(widths, loss, 50)
    output = outputs(network, x)
    gradient = python_loss(output, target)[1] if loss == "python" else output - target
    expected = np.c_[inputs(network, x), np.ones(50)].T * weight @ gradient.clip(-limit, limit) / 50
    found = mean_gradient(network, loss, x, target, weight, gradient_limit=limit)[1][0]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-15)


def test_a_dead_units_moments_reach_zero_without_being_subnormal(isa):
    network = random_network((2, 1), dtype="float32")
    trainer = _core.Trainer(network, "adam", 1, 1)
    x, counts = np.ones((2000, 2)), np.full(2000, 9)
    only_first = np.arange(2000) == 0
    trainer.run(
        x, np.arange(2000), Poisson().loss_and_grad, counts, only_first, np.full(2000, 1e-3)
    )
    moments = abs(network.layers(trainer.first_moments)[0])
    if isa != "neon":  # Arm takes subnormal numbers at full speed
        assert ((moments == 0) | (moments >= np.finfo(np.float32).tiny)).all()
    assert moments.max() < 1e-36
    assert np.float32(1e-38) / np.float32(10) > 0  # the process's own mode is as it was
