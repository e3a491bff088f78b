"""Whatever runs with PyTorch's own loss runs with ours, and has the same gradients."""

import sys
from functools import partial

import pytest

from tests.runtime.process import output_of

from . import drawn_programs
from .losses import NAMES, kernels_only, leaf, leaves, ours, results, small_call, theirs, torch

# isort: split
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode

each_loss = pytest.mark.parametrize("name", NAMES)


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_drawn_programs(first):
    for seed in range(first, first + 100):
        drawn_programs.check(seed)


@each_loss
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_two_checkpointed_16_bit_losses_with_their_own_weights(name, dtype):
    first, second = small_call(name, dtype), small_call(name, dtype)
    function = partial(checkpoint, getattr(ours, name), use_reentrant=False)
    expected = results(getattr(ours, name), first, {})[1:]
    for _ in range(4):
        total = function(*first) + 0.25 * function(*second)
        found = torch.autograd.grad(total, leaves(first + second))
        torch.testing.assert_close(found[: len(expected)], expected, rtol=0, atol=0)


@pytest.mark.parametrize("unseen", [False, True], ids=["by PyTorch", "through NumPy"])
def test_a_second_derivative_refuses_an_input_that_has_changed(unseen):
    mean, target, var = small_call("gaussian_nll_loss")
    loss = ours.gaussian_nll_loss(mean, target, var)
    (target.numpy() if unseen else target)[:] = 7
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.grad(loss, mean, create_graph=True)


def test_a_deferred_gradient_refuses_a_weight_that_has_changed():
    hidden, weight, labels = small_call("linear_cross_entropy")
    loss = ours.linear_cross_entropy(hidden, weight, labels, reduction="none")
    weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.sum().backward()


@pytest.mark.parametrize("name", NAMES[:2])
def test_a_nan_record_with_no_upstream_gradient_has_no_gradient(name):
    args = small_call(name)
    args[0].detach()[2] = torch.nan
    loss = getattr(ours, name)(*args, reduction="none")
    for gradient in torch.autograd.grad(loss[3:].sum(), leaves(args)):
        assert not gradient[:3].any()
        assert gradient[3:].all()


@each_loss
def test_a_tangent_on_the_upstream_gradient_alone(name):
    from torch.autograd import forward_ad

    args = small_call(name)
    with forward_ad.dual_level():
        upstream = forward_ad.make_dual(torch.tensor(2.0), torch.tensor(3.0))
        found = torch.autograd.grad(getattr(ours, name)(*args), args[0], upstream)[0]
        torch.testing.assert_close(forward_ad.unpack_dual(found).tangent, 1.5 * found)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("rows", [1, 7, 70])
