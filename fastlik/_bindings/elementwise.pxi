# The arguments of a likelihood with one loss per element: a target, and parameters that broadcast
# to it.
# Uses: declarations, views, arrays, results, operands, out, batch, likelihoods

from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM


cdef tuple checked_outs(
    out, tuple names, PyObject **given, tuple parameters, fl_dtype computing_type,
    ndarray target, ndarray sample_weight,
):
    if len(names) == 1 and cnp.PyArray_Check(out):
        out = (out,)
    if not isinstance(out, (tuple, list)):
        raise TypeError(f"out is a {type(out).__name__}: pass an array for each of {names}")
    if len(out) != len(names):
        raise ValueError(f"out has length {len(out)}: pass an array for each of {names}")
    cdef tuple outs = tuple(out), out_names = ("out[0]", "out[1]", "out[2]")
    cdef Py_ssize_t p, other
    for p in range(len(outs)):
        array, name = outs[p], out_names[p]
        if array is None:
            continue
        argument = parameters[p]
        if is_python_number(<object>given[p]) and not (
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


cdef inline void put(tuple new, Py_ssize_t index, item) noexcept:
    """Fills in a tuple from `PyTuple_New`. Lists would take a tenth of a small call's time."""
    Py_INCREF(item)
    PyTuple_SET_ITEM(new, index, item)


cdef inline bint view_broadcast(View *view, ndarray array, ndarray target) noexcept:
    """Returns whether the native `array` broadcasts to `target`."""
    start_view(view, array.data, <fl_dtype>dtype_of(array), target.ndim)
    return broadcast(array, target.ndim - array.ndim, target.ndim, target.shape, view.strides)


cdef inline ndarray new_gradient(ndarray parameter, bint is_number, fl_dtype computing_type, out):
    if is_number and out is None:
        return empty(0, NULL, computing_type)
    return result_for(parameter, computing_type, out)


cdef int raise_elementwise_error(
    fl_status status, const fl_batch *batch, Description likelihood, ndarray last_parameter,
    ndarray target, ndarray sample_weight,
) except -1:
    check_batch_status(status, sample_weight, batch)
    culprit = "target", target, likelihood.target_domain
    if status == FL_BAD_PARAMETER:  # only the last can have a domain
        last = len(likelihood.parameters) - 1
        culprit = likelihood.parameters[last], last_parameter, likelihood.parameter_domains[last]
    dtype = numpy_dtype(batch.computing_type)
    raise _errors.outside_domain(*culprit, shape_of(target), sample_weight, dtype)


cdef object run_elementwise(
    Description likelihood, PyObject **given, target_given, reduction, sample_weight_given,
    bint with_gradient, out,
):
    """The loss, or the loss and a gradient for each of the `given` parameters."""
    cdef tuple names = likelihood.parameters, outs = None
    cdef int widest = NOT_NUMERIC
    cdef Py_ssize_t p, count = len(names)
    cdef tuple parameters = PyTuple_New(count), results = None, copies = ()
    for p in range(count):
        put(parameters, p, operand(<object>given[p], <str>PyTuple_GET_ITEM(names, p), &widest))
    cdef ndarray target = operand(target_given, "target", &widest)
    cdef ndarray sample_weight = None, losses = None, parameter = None, gradient
    if sample_weight_given is not None:
        sample_weight = numeric(sample_weight_given, "sample_weight")
    cdef fl_dtype computing_type = computing_type_of_widest(widest)
    if out is not None:
        outs = checked_outs(out, names, given, parameters, computing_type, target, sample_weight)
    target, sample_weight = native(target), native(sample_weight)

    cdef fl_elementwise_problem problem
    cdef batch_views views
    cdef View parameter_views[FL_MAX_PARAMETERS]
    cdef View gradient_views[FL_MAX_PARAMETERS]
    cdef int kind = reduction_kind_of(reduction)
    cdef int64_t elements = cnp.PyArray_SIZE(target)
    problem.likelihood = likelihood.number
    memset(problem.option, 0, sizeof(problem.option))
    start_batch(&problem.batch, target, computing_type, kind)
    problem.target = c_array(target)
    if sample_weight is not None:
        set_sample_weight(&problem.batch, sample_weight, 0, &views)
    if kind == NONE:
        losses = empty_like(target, numpy_dtype(computing_type))
        set_losses(&problem.batch, losses, 0, &views)
    if with_gradient:
        results = PyTuple_New(1 + count)
    for p in range(count):
        parameter = <ndarray>PyTuple_GET_ITEM(parameters, p)
        if not is_native(parameter):
            parameter = native(parameter)
            copies += (parameter,)
        if not view_broadcast(&parameter_views[p], parameter, target):
            raise ValueError(
                f"{names[p]} has shape {shape_of(parameter)}, which does not broadcast to "
                f"target's shape {shape_of(target)}: reshape one of them"
            )
        problem.parameter[p], problem.gradient[p].data = parameter_views[p].array, NULL
        if with_gradient:
            gradient = new_gradient(
                parameter, is_python_number(<object>given[p]), computing_type,
                None if outs is None else outs[p],
            )
            put(results, 1 + p, gradient)
            if elements == 0:
                gradient.fill(0)
            view_broadcast(&gradient_views[p], gradient, target)
            problem.gradient[p] = gradient_views[p].array

    cdef double total = 0
    cdef PyThreadState *state = release_gil_unless_tiny(elements)
    cdef fl_status status = fl_elementwise_nll(&problem, NULL if kind == NONE else &total)
    retake_gil(state)
    if status != FL_OK:
        raise_elementwise_error(
            status, &problem.batch, likelihood, parameter, target, sample_weight
        )
    loss = <object>losses if kind == NONE else <object>total
    if not with_gradient:
        return loss
    put(results, 0, loss)
    if outs is None:
        return results
    return (loss, *[deliver(results[1 + p], outs[p]) for p in range(count)])
