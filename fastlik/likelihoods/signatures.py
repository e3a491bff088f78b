"""The names, signatures and docstrings of the functions that are made for each likelihood."""

from collections.abc import Sequence
from inspect import Parameter, Signature

from fastlik._core import Description

DOCSTRING = """The negative log likelihood of `target` under {summary}.

Parameters
----------
{parameters} : array_like
    Each broadcasts to `target`.{choice}
target : array_like
    Each element is {domain}, and has its own loss.
reduction : "mean", "sum" or "none"
    The mean is over elements, and divides by the total weight.
sample_weight : array_like, optional
    Lines up with the leading axes of `target`. An element of weight 0 is skipped.

Returns
-------
The loss, or for "none" each element's weighted loss
"""

GRADIENT_DOCSTRING = """`(loss, {gradients})`: `{name}_nll` and its gradients, in one pass.

Each gradient is for the argument as it was given, and has that argument's shape and float type.
Under "none" it is the gradient of the losses' sum. `out` has an array, or None, to receive each.
"""


def _names(forms: Sequence[Description]) -> tuple[list[str], list[str]]:
    """The parameters that every form has, and those of which exactly one must be given."""
    shared = [name for name in forms[0].parameters if all(name in f.parameters for f in forms)]
    return shared, [name for form in forms for name in form.parameters if name not in shared]


def signature(forms: Sequence[Description], with_gradient: bool) -> Signature:
    (first, *others), choices = _names(forms)
    defaults = {**dict.fromkeys(others, Parameter.empty), **dict.fromkeys(choices)}
    defaults |= {"reduction": "mean", "sample_weight": None}
    if with_gradient:
        defaults["out"] = None
    return Signature(
        [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in (first, "target")]
        + [Parameter(name, Parameter.KEYWORD_ONLY, default=each) for name, each in defaults.items()]
    )


def docstring(name: str, summary: str, forms: Sequence[Description], with_gradient: bool) -> str:
    shared, choices = _names(forms)
    if with_gradient:
        gradients = [f"d_{each}" for each in shared] + ["d_scale"] * bool(choices)
        return GRADIENT_DOCSTRING.format(name=name, gradients=", ".join(gradients))
    return DOCSTRING.format(
        summary=summary,
        parameters=", ".join(shared + choices),
        choice=f" Give exactly one of {', '.join(choices)}." if choices else "",
        domain=forms[0].target_domain.words,
    )
