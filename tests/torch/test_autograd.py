"""The losses inside PyTorch's machinery: autograd, autocast, transforms and compilation."""

import inspect
import math
from functools import partial
from unittest import mock

import pytest

from .losses import NAMES, kernels_only, leaf, leaves, ours, results, small_call, theirs, torch

each_loss = pytest.mark.parametrize("name", NAMES)
each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


def assert_agree(name, use, **tolerance):
    """`use(function)` is the same for our function and for PyTorch's."""
    actual, expected = use(getattr(ours, name)), use(getattr(theirs, name))
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)


@each_loss
@each_reduction
def test_first_and_second_derivatives(name, reduction):
    function = partial(getattr(ours, name), reduction=reduction)
    args = small_call(name, torch.float64)
    with kernels_only():
        assert torch.autograd.gradcheck(function, args)
    assert torch.autograd.gradcheck(function, args, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, args)


def test_second_derivative_when_one_prediction_is_made_from_the_other():
    mean, target = leaf(5), torch.randn(5)

    def curvature(function):
        (slope,) = torch.autograd.grad(function(mean, target, mean.exp()), mean, create_graph=True)
        return slope, *torch.autograd.grad(slope.sum(), mean)

    assert_agree("gaussian_nll_loss", curvature)


@each_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_retained_graph_gives_fresh_gradients(name, dtype):
    args = small_call(name, dtype)
    with kernels_only():
        loss = getattr(ours, name)(*args)
        first = torch.autograd.grad(loss, leaves(args), retain_graph=True)
        expected = [gradient.clone() for gradient in first]
        for gradient in first:
            gradient.zero_()
        for scale, retains in ((4, True), (1, True), (-2, False)):
            again = torch.autograd.grad(scale * loss, leaves(args), retain_graph=retains)
            torch.testing.assert_close(list(again), [scale * each for each in expected])
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


@each_loss
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_16_bit_gradient_does_not_depend_on_earlier_calls(name, dtype):
    args, function = small_call(name, dtype), getattr(ours, name)
    found = [results(function, args, {}, upstream) for upstream in (1, 300, 300, 0.3, 300, 1, 1)]
    torch.testing.assert_close(found[2::2], [found[1], found[1], found[0]], rtol=0, atol=0)
    torch.testing.assert_close(found[5], found[0], rtol=0, atol=0)
    assert not torch.equal(found[0][1], found[1][1])


@each_loss
@each_reduction
@pytest.mark.parametrize("upstream", [0.0, math.inf, math.nan])
def test_extreme_upstream_gradients(name, reduction, upstream):
    args = small_call(name)
    assert_agree(name, lambda function: results(function, args, {"reduction": reduction}, upstream))


@each_loss
@each_reduction
def test_an_upstream_gradient_of_zeros_that_has_no_memory(name, reduction):
    args = small_call(name)
    assert_agree(name, lambda f: results(lambda *a: f(*a, reduction=reduction).sgn(), args, {}))


@each_loss
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_no_gradient_is_computed_when_none_is_needed(name, mode):
    args, fused = small_call(name), inspect.getmodule(getattr(ours, name)).fused
    with mock.patch.object(fused, "kernel", wraps=fused.kernel) as kernel, mode():
        loss = getattr(ours, name)(*args)
    groups = (each if isinstance(each, tuple) else (each,) for each in kernel.call_args.args)
    passed = [each for group in groups for each in group]
    after_loss = passed[[each is loss for each in passed].index(True) + 1 :]
    assert after_loss and all(each is None for each in after_loss)
    assert not loss.requires_grad


