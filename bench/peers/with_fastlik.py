"""fastlik itself, called as a user would call it."""

from functools import partial

import numpy as np

import fastlik as fl
from bench.cases import Case
from bench.inputs import SMOOTHING, Inputs, differentiated, empty, empty_columns
from bench.timing import Call


def public_call(case: Case, inputs: Inputs) -> Call:
    if case.api == "torch":
        from bench.peers.with_torch import drop_in

        return drop_in(case, inputs)

    options = dict(inputs)
    arrays = [options.pop(name) for name in ("x", "logits", "mean", "target") if name in inputs]
    if case.axis != -1 or case.function == "logsumexp":
        options["axis"] = case.axis
    if case.reduction != "mean":
        options["reduction"] = case.reduction
    if case.smoothing:
        options["label_smoothing"] = SMOOTHING
    call = partial(getattr(fl, case.function), *arrays, **options)
    return (lambda: call(out=new_out(case, inputs))) if case.out else call


def new_out(case: Case, inputs: Inputs) -> np.ndarray | tuple[np.ndarray, ...]:
    """Return a value for the `out` argument, laid out as the inputs are."""
    if case.family != "gaussian_nll":
        return empty(case.shape, case)
    if case.layout == "columns":
        return empty_columns(case)
    return tuple(empty(inputs[name].shape, case) for name in differentiated(case))