def test_a_weight_gradient_that_is_kept_as_factors(rows, dtype):
    hidden, weight = leaf(rows, 150, dtype=dtype), leaf(900, 150, dtype=dtype)
    labels = torch.randint(900, (rows,))
    labels[1::3] = -100
    expected = results(theirs.linear_cross_entropy, (hidden, weight, labels), {}, 0.3)
    hidden.detach()[1::3] = torch.nan
    with kernels_only():
        loss = ours.linear_cross_entropy(hidden, weight, labels)
    assert loss.grad_fn.saved_tensors[1].shape == (rows, 900 + 150)
    upstream = torch.tensor([0.3, 0.3]).to(dtype)
    batch = torch.autograd.grad(loss, weight, upstream, retain_graph=True, is_grads_batched=True)
    found = torch.autograd.grad(loss, (hidden, weight), upstream[0])
    torch.testing.assert_close((loss, *found, batch[0][1]), (*expected, expected[2]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss as kilobytes")
@pytest.mark.parametrize("autocasts", [False, True])
def test_many_short_linear_losses_take_no_more_memory_than_pytorchs(autocasts):
    def growth(module):
        program = f"""
            import resource, torch, fastlik.torch
            function, weight = {module}.linear_cross_entropy, torch.ones(30_000, 320)
            hidden, labels = torch.ones(16, 8, 320).requires_grad_(), torch.zeros(8).long()
            function(hidden[0], weight[:9].requires_grad_(), labels).backward()
            weight.requires_grad_()
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            with torch.autocast("cpu", enabled={autocasts}):
                total = sum(function(rows, weight, labels) for rows in hidden)
            total.backward()
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
        """
        # With a fixed threshold, glibc returns each large block as it is freed.
        return int(output_of(program, MALLOC_MMAP_THRESHOLD_="500000"))

    assert growth("fastlik.torch") <= growth("torch.nn.functional") + 4000  # two huge pages


@each_loss
def test_ours_may_replace_pytorchs_function(name, monkeypatch):
    args = small_call(name)
    empty = [each if name == NAMES[2] and i == 1 else each[:0] for i, each in enumerate(args)]
    expected = [getattr(theirs, name)(*given) for given in (args, empty)]
    for each in NAMES:
        monkeypatch.setattr(theirs, each, getattr(ours, each))
    found = [getattr(theirs, name)(*given) for given in (args, empty)]
    torch.testing.assert_close(found, expected, equal_nan=True)
    with torch.overrides.BaseTorchFunctionMode():
        torch.testing.assert_close(getattr(theirs, name)(*args), expected[0])
    with pytest.raises((IndexError, ValueError)):
        getattr(theirs, name)(*args[:-1], args[-1] - 200)


@each_loss
def test_a_tensor_kept_from_inside_a_transform(name):
    first, *rest = small_call(name)
    kept = []
    torch.func.grad(lambda x: kept.append(2 * x) or x.sum())(first.detach())
    torch.testing.assert_close(*(getattr(module, name)(*kept, *rest) for module in (ours, theirs)))


@each_loss
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_function_mode_sees_the_call_and_may_change_it(name, checkpointed):
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            result = function(*args, **(kwargs or {}))
            return 2 * result if function.__name__ == name else result

    args, seen, function = small_call(name), [], getattr(ours, name)
    with Doubling():
        loss = checkpoint(function, *args, use_reentrant=False) if checkpointed else function(*args)
    assert checkpointed or seen == [getattr(theirs, name)]
    expected = results(getattr(theirs, name), args, {}, 2.0)[1:]
    torch.testing.assert_close(torch.autograd.grad(loss, leaves(args)), expected)


@each_loss
def test_counting_the_operations_of_a_checkpoints_forward_pass(name):
    args = small_call(name)

    def count_and_gradients(module):
        with FlopCounterMode(display=False) as counter:
            loss = checkpoint(getattr(module, name), *args, use_reentrant=False)
        return counter.get_total_flops(), *torch.autograd.grad(loss, leaves(args))

    torch.testing.assert_close(count_and_gradients(ours), count_and_gradients(theirs))


@each_loss
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_selective_checkpointing(name, dtype):
    args, saved = small_call(name, dtype), [torch.ops.aten.mm.default]
    contexts = partial(create_selective_checkpoint_contexts, saved)

    function = getattr(ours, name)
    options = {"use_reentrant": False, "context_fn": contexts}
    found = results(partial(checkpoint, function), args, options, 2.0)
    torch.testing.assert_close(found[1:], results(function, args, {}, 2.0)[1:])


def test_the_adapter_works_without_any_one_of_its_private_names():
    program = """
        import importlib, re, sys, torch
        from functools import reduce
        from pathlib import Path
        from tests.torch.losses import NAMES, ours, results, small_call, theirs

        paths = re.findall(r'_find\\(\\s*"([^"]+)"', Path(ours._private.__file__).read_text())
        paths = [path for path in paths if not path.startswith("ops.")]
        for path in paths:
            *parents, last = path.split(".")
            owner = reduce(getattr, parents, torch)
            value = getattr(owner, last)
            delattr(owner, last)
            for module in [each for each in sys.modules if each.startswith("fastlik.torch")]:
                del sys.modules[module]
            adapter = importlib.import_module("fastlik.torch")
            setattr(owner, last, value)
            for name in NAMES:
                args = small_call(name)
                found = [results(getattr(each, name), args, {}, 3.0) for each in (adapter, theirs)]
                torch.testing.assert_close(*found)
        print(len(paths))
    """
    assert int(output_of(program)) >= 10
