"""Checks of the options that callers pass. Each gives the value back as a plain Python one."""

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray


def check_count(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    try:
        count = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        count = None
    if count is None:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    if count > most:
        raise ValueError(f"{name} must be at most {most:,}")
    return count


def check_real(value: Any, name: str) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, bool | str | bytes | complex) and getattr(value, "ndim", 0) == 0:
        try:
            return float(value)
        except OverflowError:
            raise ValueError(f"{name} is too large for float64") from None
        except TypeError:
            pass
    raise TypeError(f"{name} must be a real number, not {value!r}")


def check_number(value: Any, name: str, *, may_be_zero: bool) -> float:
    number = check_real(value, name)
    if not 0 <= number < math.inf or (number == 0 and not may_be_zero):
        wanted = "finite and not negative" if may_be_zero else "finite and above 0"
        raise ValueError(f"{name} must be {wanted}, not {value}")
    return number


def check_choice(value: Any, name: str, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return choices[choices.index(value)]


def check_flag(value: Any, name: str) -> bool:
    """The string "False" would be true."""
    if getattr(value, "ndim", 0) != 0 or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_weights(weight: NDArray[Any], records: int, name: str) -> NDArray[np.float64]:
    """A copy of the weights for a mean over records: finite, not negative, and not all 0."""
    if weight.shape != (records,):
        raise ValueError(f"{name} must have shape ({records},), not {weight.shape}")
    checked = weight.astype(np.float64)
    if (bad := ~((checked >= 0) & (checked < np.inf))).any():
        first = np.argmax(bad)
        raise ValueError(
            f"{name}[{first}] is {checked[first]}, but must be finite and not negative"
        )
    if not checked.any():
        raise ValueError(f"{name} is zero for every record, which leaves none to use")
    return checked
