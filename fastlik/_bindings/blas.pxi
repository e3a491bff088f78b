# SciPy's BLAS, loaded on first use and held to one thread while our own threads call it.
#
# The limit is process-wide, so overlapping users share one: the first in sets it and the last out
# restores it. Setting and restoring run no Python code, so they cannot be interrupted by Ctrl-C or
# by another thread.

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from cpython.pythread cimport PyThread_get_thread_ident

import os


cdef extern from "runtime/blas.h":
    void fl_blas_install(void *sgemm, void *dgemm)

ctypedef int (*thread_getter)() noexcept
ctypedef void (*thread_setter)(int64_t count) noexcept  # an int, but for BLIS

cdef list blas_controls = None  # the addresses of each library's getter and setter
cdef list blas_holders = []  # a thread's identifier for each hold
cdef list blas_counts_found = []  # setters' addresses, and the counts to give back to them


cdef int load_blas() except -1:
    global blas_controls
    from fastlik import _blas
    sgemm, dgemm = _blas.products()
    fl_blas_install(
        PyCapsule_GetPointer(sgemm, PyCapsule_GetName(sgemm)),
        PyCapsule_GetPointer(dgemm, PyCapsule_GetName(dgemm)),
    )
    blas_controls = _blas.thread_controls()
    return 0


cdef bint hold_blas_if(bint is_needed) except -1:
    """Makes `fl_gemm` ready until `release_blas` is given the result."""
    if not is_needed:
        return False
    if blas_controls is None:
        load_blas()
    cdef size_t getter, setter
    blas_holders.append(PyThread_get_thread_ident())
    if len(blas_holders) == 1:
        for getter, setter in blas_controls:
            count = (<thread_getter>getter)()
            if count > 1:
                blas_counts_found.append((setter, count))
                (<thread_setter>setter)(1)
    return True


cdef int restore_blas_if_unheld() except -1:
    cdef size_t setter
    while blas_counts_found and not blas_holders:
        setter, count = blas_counts_found.pop()
        (<thread_setter>setter)(count)
    return 0


cdef int release_blas(bint is_held) except -1:
    if is_held:
        blas_holders.remove(PyThread_get_thread_ident())
    return restore_blas_if_unheld()


def with_serial_blas(function, *arguments):
    """`function(*arguments)`, with every BLAS held to one thread meanwhile."""
    hold_blas_if(True)
    try:
        return function(*arguments)
    finally:
        release_blas(True)


def forget_other_threads_holds():
    """Only the forking thread lives on in a child, so the others will never release theirs."""
    blas_holders[:] = [each for each in blas_holders if each == PyThread_get_thread_ident()]
    restore_blas_if_unheld()


os.register_at_fork(after_in_child=forget_other_threads_holds)
