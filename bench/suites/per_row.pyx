# cython: language_level=3, boundscheck=False, wraparound=False
"""One call of cython_api per row."""

from libc.stdint cimport int64_t

from fastlik cimport cython_api as fl


def total_loss(const float[:, ::1] logits, const int64_t[::1] labels, float[:, ::1] gradient):
    cdef double loss, total = 0
    cdef Py_ssize_t row
    for row in range(logits.shape[0]):
        fl.cross_entropy(
            1, logits.shape[1], &logits[row, 0], 0, 1, &labels[row], 0, &gradient[row, 0], 0, 1,
            NULL, &loss,
        )
        total += loss
    return total
