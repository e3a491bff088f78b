"""Finds SciPy's matrix products, and the thread settings of the BLAS libraries that are loaded."""

import ctypes

from scipy.linalg import cython_blas
from threadpoolctl import ThreadpoolController

# threadpoolctl finds the libraries, but its setters do not suit a limit that one thread sets and
# another lifts: in 3.8, OpenBLAS's ignores all threads but the first, and MKL's is per thread.
_GETTERS_AND_SETTERS = [
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
    ("bli_thread_get_num_threads", "bli_thread_set_num_threads"),
    *(
        (f"{prefix}openblas_get_num_threads{suffix}", f"{prefix}openblas_set_num_threads{suffix}")
        for prefix in ("", "scipy_")
        for suffix in ("", "64_", "_64")
    ),
]


def products() -> tuple[object, object]:
    """The capsules of `sgemm` and `dgemm`."""
    exported = vars(cython_blas)["__pyx_capi__"]
    return exported["sgemm"], exported["dgemm"]


def thread_controls() -> list[list[int | None]]:
    """For each library, the addresses of the C functions that get and set its thread count."""
    controls = []
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        # An OpenBLAS built on OpenMP shares our pool, and our count: limiting it would limit us.
        threading_layer = getattr(library, "threading_layer", "")
        if (library.internal_api, threading_layer) == ("openblas", "openmp"):
            continue
        for names in _GETTERS_AND_SETTERS:
            if all(hasattr(library.dynlib, name) for name in names):
                functions = [getattr(library.dynlib, name) for name in names]
                controls.append([ctypes.cast(each, ctypes.c_void_p).value for each in functions])
                break
    return controls
