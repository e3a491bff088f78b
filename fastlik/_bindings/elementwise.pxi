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
    out, tuple names, tuple given, tuple parameters, fl_dtype computing_type,
    ndarray target, ndarray sample_weight,
):
    if not isinstance(out, (tuple, list)):
        raise TypeError(f"out is a {type(out).__name__}: pass an array for each of {names}")
    if len(out) != len(names):
        raise ValueError(f"out has length {len(out)}: pass an array for each of {names}")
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


cdef struct parameter_strides:
    int64_t values[FL_MAX_RANK]
    int64_t gradient[FL_MAX_RANK]


cdef inline ndarray set_parameter(
    fl_elementwise_problem *problem, int p, parameter_strides *strides, ndarray parameter,
    str name, ndarray target, bint is_number, bint with_gradient, out,
):
    """Returns the array for its gradient, if that is wanted. `parameter` is native."""
    cdef int first_axis = target.ndim - parameter.ndim
    if not broadcast(parameter, first_axis, target.ndim, target.shape, strides.values):
        raise ValueError(
            f"{name} has shape {shape_of(parameter)}, which does not broadcast to "
            f"target's shape {shape_of(target)}: reshape one of them"
        )
    problem.parameter[p] = c_array(parameter, strides.values)
    if not with_gradient:
        return None
    cdef ndarray gradient
    if is_number and out is None:
        gradient = empty(0, NULL, problem.batch.computing_type)
    else:
        gradient = result_for(parameter, problem.batch.computing_type, out)
    if cnp.PyArray_SIZE(target) == 0:
        gradient.fill(0)
    broadcast(gradient, first_axis, target.ndim, target.shape, strides.gradient)
    problem.gradient[p] = c_array(gradient, strides.gradient)
    return gradient


cdef object run_elementwise(
    elementwise_kernel kernel, const void *options, explain, tuple names, first_given, last_given,
    target_given, reduction, sample_weight_given, bint with_gradient, out,
):
    """The loss, or the loss and a gradient for each parameter.

    With one name, the only parameter is `last_given`. `explain(last name, last parameter, shape,
    sample weight, dtype)` makes the error for a value outside the likelihood's domain.
    """
    cdef int widest = NOT_NUMERIC
    cdef Py_ssize_t count = len(names), skipped = FL_MAX_PARAMETERS - count
    cdef str last_name = names[count - 1]
    cdef ndarray first = None if skipped else operand(first_given, names[0], &widest)
    cdef ndarray last = operand(last_given, last_name, &widest)
    cdef ndarray target = operand(target_given, "target", &widest)
    cdef ndarray sample_weight = None, losses = None, d_first = None, d_last
    if sample_weight_given is not None:
        sample_weight = numeric(sample_weight_given, "sample_weight")
    cdef fl_dtype computing_type = (
        FL_FLOAT64 if widest == NOT_NUMERIC else computing_type_for(<fl_dtype>widest)
    )
    first_out = last_out = None
    if out is not None:
        first_out, last_out = (None,) * skipped + checked_outs(
            out, names, (first_given, last_given)[skipped:], (first, last)[skipped:],
            computing_type, target, sample_weight,
        )
    first, last = native(first), native(last)
    target, sample_weight = native(target), native(sample_weight)

    cdef fl_elementwise_problem problem
    cdef batch_strides strides
    cdef parameter_strides first_strides, last_strides
    cdef int kind = reduction_kind_of(reduction)
    start_batch(&problem.batch, target, computing_type, kind)
    problem.target = problem.parameter[0] = c_array(target)
    problem.gradient[0].data = problem.gradient[1].data = NULL
    if sample_weight is not None:
        set_sample_weight(&problem.batch, sample_weight, 0, &strides)
    if kind == NONE:
        losses = empty_like(target, numpy_dtype(computing_type))
        set_losses(&problem.batch, losses, 0, &strides)
    if not skipped:
        d_first = set_parameter(
            &problem, 0, &first_strides, first, names[0], target, is_python_number(first_given),
            with_gradient, first_out,
        )
    d_last = set_parameter(
        &problem, 1, &last_strides, last, last_name, target, is_python_number(last_given),
        with_gradient, last_out,
    )

    cdef double total = 0
    cdef PyThreadState *state = release_gil_unless_tiny(cnp.PyArray_SIZE(target))
    cdef fl_status status = kernel(&problem, options, NULL if kind == NONE else &total)
    retake_gil(state)
    if status != FL_OK:
        check_batch_status(status, sample_weight, &problem.batch)
        raise explain(last_name, last, shape_of(target), sample_weight, numpy_dtype(computing_type))
    loss = <object>losses if kind == NONE else <object>total
    if not with_gradient:
        return loss
    if skipped:
        return loss, deliver(d_last, last_out)
    return loss, deliver(d_first, first_out), deliver(d_last, last_out)
