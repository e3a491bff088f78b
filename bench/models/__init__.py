"""A call of a model's method as a case: fastlik against the same network in each library."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bench import agreement
from bench.case import FASTLIK, Call, Case, Judge
from bench.models.contestants import Fastlik, Jax, NumPy, PyTorch, ScikitLearn
from bench.models.spec import METHODS_WITH_Y, Spec

KINDS = {
    FASTLIK: Fastlik,
    "NumPy": NumPy,
    "JAX": Jax,
    "PyTorch": PyTorch,
    "scikit-learn": ScikitLearn,
}


def model_case(spec: Spec, **changes: Any) -> Case:
    """Return the case for `spec`, with `changes` to any of its fields.

    Fits from different first weights cannot agree, so a `fit` has no judge unless it is given one.
    """
    kinds = {name: kind for name, kind in KINDS.items() if name == FASTLIK or kind.can_run(spec)}
    contestants = {name: partial(_method, kind) for name, kind in kinds.items()}
    judge = None if spec.method == "fit" else _agrees_with_fastlik
    fields = {"contestants": contestants | {"Products": _bare_products}, "judge": judge}
    return Case(spec, _inputs, **fields | changes)


def _inputs(spec: Spec) -> tuple:
    """Return the data and, unless the method is `fit`, a fitted model and what it was fitted to."""
    if spec.method == "fit":
        return spec.data(spec.records), None, None
    ours, seen = Fastlik(replace(spec, batch_size=64)), spec.data(256)
    ours.fit(*seen)
    return spec.data(spec.records), ours, seen


def _method(kind: type, spec: Spec, inputs: tuple) -> Call:
    (X, y), ours, seen = inputs
    model = ours if ours and kind is Fastlik else kind(spec)
    if spec.method == "fit":
        return lambda: model.fit(X, y) or model
    if model is not ours:
        model.adopt(ours.model, *seen)
    return partial(model.method(spec.method), *((X, y) if spec.method in METHODS_WITH_Y else (X,)))


def _agrees_with_fastlik(spec: Spec, inputs: tuple) -> Judge:
    expected = _method(Fastlik, spec, inputs)()
    if spec.method == "predict" and spec.likelihood == "categorical":
        # A near tie may fall either way.
        return lambda found: None if np.mean(found == expected) > 0.99 else "other labels"
    flat = agreement.sample(np.ravel(expected))
    return lambda found: agreement.disagreement(agreement.sample(np.ravel(found)), flat, spec.dtype)


def _bare_products(spec: Spec, _inputs: tuple) -> Call:
    """The limit: NumPy's matrix products into arrays made beforehand, with nothing between them."""
    is_fit = spec.method == "fit"
    blocks = -(-spec.records // 2048)  # enough rows for BLAS's full speed, and still in cache
    rows, products = spec.records // blocks, []
    for index, (inputs, outputs) in enumerate(pairwise(spec.widths)):
        shapes = (rows, inputs), (inputs, outputs), (rows, outputs)
        x, w, z = (np.full(shape, 0.0, spec.dtype) for shape in shapes)  # `zeros` shares one page
        products += [(x, w, z), (x.T, z, w)] if is_fit else [(x, w, z)]
        if spec.method == "input_gradient" or (is_fit and index > 0):
            products.append((z, w.T, x))
    products *= spec.members * blocks * (spec.epochs if is_fit else 1)

    def call() -> None:
        for a, b, out in products:
            np.dot(a, b, out)

    return call
