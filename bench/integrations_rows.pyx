# cython: language_level=3, boundscheck=False, wraparound=False
"""One call per row: through cython_api, and straight to the kernel with its problem prepared."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.string cimport memset

from fastlik cimport cython_api as fl

from fastlik._core import entry_points

include "fastlik/_bindings/declarations.pxi"

ctypedef fl_status (*kernel_type)(const fl_cross_entropy_problem *, double *) noexcept nogil


def through_the_api(const float[:, ::1] logits, const int64_t[::1] labels, float[:, ::1] gradient):
    cdef double loss, total = 0
    cdef Py_ssize_t row
    for row in range(logits.shape[0]):
        fl.cross_entropy(
            1, logits.shape[1], &logits[row, 0], 0, 1, &labels[row], 0, &gradient[row, 0], 0, 1,
            NULL, &loss,
        )
        total += loss
    return total


def kernel_alone(float[:, ::1] logits, int64_t[::1] labels, float[:, ::1] gradient):
    cdef kernel_type kernel = <kernel_type>PyCapsule_GetPointer(
        entry_points["fl_cross_entropy"], NULL
    )
    cdef int64_t[1] shape = [logits.shape[1]], strides = [sizeof(float)]
    cdef fl_cross_entropy_problem problem
    memset(&problem, 0, sizeof(problem))
    problem.batch.rank = 1
    problem.batch.shape = shape
    problem.batch.mean = True
    problem.batch.gradient_scale = 1
    problem.batch.computing_type = problem.logits.dtype = problem.gradient.dtype = FL_FLOAT32
    problem.target.dtype = FL_INT64
    problem.logits.strides = problem.gradient.strides = problem.target.strides = &strides[0]
    cdef double loss, total = 0
    cdef Py_ssize_t row
    for row in range(logits.shape[0]):
        problem.logits.data = &logits[row, 0]
        problem.target.data = &labels[row]
        problem.gradient.data = &gradient[row, 0]
        kernel(&problem, &loss)
        total += loss
    return total
