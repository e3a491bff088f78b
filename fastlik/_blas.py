"""SciPy's BLAS, loaded on first use and held to one thread while our own threads call it.

The thread limit is process-wide, so overlapping users share one: the first in sets it and the
last out restores it. Independent `threadpool_limits` blocks that overlap would leave it at 1.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from fastlik import _core

_lock = threading.RLock()  # re-entrant, because a signal handler may fork or call us
_holders: list[int] = []  # a thread's identifier for each open block
_limit = ExitStack()


@cache
def _libraries() -> Any:
    """Install SciPy's products in the extension, and find the BLAS libraries now loaded."""
    from scipy.linalg import cython_blas
    from threadpoolctl import ThreadpoolController

    exported = vars(cython_blas)["__pyx_capi__"]
    _core.install_blas(exported["sgemm"], exported["dgemm"])
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded() -> Iterator[None]:
    """The block within which C code may call `fl_gemm`."""
    libraries = _libraries()
    thread = threading.get_ident()
    with _lock:
        if not _holders:
            _limit.enter_context(libraries.limit(limits=1))
        _holders.append(thread)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(thread)
            if not _holders:
                _limit.close()


def _forget_other_threads() -> None:
    """Only the forking thread lives on in a child, so the others' blocks will never close."""
    _holders[:] = [thread for thread in _holders if thread == threading.get_ident()]
    if not _holders:
        _limit.close()
    _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
)