@each_loss
@each_reduction
def test_the_loss_may_be_changed_in_place(name, reduction):
    args = small_call(name)
    assert_agree(name, lambda f: results(lambda *a: f(*a, reduction=reduction).div_(4), args, {}))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_huge_gradients_are_recycled_only_once_dropped(dtype):
    rows = 2**25 // (1001 * dtype.itemsize) + 1
    logits = torch.zeros(1001, rows, dtype=dtype).T.requires_grad_()

    def gradient(label):
        loss = ours.cross_entropy(logits, torch.full((rows,), label), reduction="sum")
        return torch.autograd.grad(loss, logits)[0]

    gradient(0)
    held, address = gradient(1), gradient(2).data_ptr()
    last = gradient(3)
    assert last.data_ptr() == address != held.data_ptr()
    for label, result in ((1, held), (3, last)):
        assert result.stride() == logits.stride()
        expected = (1 / 1001 - (torch.arange(1001) == label).float()).to(dtype)
        torch.testing.assert_close(torch.stack(result.aminmax(dim=0)), expected.expand(2, -1))


@each_loss
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing(name, use_reentrant):
    from torch.utils.checkpoint import checkpoint

    def step(function):
        torch.manual_seed(0)
        args = small_call(name)
        (3 * checkpoint(function, *args, use_reentrant=use_reentrant)).backward()
        return [each.grad for each in leaves(args)]

    assert_agree(name, step)


@each_loss
@pytest.mark.parametrize("narrow", [torch.bfloat16, torch.float16], ids=str)
def test_autocast(name, narrow):
    first, *rest = small_call(name)
    mixer = leaf(first.shape[1], first.shape[1])
    options = {} if name == "gaussian_nll_loss" else {"weight": torch.rand(5)}

    def step(function):
        with torch.autocast("cpu", narrow):
            loss = function(first @ mixer, *rest, **options)
        return loss, *torch.autograd.grad(loss, [mixer, *leaves(rest)])

    expected = step(getattr(theirs, name))
    with kernels_only():
        actual = step(getattr(ours, name))
    for result, value in zip(actual, expected, strict=True):
        atol = 4 * torch.finfo(narrow).eps * value.abs().max().item()
        torch.testing.assert_close(result, value, rtol=0, atol=atol)


@pytest.mark.parametrize("name", ["cross_entropy", "linear_cross_entropy"])
def test_loss_scaling_saves_float16_gradients_from_underflow(name):
    labels = torch.randint(2000, (256,))
    inputs = [3 * torch.randn(256, 2000)]
    if name == "linear_cross_entropy":
        inputs = [torch.randn(256, 8) / 100, torch.randn(2000, 8) / 100]

    def gradients(module, dtype):
        args = [each.half().to(dtype).requires_grad_() for each in inputs]
        with torch.autocast("cpu", torch.float16):
            loss = getattr(module, name)(*args, labels)
        return torch.cat([each.flatten() for each in torch.autograd.grad(loss * 2**14, args)])

    exact, pytorch = gradients(theirs, torch.float64), gradients(theirs, torch.float16)
    actual = gradients(ours, torch.float16)
    assert ((exact / 2**14).half() == 0).sum() > 10 * (pytorch == 0).sum()  # scaling matters here
    assert (actual == 0).sum() <= (pytorch == 0).sum()
    assert (actual - exact).abs().sum() <= 1.001 * (pytorch - exact).abs().sum()


@each_loss
@pytest.mark.filterwarnings("ignore")  # which ones tracing gives depends on the release
def test_transforms_and_tracers_see_pytorchs_operators(name):
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    first, *rest = (each.detach() for each in small_call(name))
    other = torch.randn_like(first)

    def transformed(function):
        def loss(x):
            return function(x, *rest)

        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(loss(forward_ad.make_dual(first, other))).tangent
        found = [tangent, torch.func.grad(loss)(first), torch.func.hessian(loss)(first)]
        found.append(torch.jit.trace(loss, first)(other))
        if name != "gaussian_nll_loss":  # PyTorch's branches on the variance's values
            found += [torch.vmap(loss)(torch.stack([first, other])), make_fx(loss)(first)(other)]
        return found

    assert_agree(name, transformed)


