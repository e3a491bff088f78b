"""Each likelihood's `NAME_nll` on tensors gives what its NumPy function gives."""

import inspect

import numpy as np
import pytest

from tests.kernels.likelihoods import each_likelihood

from .losses import DTYPES, ours, torch

pytestmark = each_likelihood
each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
WEIGHTS = np.array([1, 0, 2, 0.5])


def tensors(likelihood, given, dtype=torch.float64):
    return {
        name: torch.tensor(each).to(dtype).requires_grad_(name in likelihood.parameters)
        for name, each in given.items()
    }


def results(function, likelihood, given, **options):
    """With the upstream gradient 1/2, 3/2, ... along a loss's last axis."""
    loss = function(**given, **options)
    upstream = (torch.arange(3) + 0.5 if loss.ndim else torch.tensor(0.5)).to(loss.dtype)
    leaves = [given[name] for name in likelihood.parameters]
    return loss, *torch.autograd.grad(loss, leaves, upstream.expand_as(loss))


@each_reduction
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["unweighted", "weighted"])
def test_values_and_gradients(likelihood, reduction, dtype, weight):
    given = likelihood.draw((4, 3), (4, 3), (4, 1), ())
    options = {"reduction": reduction, "sample_weight": weight}
    upstream = np.arange(3) + 0.5 if reduction == "none" else 0.5
    scaled = upstream * np.ones((4, 3)) * (1 if weight is None else weight[:, None])
    gradients = likelihood.nll_and_grad(**given, reduction=reduction, sample_weight=scaled)[1:]
    if reduction == "mean":
        gradients = [upstream * each for each in gradients]
    function = getattr(ours, f"{likelihood}_nll")
    found = results(function, likelihood, tensors(likelihood, given, dtype), **options)
    assert "Nll" in found[0].grad_fn.name()  # the kernel's, and not the textbook formula's
    assert found[0].dtype == torch.promote_types(dtype, torch.float32)
    for actual, expected in zip(
        found, (likelihood.nll(**given, **options), *gradients), strict=True
    ):
        torch.testing.assert_close(actual, torch.tensor(expected, dtype=torch.float64).to(actual))


@each_reduction
def test_the_textbook_formula_serves_transforms_and_second_derivatives(likelihood, reduction):
    given = tensors(likelihood, likelihood.draw((4, 3), (4, 3), (4, 1), ()))
    target = given.pop("target")

    def loss(*parameters):
        named = likelihood.named(target, *parameters)
        function = getattr(ours, f"{likelihood}_nll")
        return function(**named, reduction=reduction, sample_weight=torch.tensor(WEIGHTS))

    parameters = tuple(given.values())
    assert torch.autograd.gradgradcheck(loss, parameters)
    value, pull_back = torch.func.vjp(loss, *parameters)
    expected = torch.autograd.grad(loss(*parameters).sum(), parameters)
    torch.testing.assert_close((value, *pull_back(0 * value + 1)), (loss(*parameters), *expected))


def test_compiled_and_on_another_device(likelihood):
    function, given = getattr(ours, f"{likelihood}_nll"), tensors(likelihood, likelihood.draw(5))
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(results(each, likelihood, given) for each in (compiled, function)))
    torch.compiler.reset()
    assert function(**{name: each.to("meta") for name, each in given.items()}).is_meta


def test_signature_and_errors_are_numpys(likelihood):
    function, given = getattr(ours, f"{likelihood}_nll"), tensors(likelihood, likelihood.draw(5))
    assert inspect.signature(function) == inspect.signature(likelihood.nll)
    for error, message, changes in [
        (TypeError, "unexpected keyword", {"axis": 0}),
        (ValueError, "reduction is 'max'", {"reduction": "max"}),
        (ValueError, "does not broadcast", {"target": torch.ones(5, 1)}),
        (ValueError, "must line up", {"sample_weight": torch.ones(5, 5)}),
        (ValueError, r"sample_weight\[0\] is -1", {"sample_weight": -torch.ones(5)}),
        (TypeError, "complex", {"target": torch.ones(5) * 1j}),
        *(
            (ValueError, r"target\[0\] is", {"target": torch.full((5,), float(value))})
            for value in likelihood.entry.bad_targets
        ),
    ]:
        with pytest.raises(error, match=message):
            function(**given | changes)
