"""SciPy's BLAS, loaded on first use and held to one thread while our own threads call it.

The thread limit is process-wide, so overlapping users share one: the first in sets it and the
last out restores it. Independent `threadpool_limits` blocks that overlap would leave it at 1.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from fastlik import _core

_Setter = Callable[[int], object]

# threadpoolctl finds the libraries, but its setters do not suit a limit that one thread sets and
# another lifts: in 3.8, OpenBLAS's ignores all threads but the first, and MKL's is per thread.
_PROCESS_WIDE_SETTERS = [
    "MKL_Set_Num_Threads",
    *(
        f"{prefix}openblas_set_num_threads{suffix}"
        for prefix in ("", "scipy_")
        for suffix in ("", "64_", "_64")
    ),
]

_lock = threading.RLock()  # re-entrant, because a signal handler may fork or call us
_holders: list[int] = []  # a thread's identifier for each open block
_found: list[tuple[_Setter, int]] = []  # the counts to restore


def _setter(library: Any) -> Any:
    names = (name for name in _PROCESS_WIDE_SETTERS if hasattr(library.dynlib, name))
    return getattr(library.dynlib, next(names, "none"), library.set_num_threads)


@cache
def _libraries() -> list[tuple[Callable[[], int], _Setter]]:
    """Install SciPy's products in the extension, and find the BLAS libraries now loaded."""
    from scipy.linalg import cython_blas
    from threadpoolctl import ThreadpoolController

    exported = vars(cython_blas)["__pyx_capi__"]
    _core.install_blas(exported["sgemm"], exported["dgemm"])
    # An OpenBLAS built on OpenMP shares our pool, and our count: limiting it would limit us.
    return [
        (library.get_num_threads, _setter(library))
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if (library.internal_api, getattr(library, "threading_layer", "")) != ("openblas", "openmp")
    ]


def _restore_if_unheld() -> None:
    while _found and not _holders:
        set_threads, count = _found.pop()
        set_threads(count)


class single_threaded:
    """The `with` block within which C code may call `fl_gemm`."""

    def __enter__(self) -> None:
        libraries = _libraries()
        self._thread = threading.get_ident()
        with _lock:
            if not _holders:
                for get_threads, set_threads in libraries:
                    if (count := get_threads()) > 1:
                        _found.append((set_threads, count))
                        set_threads(1)
            _holders.append(self._thread)

    def __exit__(self, *exception: object) -> None:
        with _lock:
            _holders.remove(self._thread)
            _restore_if_unheld()


def _forget_other_threads() -> None:
    """Only the forking thread lives on in a child, so the others' blocks will never close."""
    _holders[:] = [thread for thread in _holders if thread == threading.get_ident()]
    _restore_if_unheld()
    _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
)
