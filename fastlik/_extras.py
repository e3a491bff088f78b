"""Importing optional libraries."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of fastlik's extras installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this part of fastlik needs {module}: install the extra fastlik[{extra}]",
            name=error.name,
        ) from error
