"""What holds for every elementwise likelihood. likelihoods.py has an entry for each."""

import inspect
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastlik as fl

from .arrays import COMPUTING_TYPES, FLOAT_TYPES, LAYOUTS, REDUCTIONS, lay_out, positive
from .checks import bits, check, check_loss
from .likelihoods import each_likelihood
from .test_gradients import assert_is_derivative

pytestmark = each_likelihood
computing_types = pytest.mark.parametrize("dtype", COMPUTING_TYPES, ids=str)


@computing_types
def test_accuracy_over_the_whole_range(isa, likelihood, dtype):
    drawn = likelihood.entry.wide(np.random.default_rng(0), 400)
    given = likelihood.named(*(each.astype(dtype) for each in drawn))
    check_loss(f"{likelihood}_nll", **given, reduction="none")
    for i in range(0, 400, 4):  # alone, an ordinary element takes the quick form
        check(f"{likelihood}_nll_and_grad", **{key: each[i, ...] for key, each in given.items()})


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_every_tail(isa, likelihood, dtype):
    for size in [*range(19), 63, 65, 1025, 9001]:
        given = likelihood.draw(size, dtype=dtype, seed=size)
        check_loss(f"{likelihood}_nll", **given, reduction=REDUCTIONS[size % 3])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_argument_in_each_layout(isa, likelihood, layout):
    given = likelihood.draw((5, 3, 21), dtype=np.float32) | {"sample_weight": positive((5, 3))}
    for moved in (*zip(given), given):
        changes = {name: lay_out(given[name], **LAYOUTS[layout]) for name in moved}
        check_loss(f"{likelihood}_nll", **given | changes, reduction="none")


@computing_types
def test_every_combination_of_broadcasts(isa, likelihood, dtype):
    shapes = [(), (18,), (3, 1, 1), (5, 1), (3, 5, 18)]
    for number, chosen in enumerate(itertools.product(shapes, repeat=len(likelihood.parameters))):
        given = likelihood.draw((3, 5, 18), *chosen, dtype=dtype, seed=number)
        check(f"{likelihood}_nll_and_grad", **given, reduction=REDUCTIONS[number % 3])


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_gradients_are_derivatives(isa, likelihood, reduction):
    given = likelihood.draw((4, 3), (4, 3), (4, 1), ())
    options = {"reduction": reduction, "sample_weight": positive(4) - (reduction != "mean")}
    _, *gradients = likelihood.nll_and_grad(**given, **options)
    for name, gradient in zip(likelihood.parameters, gradients, strict=True):
        assert_is_derivative(
            gradient,
            lambda x, name=name: likelihood.nll(**given | {name: x}, **options),
            given[name],
        )


@pytest.mark.parametrize("last_shape", [(), (301,), (700, 1), (700, 301)], ids=str)
def test_large_calls_on_any_number_of_threads(isa, likelihood, set_threads, last_shape):
    shapes = [(700, 301)] * len(likelihood.parameters)
    given, found = likelihood.draw(*shapes, last_shape, dtype=np.float32), []
    for threads in (1, 2, 7):
        set_threads(threads)
        found.append(bits(likelihood.nll_and_grad(**given)))
    assert found.count(bits(check(f"{likelihood}_nll_and_grad", **given))) == 3


@pytest.mark.parametrize("side", ["start", "end"])
@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_no_tail_touches_a_protected_page(isa, likelihood, dtype, side):
    for size in (1, 15, 17, 1027):
        given = likelihood.draw(size, dtype=dtype)
        guarded = {name: lay_out(each, guard=side) for name, each in given.items()}
        out = [lay_out(given[name], guard=side) for name in likelihood.parameters]
        found = likelihood.nll_and_grad(**guarded, out=out)
        assert bits(found) == bits(likelihood.nll_and_grad(**given))


def test_nan_spoils_only_its_record_and_a_skipped_one_may_hold_anything(isa, likelihood):
    for name in ("target", *likelihood.parameters):
        given = likelihood.draw((19, 19), dtype=np.float32)
        given[name][np.diag_indices(19)] = np.nan
        check_loss(f"{likelihood}_nll", **given, reduction="none")
        given[name][np.diag_indices(19)] = -np.inf
        results = check_loss(f"{likelihood}_nll", **given, sample_weight=1 - np.eye(19))
        assert all(np.isfinite(each).all() for each in results)


def test_a_bad_target_is_named(isa, likelihood):
    for value in likelihood.entry.bad_targets:
        given = likelihood.draw((40, 30), (40, 30), ())
        given["target"][31, 7] = value
        with pytest.raises(ValueError, match=rf"target\[31, 7\] is {float(value)}, but it must be"):
            likelihood.nll_and_grad(**given)


def test_whole_targets_do_not_widen_the_computation(likelihood):
    given = likelihood.draw(33, dtype=np.float32)
    for dtype in (np.int64, np.uint8, bool):
        target = np.ones(33, dtype)
        losses = check(f"{likelihood}_nll", **given | {"target": target}, reduction="none")
        assert losses.dtype == np.float32


def test_the_function_is_an_ordinary_one(likelihood):
    (first, *others), given = likelihood.parameters, likelihood.draw(3)
    for function in (likelihood.nll, likelihood.nll_and_grad):
        names = list(inspect.signature(function).parameters)
        assert names[:2] == [first, "target"]
        assert {*others, "reduction", "sample_weight"} <= set(names)
        assert first in function.__doc__
        assert pickle.loads(pickle.dumps(function)) is function
        assert function.__name__ in fl.__all__
        rest = {"".join(list(name)): given[name] for name in others}  # not interned
        assert bits(function(given[first], given["target"], **rest)) == bits(function(**given))
        for message, args, named in [
            ("positional", (1, 1, 1), given),
            ("multiple values for argument", (1,), given),
            ("unexpected keyword argument 'axis'", (), given | {"axis": 0}),
            ("needs the argument 'target'", (1,), rest),
            (f"needs the argument '{first}'", (), rest | {"target": 1}),
        ]:
            with pytest.raises(TypeError, match=message):
                function(*args, **named)


def test_the_class_describes_the_kernels_distribution(likelihood):
    """Its quantiles give draws that fit its cdf and moments, and whose best fit is the truth."""
    model, count = likelihood.kind(), 20_000
    truth = [pool[-1] / 2 for pool in likelihood.entry.values[1:]]
    levels = (np.arange(count) + 0.5) / count
    y = model.quantile(levels, *truth)
    assert (model.cdf(y, *truth) >= levels - 1e-9).all()
    assert (model.cdf(y - 1e-6, *truth) < levels).all()
    assert_allclose([y.mean(), y.var()], [model.mean(*truth), model.variance(*truth)], rtol=0.01)
    column, weight = y[:, None], np.ones(count)
    centre, scale = model.scaling(column, weight)
    found = model.in_raw_units(
        model.best_constant((column - centre) / scale, weight), centre, scale
    )
    assert_allclose(np.ravel(found), truth, atol=0.02)
