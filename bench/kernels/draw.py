"""Kernel calls drawn at random, over every function, type, size, layout and option."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np

import fastlik as fl
from bench.kernels.likelihoods import LIKELIHOODS
from bench.kernels.spec import Dtype, Scale, Spec
from bench.suites import Dice

CLASS_COUNTS = (2, 3, 5, 16, 17, 31, 33, 100, 1_001, 262_144)
CACHE_BYTES = 32e6  # a typical last-level cache
# Best first. The portable fallback is not held to the targets.
_ISAS = [isa for isa in fl.info()["available_isas"] if isa != "generic"] or [None]


def draw_spec(dice: Dice, largest_bytes: float, api: str = "numpy") -> Spec:
    """The number of records is log-uniform, from one upwards."""
    functions = {"cross_entropy_and_grad": 4, "cross_entropy": 2}
    for name in LIKELIHOODS if api == "numpy" else ["gaussian_nll"]:
        functions |= {f"{name}_and_grad": 3, name: 1.5}
    if api == "numpy":
        functions |= {"softmax": 1, "log_softmax": 1, "logsumexp": 1}
    function, dtype = dice.weighted(**functions), dice.choices(get_args(Dtype), (4, 2, 1, 1))[0]
    spec = Spec(function, (), dtype, api=api, threads=1 if dice.chance(0.3) else None)
    draw = _draw_elementwise if spec.elementwise else _draw_categorical
    spec = draw(spec, largest_bytes / np.dtype(dtype).itemsize, dice)
    if spec.elementwise or spec.family == "cross_entropy":
        reduction = dice.weighted(mean=3, sum=1, none=1)
        spec = replace(spec, reduction=reduction, sample_weight=dice.chance(0.25))
    has_out = spec.grad or function.endswith("softmax")
    scalar = "scalar" in (spec.mean_per, spec.scale_per)
    spec = replace(spec, out=dice.chance(0.15) and has_out and not scalar)
    if api == "torch":
        spec = _within_torch_signatures(spec)
    isa = _ISAS[int(dice.random() * len(_ISAS))]
    return replace(spec, isa=None if isa == _ISAS[0] else isa)


def _draw_categorical(spec: Spec, elements: float, dice: Dice) -> Spec:
    classes = dice.choice(CLASS_COUNTS)
    records = dice.log_uniform(elements / classes)
    batch = min(records, 8)
    form = dice.weighted(matrix=6, sequences=1.5, images=1.5, classes_first=0.5)
    side = math.isqrt(records // batch)
    shape, axis = {
        "matrix": ((records, classes), -1),
        "sequences": ((batch, records // batch, classes), -1),
        "images": ((batch, classes, side, side), 1),
        "classes_first": ((classes, records), 0),
    }[form]
    layout = dice.weighted(C=5, F=1.5, sliced=6 if form == "sequences" else 1, stepped=0.5)
    logits = dice.weighted(normal=4, spread=1, masked=1)
    if spec.function == "logsumexp" and dice.chance(0.25):
        axis = None
    spec = replace(spec, shape=shape, axis=axis, layout=layout, logits=logits)
    if spec.family != "cross_entropy":
        return spec
    target = dice.weighted(labels=3, soft=1)
    return replace(
        spec,
        target=target,
        class_weight=dice.chance(0.25),
        smoothing=dice.chance(0.25) and logits != "masked",  # that loss is infinite
        ignored=dice.chance(0.25) and target == "labels",
    )


def _draw_elementwise(spec: Spec, elements: float, dice: Dice) -> Spec:
    outputs = dice.choice((None, None, None, None, 2, 3, 4, 17, 100, 1_001))
    records = dice.log_uniform(elements / 3 / (outputs or 1))  # about three arrays
    lines = 0 if outputs is None else 1
    layout = dice.weighted(C=5, F=2 * lines, sliced=lines, stepped=0.5, columns=2)
    spread = 0 if layout == "columns" else 1
    return replace(
        spec,
        shape=(records,) if outputs is None else (records, outputs),
        layout=layout,
        scale=dice.choice(get_args(Scale)) if spec.family == "gaussian_nll" else spec.scale,
        scale_per=dice.weighted(full=2, scalar=spread, row=spread * lines, column=spread * lines),
        mean_per=dice.weighted(full=8, scalar=spread, row=spread * lines, column=spread * lines),
    )


def _within_torch_signatures(spec: Spec) -> Spec:
    """PyTorch has no sample weights or `out`, and takes a variance per element or per row."""
    spec = replace(spec, sample_weight=False, out=False)
    if spec.dtype == "float16" and spec.reduction == "sum":  # a float16 sum would overflow
        spec = replace(spec, reduction="mean")
    if spec.target == "soft" and spec.logits == "masked":  # PyTorch gives NaN
        spec = replace(spec, logits="normal")
    if spec.family != "gaussian_nll":
        return spec
    scale_per = "row" if spec.scale_per in ("row", "column") else "full"
    return replace(spec, scale="var", scale_per=scale_per, mean_per="full")
