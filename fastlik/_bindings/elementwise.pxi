# The arguments of a likelihood with one loss per element: a target, and parameters that broadcast
# to it.

from cpython.float cimport PyFloat_CheckExact
from cpython.long cimport PyLong_CheckExact

ctypedef fl_status (*elementwise_kernel)(
    const fl_elementwise_problem *problem, const void *options, double *loss
) noexcept nogil


cdef inline bint is_python_number(value) noexcept:
    return PyFloat_CheckExact(value) or PyLong_CheckExact(value)


cdef inline ndarray operand(value, str name, int *widest):
    """As `numeric`. `widest` follows the widest float type; Python numbers do not count."""
    cdef ndarray array
    if is_python_number(value):
        array = empty(0, NULL, FL_FLOAT64)
        try:
            (<double *>array.data)[0] = value
        except OverflowError:
            raise ValueError(f"{name} is an integer too large for float64: rescale it") from None
        return array
    array = numeric(value, name)
    if is_float(array):
        widest[0] = max(widest[0], dtype_of(array))
    return array


cdef tuple checked_outs(
    out, tuple names, tuple given, list parameters, fl_dtype computing_type,
    ndarray target, ndarray sample_weight,
):
    if not isinstance(out, (tuple, list)):
        raise TypeError(f"out is a {type(out).__name__}: pass a pair of arrays, for {names}")
    if len(out) != len(names):
        raise ValueError(f"out has length {len(out)}: pass a pair of arrays, for {names}")
    cdef tuple outs = tuple(out), out_names = ("out[0]", "out[1]")
    cdef Py_ssize_t p, other
    for p in range(len(outs)):
        array, name = outs[p], out_names[p]
        if array is None:
            continue
        argument = parameters[p]
        if is_python_number(given[p]) and not (
            cnp.PyArray_Check(array) and dtype_of(array) == FL_FLOAT64
        ):
            argument = empty(0, NULL, computing_type)
        check_out(array, name, argument, computing_type)
        check_apart(array, name, target, "target")
        check_apart(array, name, sample_weight, "sample_weight")
        for other in range(len(outs)):
            check_apart(array, name, parameters[other], names[other])
            if other < p:
                check_apart(array, name, outs[other], out_names[other])
    return outs


cdef object run_elementwise(
    elementwise_kernel kernel, const void *options, explain, tuple names, tuple given, target_given,
    reduction, sample_weight_given, bint with_gradient, out,
):
    """The loss, or the loss and a gradient for each of the parameters `given`.

    `explain(last name, last parameter, shape, sample weight, dtype)` makes the error for a value
    outside the likelihood's domain.
    """
    cdef int widest = NOT_NUMERIC
    cdef Py_ssize_t p, count = len(given)
    cdef list parameters = [operand(given[p], names[p], &widest) for p in range(count)]
    cdef ndarray target = operand(target_given, "target", &widest)
    cdef ndarray sample_weight = None, losses = None, parameter, gradient
    if sample_weight_given is not None:
        sample_weight = numeric(sample_weight_given, "sample_weight")
    cdef bint is_double = widest == NOT_NUMERIC or widest == FL_FLOAT64
    cdef fl_dtype computing_type = FL_FLOAT64 if is_double else FL_FLOAT32
    cdef tuple outs = None
    if out is not None:
        outs = checked_outs(out, names, given, parameters, computing_type, target, sample_weight)
    target, sample_weight = native(target), native(sample_weight)

    cdef fl_elementwise_problem problem
    cdef batch_strides strides
    cdef int64_t parameter_strides[FL_MAX_PARAMETERS][FL_MAX_RANK]
    cdef int64_t gradient_strides[FL_MAX_PARAMETERS][FL_MAX_RANK]
    cdef int kind = reduction_kind_of(reduction), first_axis
    start_batch(&problem.batch, target, computing_type, kind)
    problem.target = c_array(target)
    cdef Py_ssize_t unused = FL_MAX_PARAMETERS - count
    for p in range(FL_MAX_PARAMETERS):
        problem.parameter[p] = problem.target
        problem.gradient[p].data = NULL
    if sample_weight is not None:
        set_sample_weight(&problem.batch, sample_weight, 0, &strides)
    if kind == NONE:
        losses = empty_like(target, numpy_dtype(computing_type))
        set_losses(&problem.batch, losses, 0, &strides)

    cdef list results = [losses] * (1 + count)
    for p in range(count):
        parameter = native(<ndarray>parameters[p])
        parameters[p] = parameter
        first_axis = target.ndim - parameter.ndim
        if not broadcast(parameter, first_axis, target.ndim, target.shape, parameter_strides[p]):
            raise ValueError(
                f"{names[p]} has shape {shape_of(parameter)}, which does not broadcast to "
                f"target's shape {shape_of(target)}: reshape one of them"
            )
        problem.parameter[unused + p] = c_array(parameter, parameter_strides[p])
        if not with_gradient:
            continue
        if is_python_number(given[p]) and (outs is None or outs[p] is None):
            gradient = empty(0, NULL, computing_type)
        else:
            gradient = result_for(parameter, computing_type, None if outs is None else outs[p])
        if cnp.PyArray_SIZE(target) == 0:
            gradient.fill(0)
        broadcast(gradient, first_axis, target.ndim, target.shape, gradient_strides[p])
        problem.gradient[unused + p] = c_array(gradient, gradient_strides[p])
        results[1 + p] = gradient

    cdef double total = 0
    cdef PyThreadState *state = release_gil_unless_tiny(cnp.PyArray_SIZE(target))
    cdef fl_status status = kernel(&problem, options, NULL if kind == NONE else &total)
    retake_gil(state)
    if status != FL_OK:
        check_batch_status(status, sample_weight, &problem.batch)
        raise explain(
            names[count - 1], parameters[count - 1], shape_of(target), sample_weight,
            numpy_dtype(computing_type),
        )
    if kind != NONE:
        results[0] = total
    if not with_gradient:
        return results[0]
    if outs is not None:
        for p in range(count):
            results[1 + p] = deliver(results[1 + p], outs[p])
    return tuple(results)
