# Hands SciPy's matrix products to the C side. A `cimport` would load SciPy along with fastlik.

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer


cdef extern from "runtime/blas.h":
    void fl_blas_install(void *sgemm, void *dgemm)


def install_blas(sgemm, dgemm):
    """Take the two `gemm` capsules of `scipy.linalg.cython_blas.__pyx_capi__`."""
    fl_blas_install(
        PyCapsule_GetPointer(sgemm, PyCapsule_GetName(sgemm)),
        PyCapsule_GetPointer(dgemm, PyCapsule_GetName(dgemm)),
    )


cdef object single_threaded = None


cdef object hold_blas_if(bint is_needed):
    """Makes `fl_gemm` ready until `release_blas` is given the result."""
    global single_threaded
    if not is_needed:
        return None
    if single_threaded is None:
        from fastlik._blas import single_threaded
    guard = single_threaded()
    guard.__enter__()
    return guard


cdef inline release_blas(guard):
    if guard is not None:
        guard.__exit__()
