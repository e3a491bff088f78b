# Cross-entropy.
# Uses: declarations, arrays, results, operands, out, batch

from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index


cdef int set_label_smoothing(fl_cross_entropy_problem *problem, label_smoothing) except -1:
    try:
        problem.label_smoothing = label_smoothing
    except TypeError:
        raise TypeError(f"label_smoothing is {label_smoothing!r}: pass a number") from None
    except OverflowError:
        raise ValueError("label_smoothing is too large: it must be in [0, 1]") from None
    if not 0 <= problem.label_smoothing <= 1:
        raise ValueError(f"label_smoothing is {label_smoothing!r}: it must be in [0, 1]")
    return 0


cdef int set_ignore_index(fl_cross_entropy_problem *problem, ignore_index) except -1:
    """After the target is set."""
    cdef int overflow = 0
    problem.ignores_label = False
    problem.ignore_index = 0
    if ignore_index is None:
        return 0
    try:
        index = PyNumber_Index(ignore_index)
    except TypeError:
        raise TypeError(f"ignore_index is {ignore_index!r}: pass an integer or None") from None
    if problem.target.dtype == FL_UINT64:
        if not 0 <= index < 2**64:
            return 0
        problem.ignore_index = <int64_t><uint64_t>index
    else:
        problem.ignore_index = PyLong_AsLongLongAndOverflow(index, &overflow)
    problem.ignores_label = not overflow
    return 0


cdef ndarray set_class_weight(fl_cross_entropy_problem *problem, ndarray class_weight):
    """Returns the array that the problem points into."""
    cdef cnp.npy_intp classes = problem.batch.shape[problem.class_axis]
    if not has_shape(class_weight, 1, &classes):
        raise ValueError(
            f"class_weight has shape {shape_of(class_weight)}: "
            f"it must be ({classes},), one weight per class"
        )
    cdef fl_dtype dtype = problem.batch.computing_type
    cdef ndarray packed = packed_floats(class_weight, dtype)
    cdef cnp.npy_intp k = 0
    # A mean does not depend on its weights' scale, so that scale must not make them underflow.
    if problem.batch.mean:
        while k < classes and 0 <= float_at(packed, k) < 1e-6:
            k += 1
        if k == classes and class_weight.max() > 0:
            packed = packed_floats(class_weight.astype(FLOAT64) / class_weight.max(), dtype)
    problem.class_weight = packed.data
    return packed


cdef bint could_be_labels(ndarray row) except -1:
    """Whether a lone row of counts reads as the 0 or 1 labels of many records. One-hot does not."""
    if not is_float(row):
        return True
    cdef ndarray packed = packed_floats(native(row), computing_type_of(row))
    cdef Py_ssize_t i, ones = 0
    for i in range(packed.shape[0]):
        if float_at(packed, i) == 1:
            ones += 1
        elif float_at(packed, i) != 0:
            return False
    return ones != 1


cdef int set_target(
    fl_cross_entropy_problem *problem, ndarray logits, ndarray target, int64_t *strides
) except -1:
    cdef uint64_t class_axes = <uint64_t>1 << problem.class_axis
    cdef cnp.npy_intp shape[FL_MAX_RANK]
    cdef int rank = loss_shape(&problem.batch, class_axes, shape)
    problem.target_is_rows = has_shape(target, logits.ndim, logits.shape)
    problem.rows_are_normalized = False
    if problem.target_is_rows:
        if logits.shape[problem.class_axis] == 1 or (rank == 0 and could_be_labels(target)):
            raise ValueError(
                f"logits and target both have shape {shape_of(logits)}, as for a binary loss: "
                "give each record the two logits [0, z], and its label; "
                "or for one record of counts, add a leading axis to both"
            )
        problem.target = c_array(target)
    elif has_shape(target, rank, shape):
        insert_axes(<const int64_t *>target.strides, class_axes, logits.ndim, strides)
        problem.target = c_array(target, strides)
    else:
        raise ValueError(
            f"target has shape {shape_of(target)}: it must be "
            f"{tuple([shape[i] for i in range(rank)])} for labels, or {shape_of(logits)}, "
            "the shape of logits, for probabilities"
        )
    return 0


cdef int raise_cross_entropy_error(
    fl_status status, const fl_cross_entropy_problem *problem,
    target, sample_weight, class_weight, ignore_index,
) except -1:
    check_batch_status(status, sample_weight, &problem.batch)
    dtype = numpy_dtype(problem.batch.computing_type)
    if status == FL_BAD_CLASS_WEIGHT:
        raise _errors.bad_class_weight(class_weight, dtype)
    if status == FL_BAD_TARGET:
        raise _errors.bad_target_row(target, problem.class_axis, sample_weight, dtype)
    classes = problem.batch.shape[problem.class_axis]
    raise _errors.bad_label(target, classes, ignore_index, sample_weight)


