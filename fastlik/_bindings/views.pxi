# The one description of an array that the bindings own: a tensor, a compiled caller's pointer, or a
# NumPy array that is broadcast. An `fl_array` only points to its strides, and this holds them.
# Uses: declarations, strides


cdef struct View:
    fl_array array
    int rank
    int64_t elements
    int64_t shape[FL_MAX_RANK]
    int64_t strides[FL_MAX_RANK]  # in bytes, and 0 along an axis of length 1
    Bounds bounds  # only where outputs are checked for overlap


cdef inline void start_view(View *view, const void *data, fl_dtype dtype, int rank) noexcept nogil:
    """The caller then fills in the shape and the strides."""
    view.array.data = <void *>data
    view.array.strides = view.strides
    view.array.dtype = dtype
    view.rank = rank
