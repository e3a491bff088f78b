# A booster's rounds, for fastlik.boosting, which has checked the likelihoods' options.
#
# Each function returns the gradient and the Hessian if it `differentiates`, or else the mean loss.
# Uses: declarations, arrays, results, operands, batch, likelihoods

from libc.math cimport isfinite, log


def as_numeric(value, str name):
    """`value` as an array, if the kernels would take it."""
    return numeric(value, name)


cdef inline ndarray packed_as(ndarray array, fl_dtype dtype):
    """The array if it is native, of that type, and in C or Fortran order; or else such a copy."""
    if dtype_of(array) == <int>dtype and is_native(array) and cnp.PyArray_ISONESEGMENT(array):
        return array
    return array.astype(numpy_dtype(dtype), "C")


cdef inline ndarray one_per_record(values, str name, int64_t records):
    cdef ndarray array = numeric(values, name)
    if array.ndim != 1 or array.shape[0] != records:
        raise ValueError(
            f"there are {records} records, but {name} has shape {shape_of(array)}: "
            "labels and weights have one number per record"
        )
    return packed_floats(native(array), FL_FLOAT32)


cdef tuple start_round(fl_boosting_round *problem, given_scores, y, sample_weight, int64_t outputs):
    """Sets up a metric. Returns the three arrays that `problem` points into."""
    cdef ndarray scores = numeric(given_scores, "scores"), target, weight = None
    if not (scores.shape[1] == outputs if scores.ndim == 2 else scores.ndim == outputs == 1):
        raise ValueError(
            f"the booster's scores have shape {shape_of(scores)}, but this objective needs "
            f"{outputs} per record: give the booster objective.params"
        )
    problem.records, problem.outputs = scores.shape[0], outputs
    problem.computing_type = problem.scores_type = computing_type_of(scores)
    scores, target = packed_as(scores, problem.scores_type), one_per_record(y, "y", problem.records)
    problem.by_record = cnp.PyArray_IS_C_CONTIGUOUS(scores)
    problem.scores, problem.target = scores.data, <float *>target.data
    problem.sample_weight = problem.gradient = problem.hessian = NULL
    # XGBoost has an empty array for no weights.
    if sample_weight is not None and cnp.PyArray_SIZE(numeric(sample_weight, "sample_weight")):
        weight = one_per_record(sample_weight, "sample_weight", problem.records)
        problem.sample_weight = <float *>weight.data
    return scores, target, weight


cdef tuple add_derivatives(fl_boosting_round *problem, ndarray scores, bint by_record):
    """Both boosters take them in float32, so they are computed in float32."""
    cdef cnp.npy_intp[2] transposed = [problem.outputs, problem.records]
    cdef ndarray gradient = (
        empty(scores.ndim, scores.shape, FL_FLOAT32) if by_record
        else cnp.PyArray_Transpose(empty(2, transposed, FL_FLOAT32), NULL)
    )
    cdef ndarray hessian = empty_like(gradient, FLOAT32)
    problem.computing_type = FL_FLOAT32
    problem.gradient, problem.hessian = gradient.data, hessian.data
    return gradient, hessian


cdef object finish_round(fl_status status, double loss, tuple derivatives, ndarray weight):
    cdef fl_batch batch
    batch.mean, batch.computing_type = derivatives is None, FL_FLOAT32
    check_batch_status(status, weight, &batch)
    if derivatives is None:
        return loss
    if not isfinite(loss):
        raise FloatingPointError(
            f"the training loss is {loss}: check the labels and starting scores, "
            "or lower the learning rate"
        )
    return derivatives


def boost_cross_entropy(
    scores, y, sample_weight, bint differentiates, int64_t classes, ndarray class_weight,
    double label_smoothing, double hessian_factor,
):
    cdef fl_boosting_round problem
    scores, y, weight = start_round(&problem, scores, y, sample_weight, classes)
    derivatives = add_derivatives(&problem, scores, problem.by_record) if differentiates else None
    problem.label_smoothing, problem.hessian_factor = label_smoothing, hessian_factor
    problem.class_weight = NULL
    if class_weight is not None:
        class_weight = packed_floats(native(class_weight), problem.computing_type)
        problem.class_weight = class_weight.data

    cdef double loss = 0
    cdef PyThreadState *state = release_gil_unless_tiny(problem.records * problem.outputs)
    cdef fl_status status = fl_boost_cross_entropy(&problem, &loss)
    retake_gil(state)
    if status == FL_BAD_LABEL:
        raise _errors.bad_label(y, classes, None, weight)
    if status == FL_BAD_CLASS_WEIGHT:
        raise _errors.bad_class_weight(class_weight, class_weight.dtype)
    return finish_round(status, loss, derivatives, weight)


def boost_elementwise(
    scores, y, sample_weight, bint differentiates, Description likelihood, tuple options,
    tuple start,
):
    """`start` is the target's offset and unit, and then any numbers to add to the scores."""
    cdef fl_boosting_round problem
    cdef Py_ssize_t p, outputs = len(likelihood.parameters)
    scores, y, weight = start_round(&problem, scores, y, sample_weight, outputs)
    derivatives = add_derivatives(&problem, scores, outputs == 1) if differentiates else None
    problem.likelihood, problem.offset, problem.unit = likelihood.number, start[0], start[1]
    set_options(problem.option, options)
    for p in range(FL_MAX_PARAMETERS):
        problem.start[p] = start[2 + p] if 2 + p < len(start) else 0

    cdef double loss = 0
    cdef PyThreadState *state = release_gil_unless_tiny(problem.records)
    cdef fl_status status = fl_boost_elementwise(&problem, &loss)
    retake_gil(state)
    if status == FL_BAD_TARGET and likelihood.target_domain is Domain.ZERO_OR_ONE:
        raise _errors.bad_label(y, 2, None, weight)
    if status == FL_BAD_TARGET:
        raise _errors.outside_domain("y", y, likelihood.target_domain, y.shape, weight, FLOAT32)
    return finish_round(status, loss + log(problem.unit), derivatives, weight)
