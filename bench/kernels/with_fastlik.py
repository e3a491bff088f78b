"""fastlik itself, called as a user would call it."""

import operator

import fastlik as fl
from bench.case import Call
from bench.kernels.inputs import SMOOTHING, Inputs, allocator, column_allocator
from bench.kernels.spec import Spec


def public_call(spec: Spec, inputs: Inputs) -> Call:
    if spec.api == "torch":
        from bench.kernels.with_torch import drop_in

        return drop_in(spec, inputs)

    options = dict(inputs)
    arrays = [options.pop(name) for name in ("x", spec.parameters[0], "target") if name in inputs]
    if spec.axis != -1 or spec.function == "logsumexp":
        options["axis"] = spec.axis
    if spec.reduction != "mean":
        options["reduction"] = spec.reduction
    if spec.smoothing:
        options["label_smoothing"] = SMOOTHING
    # Spelled out and compiled: passing keywords on through a dict takes a fifth of a small call.
    names = {f"array_{i}": array for i, array in enumerate(arrays)}
    arguments = [*names, *(f"{name}={name}" for name in options)]
    if spec.out:
        names["new_out"] = out_maker(spec, inputs)
        arguments.append("out=new_out()")
    call = f"lambda: fl.{spec.function}({', '.join(arguments)})"
    return eval(call, {"fl": fl, **names, **options})


def out_maker(spec: Spec, inputs: Inputs) -> Call:
    """Return a call that makes a value for the `out` argument, laid out as the inputs are."""
    if not spec.elementwise:
        return allocator(spec.shape, spec)
    if spec.layout == "columns":
        return column_allocator(spec)
    allocators = [allocator(inputs[name].shape, spec) for name in spec.parameters]
    return lambda: tuple(map(operator.call, allocators))
