# What a shape and strides in bytes say about an array's memory. Needs neither NumPy nor the GIL.

from libc.stdint cimport int64_t, intptr_t
from libc.stdlib cimport llabs


cdef struct Bounds:
    intptr_t low, high  # the first byte, and one past the last; both 0 if there is none


cdef inline Bounds bounds_of(
    const void *data, int rank, const int64_t *shape, const int64_t *strides, int64_t itemsize
) noexcept nogil:
    cdef Bounds bounds
    cdef int i
    bounds.low, bounds.high = <intptr_t>data, <intptr_t>data + itemsize
    for i in range(rank):
        if shape[i] == 0:
            bounds.low = bounds.high = 0
            break
        bounds.low += min(strides[i] * (shape[i] - 1), 0)
        bounds.high += max(strides[i] * (shape[i] - 1), 0)
    return bounds


cdef inline bint bounds_meet(Bounds a, Bounds b) noexcept nogil:
    return a.low < b.high and b.low < a.high


cdef inline bint axes_collide(
    int rank, const int64_t *shape, const int64_t *strides, int64_t itemsize
) noexcept nogil:
    """For an array with elements: whether some axis fails to clear all that the closer ones span.

    If not, no two elements share memory.
    """
    cdef int i, j
    cdef int64_t span
    for i in range(rank):
        if shape[i] == 1:
            continue
        span = itemsize
        for j in range(rank):
            if j != i and llabs(strides[j]) <= llabs(strides[i]):
                span += llabs(strides[j]) * (shape[j] - 1)
        if llabs(strides[i]) < span:
            return True
    return False


cdef inline bint step_alike(
    int rank, const int64_t *shape, const int64_t *strides, const int64_t *other_strides
) noexcept nogil:
    cdef int i
    for i in range(rank):
        if shape[i] != 1 and strides[i] != other_strides[i]:
            return False
    return True
