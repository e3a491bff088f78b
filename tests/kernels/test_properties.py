"""Drawn calls: any shape, layout, type and option agrees with the oracle."""

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from .cases import FAMILIES
from .checks import check
from .fuzz import disagreements


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=100)
@given(random=st.randoms(use_true_random=False))
def test_any_call_agrees_with_the_oracle(isa, family, random):
    call = family(random)
    note(call)
    check(call.name, *call.args, **call.options)


def test_a_short_fuzz_finds_nothing():
    found = list(disagreements(seed=0, numbers=range(6000)))
    assert not found, "\n".join([f"{len(found)} disagreements", *found[:20]])