def test_a_default_device_does_not_capture_the_outputs():
    for name in NAMES:
        args = small_call(name, torch.bfloat16)
        expected = results(getattr(ours, name), args, {})
        with torch.device("meta"), kernels_only():
            loss = getattr(ours, name)(*args)
        torch.testing.assert_close((loss, *torch.autograd.grad(loss, leaves(args))), expected)


@pytest.fixture
def compiler():
    yield partial(torch.compile, fullgraph=True)
    torch.compiler.reset()


@each_loss
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_compiles_whole_with_changing_shapes(name, reduction, compiler):
    compiled = compiler(getattr(ours, name), backend="aot_eager", dynamic=True)
    for rows in (6, 9):
        args, options = small_call(name, rows=rows), {"reduction": reduction}
        expected = results(getattr(theirs, name), args, options, 0.3)
        with torch.profiler.profile() as profile:
            actual = results(compiled, args, options, 0.3)
        torch.testing.assert_close(actual, expected)
        assert f"fastlik::{name}" in {event.name for event in profile.events()}


@each_loss
def test_compiled_autograd_traces_an_eager_graph(name, compiler):
    from torch._dynamo import compiled_autograd

    args = small_call(name)
    loss = 3 * getattr(ours, name)(*args)
    with compiled_autograd._enable(compiler(backend="eager")):
        loss.backward()
    expected = results(getattr(theirs, name), args, {}, 3.0)[1:]
    torch.testing.assert_close(tuple(each.grad for each in leaves(args)), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_cross_entropy_can_be_scripted():  # PyTorch's other two cannot
    args = small_call("cross_entropy")
    assert_agree("cross_entropy", lambda function: torch.jit.script(function)(*args))


def test_compiles_with_inductor_under_autocast(compiler):
    hidden, weight, labels = small_call("linear_cross_entropy")
    head = ours.LinearCrossEntropyLoss(3, 5, bias=True, label_smoothing=0.1)

    def total(hidden, weight):
        with torch.autocast("cpu"):
            logits = hidden @ weight.T
            loss = ours.CrossEntropyLoss()(logits, labels) + head(hidden, labels)
        return loss + ours.gaussian_nll_loss(hidden.T, labels / 100, 0.5)

    expected = results(total, (hidden, weight), {})
    actual = results(compiler(total), (hidden, weight), {})
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0.01)


def test_values_that_the_kernels_decline_under_compilation(compiler):
    logits, labels = small_call("cross_entropy")
    compiled, signed = compiler(ours.cross_entropy, backend="aot_eager"), torch.arange(5.0) - 0.5
    expected = results(theirs.cross_entropy, (logits, labels, signed), {})
    torch.testing.assert_close(results(compiled, (logits, labels, signed), {}), expected)
    with pytest.raises(IndexError):
        compiled(logits, labels + 5, signed.abs())
    mean, target, var = small_call("gaussian_nll_loss")
    with pytest.raises(ValueError, match="negative"):
        compiler(ours.gaussian_nll_loss, backend="aot_eager")(mean, target, -var.detach())


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_opcheck(reduction):
    logits, labels = small_call("cross_entropy")
    hidden, weight, _ = small_call("linear_cross_entropy")
    mean, target, _ = small_call("gaussian_nll_loss")
    var, result = torch.rand(6, 1).add(0.5).requires_grad_(), (reduction, torch.float32)
    early = [reduction != "none"] * 3
    for name, args in {
        "cross_entropy": (logits, labels, torch.rand(5), *result, -100, 0.1, [False]),
        "gaussian_nll_loss": (mean, var, target, None, *result, [0.0, 1e-6], early[:2]),
        "linear_cross_entropy": (hidden, weight, leaf(5), labels, None, *result, -100, 0.0, early),
    }.items():
        torch.library.opcheck(getattr(torch.ops.fastlik, name).default, (*args, None))
