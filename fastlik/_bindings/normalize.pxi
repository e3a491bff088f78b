# softmax, log_softmax and logsumexp.
# Uses: declarations, arrays, results, out, batch


cdef uint64_t axes_of(axis, int rank) except? 0:
    """An int, a tuple or None, as a bit set."""
    cdef uint64_t axes = 0, bit
    if axis is None:
        return (~axes) >> (64 - rank) if rank else 0
    if not isinstance(axis, (tuple, list)):
        return <uint64_t>1 << axis_index(axis, rank, "x")
    for item in axis:
        bit = <uint64_t>1 << axis_index(item, rank, "x")
        if axes & bit:
            raise ValueError(f"axis is {axis!r}, which repeats an axis: name each once")
        axes |= bit
    return axes


cdef int run_normalize(fl_normalizer function, ndarray x, uint64_t axes, fl_array out) except -1:
    cdef fl_normalize_problem problem
    problem.function = function
    problem.rank = x.ndim
    problem.shape = <const int64_t *>x.shape
    problem.class_axes = axes
    problem.computing_type = computing_type_of(x)
    problem.x = c_array(x)
    problem.out = out
    cdef PyThreadState *state = release_gil_unless_tiny(cnp.PyArray_SIZE(x))
    cdef fl_status status = fl_normalize(&problem)
    retake_gil(state)
    return check_batch_status(status, None)


cdef object run_softmax(fl_normalizer function, x_given, axis, out):
    cdef ndarray x = numeric(x_given, "x")
    cdef uint64_t axes = axes_of(axis, x.ndim)
    if out is not None:
        check_out_or_in_place(out, x, "x")
    x = native(x)
    cdef ndarray result = result_for(x, computing_type_of(x), out)
    if cnp.PyArray_SIZE(x):
        run_normalize(function, x, axes, c_array(result))
    return deliver(result, out)


def softmax(x, axis=-1, *, out=None):
    """`exp(x)`, scaled to sum to 1 over `axis`: an int, a tuple, or None for all.

    The result has the float type of `x`. `out` receives it, and may be `x` itself.
    """
    return run_softmax(FL_SOFTMAX, x, axis, out)


def log_softmax(x, axis=-1, *, out=None):
    """`x - logsumexp(x)` over `axis`: an int, a tuple, or None for all.

    The result has the float type of `x`. `out` receives it, and may be `x` itself.
    """
    return run_softmax(FL_LOG_SOFTMAX, x, axis, out)


def logsumexp(x, axis=None, *, keepdims=False):
    """`log(sum(exp(x)))` over `axis`: an int, a tuple, or None for all."""
    cdef ndarray values = native(numeric(x, "x"))
    cdef uint64_t axes = axes_of(axis, values.ndim), dropped = 0 if keepdims else axes
    cdef cnp.npy_intp shape[FL_MAX_RANK]
    cdef int64_t strides[FL_MAX_RANK]
    cdef int i, rank = 0
    for i in range(values.ndim):
        if not dropped >> i & 1:
            shape[rank] = 1 if axes >> i & 1 else values.shape[i]
            rank += 1
    cdef ndarray result = empty(rank, shape, computing_type_of(values))
    insert_axes(<const int64_t *>result.strides, dropped, values.ndim, strides)
    if cnp.PyArray_SIZE(values):
        run_normalize(FL_LOGSUMEXP, values, axes, c_array(result, strides))
    else:
        result.fill(-np.inf)
    return result if rank else cnp.PyArray_ToScalar(result.data, result)
