"""Running a loss both ways. Import this before torch: it skips the caller if torch is absent."""

from contextlib import contextmanager
from unittest import mock

import pytest

torch = pytest.importorskip("torch")

import fastlik.torch  # noqa: E402

ours, theirs = fastlik.torch, torch.nn.functional
NAMES = ["cross_entropy", "gaussian_nll_loss", "linear_cross_entropy"]
DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


def small_call(name, dtype=torch.float32, rows=6):
    """Positional arguments for one of the losses."""
    labels = torch.randint(5, (rows,))
    labels[1] = -100
    if name == "cross_entropy":
        return leaf(rows, 5, dtype=dtype), labels
    if name == "linear_cross_entropy":
        return leaf(rows, 3, dtype=dtype), leaf(5, 3, dtype=dtype), labels
    var = (torch.rand(rows) + 0.5).to(dtype).requires_grad_()
    return leaf(rows, 3, dtype=dtype), torch.randn(rows, 3).to(dtype), var


def leaves(values):
    return [value for value in values if isinstance(value, torch.Tensor) and value.requires_grad]


@contextmanager
def kernels_only():
    """Fail if a call is handed to PyTorch, where agreeing with PyTorch would show nothing."""
    refuse = mock.Mock(side_effect=AssertionError("the call was left to PyTorch"))
    with mock.patch.multiple(ours._originals, **dict.fromkeys(NAMES, refuse)):
        yield


def results(function, args, options, upstream=1.0):
    """The loss, and the gradient of each argument that has one."""
    loss = function(*args, **options)
    upstream = torch.as_tensor(upstream).to(loss.dtype).expand_as(loss)
    return loss, *torch.autograd.grad(loss, leaves([*args, *options.values()]), upstream)


def _widened(value):
    if not (isinstance(value, torch.Tensor) and value.is_floating_point()):
        return value
    return value.detach().double().requires_grad_(value.requires_grad)


def check(name, *args, scale=1.0, **options):
    """Our kernels give PyTorch's types and shapes, and the values that it gives in float64."""
    like = getattr(theirs, name)(*args, **options)
    upstream = (scale * (torch.randn(like.shape) if like.ndim else torch.ones(()))).to(like.dtype)
    wide_options = {key: _widened(value) for key, value in options.items()}
    expected = results(getattr(theirs, name), list(map(_widened, args)), wide_options, upstream)
    with kernels_only():
        actual = results(getattr(ours, name), args, options, upstream)
        with torch.no_grad():
            alone = getattr(ours, name)(*args, **options)
    assert (actual[0].dtype, alone.dtype) == (like.dtype, like.dtype)

    computing = torch.promote_types(args[0].dtype, torch.float32)
    slack = 32 * torch.finfo(computing).eps
    if name == "linear_cross_entropy" and args[0].dtype is torch.bfloat16:
        slack = 4 * torch.finfo(torch.bfloat16).eps  # the logits are rounded, as in PyTorch
    for result, value in zip((alone, *actual), (expected[0], *expected), strict=True):
        narrow = torch.finfo(result.dtype)  # one unit in the last place, beyond that slack
        atol = slack * value.abs().max().item() + narrow.eps * narrow.tiny
        torch.testing.assert_close(result.double(), value, rtol=narrow.eps, atol=atol)


def assert_same_outcome(name, *args, **options):
    """We give what PyTorch gives: the same loss and gradients, or the same type of error."""

    def outcome(module):
        function = getattr(module, name)
        if leaves([*args, *options.values()]):
            return results(function, args, options)
        return function(*args, **options)

    try:
        expected = outcome(theirs)
    except Exception as error:
        with pytest.raises(type(error)):
            outcome(ours)
    else:
        torch.testing.assert_close(outcome(ours), expected, equal_nan=True)
