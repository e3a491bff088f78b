# cython: language_level=3, boundscheck=False, wraparound=False
"""A Cython extension that calls fastlik from its own parallel loop."""

from cython.parallel cimport prange
from libc.stdint cimport int64_t

from fastlik cimport cython_api as fl


def total_loss(const float[:, ::1] logits, const int64_t[::1] labels, float[:, ::1] gradient):
    cdef Py_ssize_t row, classes = logits.shape[1]
    cdef double loss, total = 0
    if not logits.shape[0] == labels.shape[0] == gradient.shape[0] or gradient.shape[1] != classes:
        raise ValueError("the shapes do not match")
    for row in prange(logits.shape[0], nogil=True):
        loss = 0  # assigning it gives each thread its own
        fl.check(fl.cross_entropy(
            1, classes, &logits[row, 0], 0, 1, &labels[row], 0, &gradient[row, 0], 0, 1, NULL, &loss
        ))
        total += loss
    return total
