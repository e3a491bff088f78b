# The `out` argument: checking it, and getting a result into it.
# Uses: declarations, strides, arrays, results


cdef inline ndarray result_for(ndarray argument, fl_dtype computing_type, out):
    """Where C writes a native argument's gradient: `out` if it can, or else a new array."""
    if out is not None and is_native(<ndarray>out):
        return <ndarray>out
    return empty_like(argument, gradient_dtype(argument, computing_type))


cdef inline object deliver(ndarray result, out):
    if out is None or out is result:
        return result
    np.copyto(out, result)
    return out


cdef inline Bounds array_bounds(ndarray array) noexcept:
    return bounds_of(
        array.data, array.ndim, <int64_t *>array.shape, <int64_t *>array.strides,
        cnp.PyArray_ITEMSIZE(array),
    )


cdef int check_out(out, str name, ndarray argument, fl_dtype computing_type) except -1:
    """That `out` can receive the gradient for `argument`."""
    if not cnp.PyArray_Check(out):
        raise TypeError(f"{name} is a {type(out).__name__}: pass a NumPy array")
    cdef ndarray array = numeric(out, name) if is_float(<ndarray>out) else <ndarray>out
    if not has_shape(array, argument.ndim, argument.shape):
        raise ValueError(f"{name} has shape {shape_of(array)}: it must be {shape_of(argument)}")
    if dtype_of(array) != (dtype_of(argument) if is_float(argument) else computing_type):
        wanted = gradient_dtype(argument, computing_type)
        raise ValueError(f"{name} has dtype {array.dtype}: it must be {wanted}")
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError(f"{name} is read-only: pass a writeable array")
    if not cnp.PyArray_ISONESEGMENT(array) and axes_collide(
        array.ndim, <int64_t *>array.shape, <int64_t *>array.strides, cnp.PyArray_ITEMSIZE(array)
    ):
        raise ValueError(f"{name} has elements that share memory: pass an ordinary array or slice")
    return 0


cdef int check_apart(ndarray out, str out_name, ndarray other, str name) except -1:
    if other is None or not bounds_meet(array_bounds(out), array_bounds(other)):
        return 0
    if _inputs.share_elements(out, other):
        raise ValueError(f"{out_name} shares memory with {name}: pass a separate array")
    return 0


cdef int check_out_or_in_place(out, ndarray argument, str name) except -1:
    """As `check_out`; and `out` is either the very same view as `argument`, or apart from it."""
    check_out(out, "out", argument, computing_type_of(argument))
    cdef ndarray array = <ndarray>out
    cdef bint same = array.data == argument.data and dtype_of(array) == dtype_of(argument)
    same = same and step_alike(
        array.ndim, <int64_t *>array.shape, <int64_t *>array.strides, <int64_t *>argument.strides
    )
    return 0 if same else check_apart(array, "out", argument, name)
