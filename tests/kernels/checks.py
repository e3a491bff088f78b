"""Call a kernel and hold it to the oracle."""

import numpy as np
import pytest

import fastlik as fl

from . import oracle


def as_tuple(results):
    return results if type(results) is tuple else (results,)


def assert_within(actual, expected, what="result"):
    """`actual` has the type and shape of an `oracle.Expected`, and is within its slack."""
    value, slack, dtype, unspecified = expected
    if dtype is float:
        assert type(actual) is float, f"{what} is a {type(actual)}"
        dtype = oracle.F64
    else:
        assert actual.dtype == dtype, f"{what} is {actual.dtype}, not {dtype}"
        assert actual.shape == value.shape, f"{what} has shape {actual.shape}, not {value.shape}"
    with np.errstate(all="ignore"):
        actual = np.asarray(actual).astype(np.float64)
        error = abs(actual - value)
        good = (error <= slack) & np.isfinite(error)
        if good.all():
            return
        good |= (actual == value) | (np.isnan(actual) & np.isnan(value)) | unspecified
        reach = np.sign(actual) * value + slack
        good |= np.isinf(actual) & np.isfinite(slack) & (reach > float(oracle.FINFO[dtype].max))
    if not good.all():
        at = tuple(np.argwhere(~good)[0].tolist())
        raise AssertionError(
            f"{what}{list(at)} is {actual[at]}, not {value[at]} +- {slack[at]} "
            f"({np.count_nonzero(~good)} of {good.size} are wrong)"
        )


def _memory(arrays):
    """The bytes behind each array, the gaps between its elements included."""
    return [(a.base if isinstance(a.base, np.ndarray) else a).tobytes() for a in arrays]


def check(name, *args, out=None, **options):
    """`fl.<name>` agrees with the oracle and writes only to `out`. Returns the results.

    `out` is put back as it was. Where the oracle rejects a value, the kernel must do so too.
    """
    outs = () if out is None else as_tuple(out)
    arrays = [a for a in (*args, *options.values(), *outs) if isinstance(a, np.ndarray)]
    before, saved = _memory(arrays), [a.copy() for a in outs]
    given = options if out is None else {**options, "out": out}
    try:
        with np.errstate(all="ignore"):
            expected = as_tuple(getattr(oracle, name)(*args, **options))
    except oracle.RejectedError as rejected:
        with pytest.raises(ValueError, match=str(rejected)):
            getattr(fl, name)(*args, **given)
        inputs = len(arrays) - len(outs)
        assert _memory(arrays[:inputs]) == before[:inputs], "a failed call changed an input"
        return None

    results = as_tuple(getattr(fl, name)(*args, **given))
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        assert_within(result, wanted, f"{name} result {number}")
    if outs:
        kept = results[: -len(outs)]
        assert all(a is b for a, b in zip(results[len(kept) :], outs, strict=True))
        results = (*kept, *(a.copy() for a in outs))
        for array, values in zip(outs, saved, strict=True):
            array[...] = values
    unchanged = _memory(arrays) == before
    assert unchanged, f"{name} wrote outside `out`"
    return results if len(results) > 1 else results[0]


def check_loss(name, *args, **options):
    """Check a loss alone and with its gradient, and return the latter's results."""
    check(name, *args, **options)
    return check(f"{name}_and_grad", *args, **options)


def check_softmaxes(x, axis=-1):
    for name in ("softmax", "log_softmax", "logsumexp"):
        check(name, x, axis=axis)


def bits(results):
    return [np.asarray(result).tobytes() for result in as_tuple(results)]