cdef object run_cross_entropy(
    logits_given, target_given, axis, reduction, sample_weight_given, class_weight_given,
    label_smoothing, ignore_index, bint with_gradient, out,
):
    cdef ndarray logits = numeric(logits_given, "logits"), target = numeric(target_given, "target")
    cdef ndarray sample_weight = None, class_weight = None, losses = None, gradient = None
    if sample_weight_given is not None:
        sample_weight = numeric(sample_weight_given, "sample_weight")
    if class_weight_given is not None:
        class_weight = numeric(class_weight_given, "class_weight")
    if out is not None:
        check_out_or_in_place(out, logits, "logits")
        check_apart(out, "out", target, "target")
        check_apart(out, "out", sample_weight, "sample_weight")
        check_apart(out, "out", class_weight, "class_weight")
    logits, target, sample_weight = native(logits), native(target), native(sample_weight)

    cdef fl_cross_entropy_problem problem
    cdef batch_views views
    cdef int64_t label_strides[FL_MAX_RANK]
    cdef cnp.npy_intp shape[FL_MAX_RANK]
    cdef int kind = reduction_kind_of(reduction)
    cdef fl_dtype computing_type = computing_type_of(logits)
    start_batch(&problem.batch, logits, computing_type, kind)
    problem.class_axis = axis_index(axis, logits.ndim, "logits")
    cdef uint64_t class_axes = <uint64_t>1 << problem.class_axis
    if logits.shape[problem.class_axis] == 0:
        raise ValueError(f"logits has shape {shape_of(logits)}, with no classes along axis {axis}")
    problem.logits = c_array(logits)
    set_target(&problem, logits, target, label_strides)
    set_label_smoothing(&problem, label_smoothing)
    set_ignore_index(&problem, ignore_index)
    problem.class_weight = NULL
    _packed = None if class_weight is None else set_class_weight(&problem, class_weight)
    if sample_weight is not None:
        set_sample_weight(&problem.batch, sample_weight, class_axes, &views)
    if kind == NONE:
        losses = empty(loss_shape(&problem.batch, class_axes, shape), shape, computing_type)
        set_losses(&problem.batch, losses, class_axes, &views)
    problem.gradient.data = NULL
    if with_gradient:
        gradient = result_for(logits, computing_type, out)
        problem.gradient = c_array(gradient)

    cdef double total
    cdef PyThreadState *state = release_gil_unless_tiny(cnp.PyArray_SIZE(logits))
    cdef fl_status status = fl_cross_entropy(&problem, &total)
    retake_gil(state)
    if status != FL_OK:
        raise_cross_entropy_error(
            status, &problem, target, sample_weight, class_weight, ignore_index
        )
    loss = <object>losses if kind == NONE else <object>total
    return (loss, deliver(gradient, out)) if with_gradient else loss


def cross_entropy(
    logits, target, *, axis=-1, reduction="mean", sample_weight=None, class_weight=None,
    label_smoothing=0.0, ignore_index=-100,
):
    """The Categorical negative log likelihood of `target` under `softmax(logits)`.

    Parameters
    ----------
    logits : array_like
        Unnormalised log probabilities. `-inf` masks a class.
    target : array_like
        Labels, with the shape of `logits` less `axis`; or one-hot rows, probabilities or counts,
        with the shape of `logits`.
    axis : int
        The class axis.
    reduction : "mean", "sum" or "none"
        The mean divides by the total weight.
    sample_weight : array_like, optional
        Lines up with the loss's leading axes. A record of weight 0 is skipped.
    class_weight : array_like, optional
        One weight, at least 0, per class.
    label_smoothing : float
        The share of each target that is spread evenly over the classes.
    ignore_index : int or None
        Records with this label are skipped.

    Returns
    -------
    float, or for "none" an array of weighted losses
    """
    return run_cross_entropy(
        logits, target, axis, reduction, sample_weight, class_weight, label_smoothing,
        ignore_index, False, None,
    )


def cross_entropy_and_grad(
    logits, target, *, axis=-1, reduction="mean", sample_weight=None, class_weight=None,
    label_smoothing=0.0, ignore_index=-100, out=None,
):
    """`(loss, d_logits)`: `cross_entropy` and its gradient, in one pass.

    The gradient has the logits' shape and float type; under "none" it is that of the losses' sum.
    `out` receives it, and may be `logits` itself.
    """
    return run_cross_entropy(
        logits, target, axis, reduction, sample_weight, class_weight, label_smoothing,
        ignore_index, True, out,
    )
