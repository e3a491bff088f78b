"""fastlik itself, called as a user would call it."""

from functools import partial

import fastlik as fl
from bench.cases import Case
from bench.inputs import SMOOTHING, Inputs, allocator, differentiated, empty_columns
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
    # Spelled out and compiled: passing keywords on through a dict takes a fifth of a small call.
    names = {f"array_{i}": array for i, array in enumerate(arrays)}
    arguments = [*names, *(f"{name}={name}" for name in options)]
    if case.out:
        names["new_out"] = out_maker(case, inputs)
        arguments.append("out=new_out()")
    call = f"lambda: fl.{case.function}({', '.join(arguments)})"
    return eval(call, {"fl": fl, **names, **options})


def out_maker(case: Case, inputs: Inputs) -> Call:
    """Return a call that makes a value for the `out` argument, laid out as the inputs are."""
    if case.family != "gaussian_nll":
        return allocator(case.shape, case)
    if case.layout == "columns":
        return partial(empty_columns, case)
    new_mean, new_scale = (allocator(inputs[name].shape, case) for name in differentiated(case))
    return lambda: (new_mean(), new_scale())
