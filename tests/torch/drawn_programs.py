"""Draws whole training programs, and compares our gradients with PyTorch's in float64.

    python -m tests.torch.drawn_programs --programs 20000

Everything around a loss is exact in any float type, so that a tight bound holds for the whole.
"""

import argparse
import random
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace

from .losses import DTYPES, NAMES, ours, theirs, torch

# isort: split
from torch.overrides import BaseTorchFunctionMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

WATCHERS = {
    "flops": lambda: FlopCounterMode(display=False),
    "functions": BaseTorchFunctionMode,
    "device": lambda: torch.device("cpu"),
    "copies": lambda: torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: tensor.detach().clone(), lambda tensor: tensor
    ),
}


def draw_term(rng):
    """One loss of a program."""
    name = rng.choice(NAMES)
    is_wide = name == "linear_cross_entropy" and rng.random() < 0.4
    return SimpleNamespace(
        name=name,
        rows=rng.randint(2, 9),
        classes=200 if is_wide else rng.choice([2, 5, 40]),
        features=96 if is_wide else rng.randint(1, 6),
        weight=rng.choice([1, 1, 0.25, 3, -1.5]),
        reduction=rng.choice(["mean", "mean", "sum", "none"]),
        checkpoint=rng.choice([None, None, False, True]),
        varies=rng.random() < 0.4,  # soft targets, a variance per row, or a bias
        has_options=rng.random() < 0.3,
        frozen=rng.choice([None, None, 0, 1]),
        edit=rng.choice([None, None, "torch", "numpy"]),
        infers=rng.random() < 0.2,
        has_hooks=rng.random() < 0.2,
        is_transposed=rng.random() < 0.2,
    )


def draw(seed):
    rng = random.Random(seed)
    dtype = rng.choice(DTYPES)
    return SimpleNamespace(
        seed=seed,
        dtype=dtype,
        autocasts=dtype.itemsize == 2 and rng.random() < 0.4,
        terms=[draw_term(rng) for _ in range(rng.randint(1, 3))],
        steps=rng.randint(2, 3),
        accumulated=rng.choice([1, 1, 2, 3]),
        looped=rng.choice([1, 1, 1, 3]),
        loss_scale=rng.choice([1, 1, 16]),
        retains=rng.random() < 0.2,
        forward_watcher=rng.choice([*WATCHERS, *[None] * 16]),
        backward_watcher=rng.choice(["flops", "functions", *[None] * 18]),
    )


