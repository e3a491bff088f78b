"""Values, types and errors, against PyTorch."""

import inspect
import itertools
import math
from unittest import mock

import pytest

from .losses import (
    DTYPES,
    NAMES,
    assert_same_outcome,
    check,
    kernels_only,
    leaf,
    ours,
    results,
    small_call,
    theirs,
    torch,
)

each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)
each_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])


def layouts(tensor):
    """The same values: dense, with the axes' order reversed, and as every other element."""
    axes = list(reversed(range(tensor.ndim)))
    plain = tensor.detach()
    for view in (
        plain,
        plain.permute(axes).contiguous().permute(axes),
        torch.stack([plain, plain], -1)[..., 0],
    ):
        yield view.detach().requires_grad_(tensor.requires_grad)


@each_dtype
@each_reduction
@pytest.mark.parametrize("shape", [(7,), (9, 1), (33, 10), (3, 300), (3, 5, 18), (2, 4, 3, 2, 5)])
def test_cross_entropy(shape, reduction, dtype):
    axis = int(len(shape) > 1)
    labels = torch.randint(shape[axis], shape[:axis] + shape[axis + 1 :])
    labels.view(-1)[1::4] = -100
    unnormalized = torch.rand(shape).to(dtype)
    weights = (torch.rand(shape[axis]) + 0.1).to(dtype)
    for target, weight, smoothing, scale in itertools.product(
        (labels, unnormalized), (None, weights), (0.0, 0.2), (1.0, -0.3)
    ):
        options = {"reduction": reduction, "label_smoothing": smoothing, "scale": scale}
        pairs = zip(layouts(leaf(*shape, dtype=dtype)), [*layouts(target)][::-1], strict=True)
        for logits, laid_out in pairs if shape[axis] > 1 or target is labels else ():
            check("cross_entropy", logits, laid_out, weight, **options)


def test_cross_entropy_with_other_types_and_spellings():
    logits, labels, rows = leaf(6, 5), torch.randint(5, (6,)), torch.rand(6, 5)
    check("cross_entropy", logits, labels.byte(), ignore_index=int(labels[0]))
    check("cross_entropy", logits, labels[0].expand(6), torch.rand(10)[::2])
    check("cross_entropy", logits[0].expand(6, 5), labels)
    check("cross_entropy", torch.nn.Parameter(logits), rows.double())
    check("cross_entropy", leaf(6, 5, dtype=torch.bfloat16), rows.half(), torch.rand(5))
    with pytest.warns(UserWarning, match="deprecated"):
        check("cross_entropy", logits, labels, size_average=False)
        check("cross_entropy", logits, labels, reduce=False)


@each_dtype
@each_reduction
@pytest.mark.parametrize(
    ("shape", "target_shape", "var_shape"),
    [
        ((), (), ()),
        ((37,), (37,), (37,)),
        ((37,), (37,), ()),
        ((5, 3, 9), (5, 3, 9), (5, 3)),
        ((5, 3, 9), (9,), (5, 1, 9)),
        ((5, 1), (5,), (5, 1)),
        ((4,), (3, 4), (1,)),
    ],
)
def test_gaussian(shape, target_shape, var_shape, reduction, dtype):
    var = torch.rand(var_shape).to(dtype)
    var.view(-1)[1::5] = 0
    target = torch.randn(target_shape).to(dtype)
    for mean, variance, (full, scale) in itertools.product(
        layouts(leaf(*shape, dtype=dtype)),
        (var.clone().requires_grad_(), var, 0.5),
        ((False, 1.0), (True, 0.3)),
    ):
        options = {"full": full, "eps": 0.25, "reduction": reduction, "scale": scale}
        check("gaussian_nll_loss", mean, target, variance, **options)