class Run:
    """A program on our losses in its own types, or on PyTorch's in float64."""

    def __init__(self, program, is_ours):
        self.program, self.module = program, ours if is_ours else theirs
        self.dtype = program.dtype if is_ours else torch.float64
        self.autocasts = program.autocasts and is_ours
        self.generator = torch.Generator().manual_seed(program.seed)
        self.leaves = [self.make_leaves(term) for term in program.terms]
        self.contributions = {}  # the largest entry of each gradient that has reached a leaf

    def numbers(self, *shape, low=-1.0):
        """In [low, 1], and exact in every type."""
        whole = torch.randint(int(low * 32), 33, shape, generator=self.generator)
        return (whole / 32).to(self.dtype)

    def make_leaves(self, term):
        rows, classes = term.rows, term.classes
        if term.name == "cross_entropy":
            values = [self.numbers(rows, classes)]
        elif term.name == "gaussian_nll_loss":
            var_shape = (rows,) if term.varies else (rows, classes)
            values = [self.numbers(rows, classes), self.numbers(*var_shape, low=0.5)]
        else:
            values = [self.numbers(rows, term.features), self.numbers(classes, term.features) / 4]
            values += [self.numbers(classes)] * term.varies
        if term.is_transposed:
            values[0] = values[0].T.contiguous().T
        return [
            (value.float() if self.autocasts else value).requires_grad_(
                i != term.frozen or len(values) == 1
            )
            for i, value in enumerate(values)
        ]

    def activation(self, leaf, term, position):
        result = 2 * leaf
        if self.autocasts and term.name != "linear_cross_entropy":
            result = result.to(self.dtype)
        if result.requires_grad and self.module is theirs:
            found = self.contributions.setdefault((id(term), position), [])
            result.register_hook(lambda gradient: found.append(2 * gradient.abs().max().item()))
        if result.requires_grad and term.has_hooks:
            result.register_hook(lambda gradient: gradient / 2)
        return result

    def loss(self, term, leaves, target):
        """Afterwards it changes whatever PyTorch lets it change."""
        inputs, options = [self.activation(leaf, term, i) for i, leaf in enumerate(leaves)], {}
        if term.has_options and term.name != "gaussian_nll_loss":
            class_weight = (torch.arange(term.classes) % 3 + 1).to(self.dtype)
            options = {"weight": class_weight, "label_smoothing": 0.25}
        if term.name == "cross_entropy":
            arguments, editable = (inputs[0], target), inputs
        elif term.name == "gaussian_nll_loss":
            with torch.inference_mode() if term.infers else nullcontext():
                target = target.clone()
                var = inputs[1].clone() if term.frozen == 1 else inputs[1]
            arguments, options = (inputs[0], target, var), {"full": term.has_options}
            editable = [each for each in arguments if not each.is_inference()]
        else:
            arguments = (*inputs[:2], target)
            options["linear_bias"] = inputs[2] if term.varies else None
            editable = inputs[2:] + inputs[:1] * (term.frozen == 1)
        loss = getattr(self.module, term.name)(*arguments, reduction=term.reduction, **options)
        for tensor in editable if term.edit else ():
            if term.edit == "numpy":
                readable = torch.int16 if tensor.itemsize == 2 else tensor.dtype
                tensor.detach().view(readable).numpy().fill(1)
            else:
                tensor.add_(torch.arange(tensor.shape[-1]))
        if term.has_hooks and loss.requires_grad:
            loss.register_hook(lambda gradient: gradient * 2)
        if term.reduction == "none":
            weights = (torch.arange(loss.numel()) % 3).to(loss.dtype)
            loss = (loss * weights.view(loss.shape)).sum()
        return loss

    def term_loss(self, term, leaves):
        if term.name == "gaussian_nll_loss":
            target = self.numbers(term.rows, term.classes)
        elif term.name == "cross_entropy" and term.varies:
            target = self.numbers(term.rows, term.classes, low=0) / 8
        else:
            target = torch.randint(term.classes, (term.rows,), generator=self.generator)
            target[1] = -100

        def function(*given):
            return self.loss(term, given, target)

        if term.checkpoint is None:
            return function(*leaves)
        return checkpoint(function, *leaves, use_reentrant=term.checkpoint)

    def step(self):
        program = self.program
        self.contributions.clear()
        for leaf in (leaf for leaves in self.leaves for leaf in leaves):
            leaf.grad = None
        for _ in range(program.accumulated):
            with ExitStack() as stack:
                stack.enter_context(torch.autocast("cpu", self.dtype, enabled=self.autocasts))
                stack.enter_context(WATCHERS.get(program.forward_watcher, nullcontext)())
                total = sum(
                    term.weight * self.term_loss(term, leaves)
                    for _ in range(program.looped)
                    for term, leaves in zip(program.terms, self.leaves, strict=True)
                )
            total = total * program.loss_scale / program.accumulated
            with WATCHERS.get(program.backward_watcher, nullcontext)():
                if program.retains:
                    (total / 2).backward(retain_graph=True)
                total.backward()


def bound(program, term, contributions):
    """Rounding each gradient and adding it up in its own type, and computing it in at least 32."""
    own = torch.finfo(program.dtype)
    is_pytorchs = {program.forward_watcher, program.backward_watcher} & {"flops", "functions"}
    computing = own if is_pytorchs or own.bits == 64 else torch.finfo(torch.float32)
    terms = term.rows * term.classes if term.name == "gaussian_nll_loss" else term.rows
    upstream = abs(term.weight) * program.loss_scale * program.looped
    rounding = (2 + len(contributions) / 2) * own.eps * (sum(contributions) + 4 * own.tiny)
    return rounding + 64 * computing.eps * upstream * terms


def check(seed):
    program = draw(seed)
    actual, expected = Run(program, is_ours=True), Run(program, is_ours=False)
    for step in range(program.steps):
        actual.step()
        expected.step()
        for term, *leaves in zip(program.terms, actual.leaves, expected.leaves, strict=True):
            for i, (ours_leaf, leaf) in enumerate(zip(*leaves, strict=True)):
                assert (ours_leaf.grad is None) == (leaf.grad is None), program
                if leaf.grad is None:
                    continue
                error = (ours_leaf.grad - leaf.grad).abs().max().item()
                allowed = bound(program, term, expected.contributions[id(term), i])
                assert error <= allowed, f"step {step}, {term}: {error} > {allowed} in {program}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    for seed in range(given.first_seed, given.first_seed + given.programs):
        check(seed)
    print(f"{given.programs} programs agree")