@pytest.mark.parametrize(
    "shapes", [((4,), (4,), (4,)), ((4,), (), ()), ((), (4,), ()), ((), (), ())], ids=str
)
def test_gaussian_promotes_types_as_pytorch_does(shapes):
    floats = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
    for dtypes in itertools.product(floats, (*floats, torch.int64), floats):
        args = [torch.ones(shape, dtype=dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
        args[1] *= 3
        expected = theirs.gaussian_nll_loss(*args)
        with kernels_only():
            torch.testing.assert_close(ours.gaussian_nll_loss(*args), expected)


@each_dtype
@each_reduction
@pytest.mark.parametrize("shape", [(6,), (19, 6)])
def test_linear(shape, reduction, dtype):
    labels = torch.randint(40, shape[:-1])
    labels.view(-1)[1::4] = 7
    weights = (torch.rand(40) + 0.1).to(dtype)
    for hidden, linear_weight, scale in zip(
        layouts(leaf(*shape, dtype=dtype)),
        layouts(leaf(40, 6, dtype=dtype) / 2),
        (1.0, -0.3, 1.0),
        strict=True,
    ):
        check(
            "linear_cross_entropy", hidden, linear_weight, labels, reduction=reduction, scale=scale
        )
        check(
            "linear_cross_entropy",
            hidden,
            linear_weight,
            labels,
            linear_bias=leaf(40, dtype=dtype),
            weight=weights,
            reduction=reduction,
            ignore_index=7 if len(shape) > 1 else None,
            label_smoothing=0.1,
            scale=scale,
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("trained", range(3))
def test_linear_with_all_but_one_argument_frozen(trained, dtype):
    hidden, linear_weight, labels = small_call("linear_cross_entropy", dtype)
    layer = [hidden, linear_weight, leaf(5, dtype=dtype)]
    layer = [each if i == trained else each.detach() for i, each in enumerate(layer)]
    check("linear_cross_entropy", *layer[:2], labels, linear_bias=layer[2])


@each_reduction
@pytest.mark.parametrize("panel_rows", [16, 64])
def test_linear_on_pytorchs_bfloat16_product(panel_rows, reduction, monkeypatch):
    monkeypatch.setattr("fastlik.torch._bfloat16.is_faster", lambda *_: True)
    monkeypatch.setattr("fastlik.torch._bfloat16.PANEL_ROWS", panel_rows)
    monkeypatch.setattr("fastlik.torch._bfloat16.TILE_ELEMENTS", 6)
    hidden, linear_weight, labels = small_call("linear_cross_entropy", torch.bfloat16, rows=50)
    options = {"linear_bias": leaf(5, dtype=torch.bfloat16), "reduction": reduction}
    weighted = {"weight": torch.rand(5).bfloat16(), "label_smoothing": 0.1, "scale": 0.3}
    for laid_out in layouts(hidden):
        check("linear_cross_entropy", laid_out, linear_weight, labels, **options)
    check("linear_cross_entropy", hidden, linear_weight.detach(), labels, **options, **weighted)
    for odd in (0 * labels - 100, labels.abs()):
        assert_same_outcome("linear_cross_entropy", hidden, linear_weight, odd, **options)


def test_linear_with_probabilities_or_several_losses_per_record():
    check("linear_cross_entropy", leaf(6, 3), leaf(5, 3), torch.rand(6, 5), linear_bias=leaf(5))
    labels = torch.randint(5, (6, 2))
    check("linear_cross_entropy", leaf(6, 3), leaf(5, 2, 3), labels, linear_bias=leaf(5, 2))


def misaligned(tensor):
    """The same values and strides, one byte off, as in some safetensors files."""
    data = bytes(tensor.untyped_storage())
    flat = torch.frombuffer(bytearray(b"\0" + data), dtype=tensor.dtype, offset=1)
    return flat.as_strided(tensor.shape, tensor.stride()).requires_grad_(tensor.requires_grad)


@each_dtype
@pytest.mark.parametrize("name", NAMES)
def test_misaligned_tensors_stay_on_the_kernels(name, dtype):
    args = small_call(name, dtype)
    with kernels_only():
        actual = results(getattr(ours, name), list(map(misaligned, args)), {})
    torch.testing.assert_close(actual, results(getattr(ours, name), args, {}), rtol=0, atol=0)


@each_dtype
def test_a_misaligned_weight_is_not_copied(dtype):
    hidden, _, labels = small_call("linear_cross_entropy", dtype)
    for weight in layouts(leaf(5, 3, dtype=dtype)):
        with mock.patch.object(torch.Tensor, "clone", side_effect=AssertionError):
            actual = results(ours.linear_cross_entropy, (hidden, misaligned(weight), labels), {})
        expected = results(theirs.linear_cross_entropy, (hidden, weight, labels), {})
        torch.testing.assert_close(actual, expected, rtol=0, atol=16 * torch.finfo(dtype).eps)


def test_our_accuracy_masking_and_skipping_are_kept():
    tiny = ours.cross_entropy(torch.tensor([[20.0, 0]]), torch.tensor([0]))
    assert tiny.item() == pytest.approx(2.0611536e-9, rel=1e-6, abs=0)
    assert ours.cross_entropy(torch.tensor([[-math.inf, 0]]), torch.tensor([[0.0, 1]])) == 0
    logits = torch.tensor([[math.nan, math.nan], [0, 0]], requires_grad=True)
    loss, gradient = results(ours.cross_entropy, (logits, torch.tensor([-100, 0])), {})
    assert loss.item() == pytest.approx(math.log(2))
    assert gradient.tolist() == [[0, 0], [-0.5, 0.5]]


def odd_calls():
    x, w, y, p = leaf(4, 3), leaf(3, 3), torch.tensor([0, 1, 2, 0]), torch.rand(4, 3)
    negated = torch.randn(4, 3, dtype=torch.complex64).conj().imag
    for args, options in [
        ((x, y + 1), {}),
        ((x, y - 1), {"label_smoothing": 0.1}),
        ((x, y.int()), {}),
        ((x, y.float()), {}),
        ((x, y[:3]), {}),
        ((x, None), {}),
        ((x, p.long()), {}),
        ((x, p), {"ignore_index": 1}),
        ((x, p - 0.5), {}),
        ((x, p.clone().requires_grad_()), {}),
        ((x, p, leaf(3)), {}),
        ((x, y, leaf(3)), {}),
        ((x, y, torch.tensor([1.0, -2, 4])), {}),
        ((x, y, torch.ones(2)), {}),
        ((x, y, torch.ones(3).double()), {}),
        ((x, y), {"reduction": "max"}),
        ((x, y), {"label_smoothing": 1.5}),
        ((x, y), {"label_smoothing": -0.5}),
        ((x, y), {"ignore_index": None}),
        ((x, 0 * y - 100), {}),
        ((x[:0], y[:0]), {}),
        ((x[0], y[:1]), {}),
        ((x.long(), y), {}),
        ((x.detach().to_sparse(), y), {}),
        ((x.detach().numpy(), y), {}),
        ((negated, y), {}),
        ((x.half() * 2e4, y.new_tensor([2, 2, 1, 1])), {"reduction": "sum"}),
    ]:
        yield "cross_entropy", args, options
    for args, options in [
        ((x, p, p - 0.5), {}),
        ((x, p, -1.0), {}),
        ((x, p, 1), {}),
        ((x, p, p[0]), {}),
        ((x, p, p[:1, :1]), {}),
        ((x, p[:2], p), {}),
        ((x, leaf(4, 3), p), {}),
        ((x, p, 0 * p), {}),
        ((x, p, 0 * p), {"eps": 0.0}),
        ((x, p, math.nan * p), {}),
        ((x, p, p), {"reduction": "max"}),
        ((x[:0], p[:0], p[:0]), {}),
    ]:
        yield "gaussian_nll_loss", args, options
    for args, options in [
        ((x, w, y + 1), {}),
        ((x.bfloat16(), w.bfloat16(), y + 1), {"reduction": "sum"}),
        ((x, w, y.int()), {}),
        ((x, w, y.byte()), {}),
        ((x, w, y[:2]), {}),
        ((x, w.double(), y), {}),
        ((x, w[:, :2], y), {}),
        ((x[None], w, y[None]), {}),
        ((x, w, y), {"linear_bias": leaf(1)}),
        ((x, w, p), {"ignore_index": -100}),
        ((x, w, y), {"weight": torch.tensor([1.0, -2, 4])}),
        ((x, w, y), {"options": torch.nn.LinearCrossEntropyOptions(batch_chunk_size=2)}),
        ((x[:0], w, y[:0]), {}),
    ]:
        yield "linear_cross_entropy", args, options


@pytest.mark.parametrize(("name", "args", "options"), list(odd_calls()))
def test_odd_calls_get_pytorchs_result_or_error(name, args, options):
    args = [
        each.detach().requires_grad_() if getattr(each, "grad_fn", None) else each for each in args
    ]
    assert_same_outcome(name, *args, **options)


@pytest.mark.parametrize("name", ["cross_entropy", "linear_cross_entropy"])
def test_another_device_is_left_to_pytorch(name):
    loss = getattr(ours, name)(*(each.to("meta") for each in small_call(name)))
    assert loss.is_meta and loss.requires_grad


@pytest.mark.parametrize("name", NAMES)
def test_signatures_are_pytorchs(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert described(ours) == described(theirs)


@pytest.mark.parametrize(
    ("module", "name", "sizes", "options"),
    [
        ("CrossEntropyLoss", NAMES[0], (), {"weight": torch.rand(5), "label_smoothing": 0.1}),
        ("GaussianNLLLoss", NAMES[1], (), {"full": True, "eps": 0.9}),
        ("LinearCrossEntropyLoss", NAMES[2], (3, 5), {"bias": True, "weight": torch.rand(5)}),
    ],
)
def test_modules(module, name, sizes, options):
    original = getattr(torch.nn, module)(*sizes, reduction="sum", **options)
    replacement = getattr(ours, module)(*sizes, reduction="sum", **options)
    replacement.load_state_dict(original.state_dict())
    args = small_call(name)[:: 2 if sizes else 1]
    expected = results(original, args, {})
    with kernels_only():
        torch.testing.assert_close(results(replacement, args, {}), expected)
        replacement(*args).backward()
    if sizes:
        original(*args).backward()
        gradients = [[p.grad for p in each.parameters()] for each in (replacement, original)]
        torch.testing.assert_close(*gradients)
