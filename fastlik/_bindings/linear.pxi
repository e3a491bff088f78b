# The cross-entropy of a linear layer.
# Uses: declarations, arrays, results, operands, out, batch, blas, categorical

from libc.limits cimport INT_MAX


cdef extern from "linear/linear.h" nogil:
    ctypedef struct fl_linear_problem:
        fl_cross_entropy_problem loss
        int64_t features
        fl_array hidden
        fl_array weight
        fl_array bias
        fl_array d_hidden
        fl_array d_weight
        fl_array d_bias
        void *factors

    ctypedef struct fl_linear_factors:
        void *data
        fl_dtype dtype
        int64_t rows, classes, features

    fl_status fl_linear_cross_entropy(const fl_linear_problem *problem, double *loss)
    fl_status fl_multiply_factors(const fl_linear_factors *factors, double scale, void *d_weight)


cdef int solve_linear(const fl_linear_problem *problem, double *total) except -1:
    """Returns the kernel's status."""
    cdef fl_status status
    cdef int64_t classes = problem.loss.batch.shape[problem.loss.class_axis]
    if max(classes, problem.features) > INT_MAX - 64:  # rows are padded
        raise ValueError(
            f"weight has shape {(classes, problem.features)}: BLAS takes sizes below 2**31"
        )
    guard = hold_blas_if(True)
    with nogil:
        status = fl_linear_cross_entropy(problem, total)
    release_blas(guard)
    return status


cdef int check_linear_shapes(
    ndarray hidden, ndarray weight, ndarray bias, ndarray target
) except -1:
    if hidden.ndim == 0:
        raise ValueError("hidden is a single number: it must have shape (..., features)")
    features = hidden.shape[hidden.ndim - 1]
    if weight.ndim != 2 or weight.shape[1] != features:
        flipped = weight.ndim == 2 and weight.shape[0] == features
        raise ValueError(
            f"weight has shape {shape_of(weight)}: it must be (classes, {features}), since hidden "
            f"has shape {shape_of(hidden)}{'; pass weight.T' if flipped else ''}"
        )
    if weight.shape[0] == 0:
        raise ValueError(f"weight has shape {shape_of(weight)}, with no classes")
    if bias is not None and not has_shape(bias, 1, weight.shape):
        raise ValueError(
            f"bias has shape {shape_of(bias)}: it must be ({weight.shape[0]},), one per class"
        )
    if not has_shape(target, hidden.ndim - 1, hidden.shape):
        raise ValueError(
            f"target has shape {shape_of(target)}: it must be "
            f"{shape_of(hidden)[:hidden.ndim - 1]}, one label for each row of hidden"
        )
    return 0


cdef object run_linear(
    hidden_given, weight_given, target_given, bias_given, reduction, sample_weight_given,
    class_weight_given, label_smoothing, ignore_index, bint with_gradient,
):
    cdef int widest = NOT_NUMERIC, i
    cdef ndarray hidden = native(operand(hidden_given, "hidden", &widest))
    cdef ndarray weight = native(operand(weight_given, "weight", &widest))
    cdef ndarray target = native(numeric(target_given, "target"))
    cdef ndarray bias = None, sample_weight = None, class_weight = None, losses = None
    if bias_given is not None:
        bias = native(operand(bias_given, "bias", &widest))
    if sample_weight_given is not None:
        sample_weight = native(numeric(sample_weight_given, "sample_weight"))
    if class_weight_given is not None:
        class_weight = numeric(class_weight_given, "class_weight")
    check_linear_shapes(hidden, weight, bias, target)

    cdef fl_linear_problem problem
    cdef fl_cross_entropy_problem *loss = &problem.loss
    cdef batch_views views
    cdef int64_t label_strides[FL_MAX_RANK]
    cdef int64_t logits_shape[FL_MAX_RANK]
    cdef int kind = reduction_kind_of(reduction)
    cdef fl_dtype computing_type = computing_type_of_widest(widest)
    cdef uint64_t class_axes = <uint64_t>1 << target.ndim
    for i in range(target.ndim):
        logits_shape[i] = target.shape[i]
    logits_shape[target.ndim] = weight.shape[0]
    memset(&problem, 0, sizeof(problem))
    start_batch(&loss.batch, hidden, computing_type, kind)
    loss.batch.shape = logits_shape
    loss.class_axis = target.ndim
    insert_axes(<const int64_t *>target.strides, class_axes, hidden.ndim, label_strides)
    loss.target = c_array(target, label_strides)
    set_label_smoothing(loss, label_smoothing)
    set_ignore_index(loss, ignore_index)
    _packed = None if class_weight is None else set_class_weight(loss, class_weight)
    if sample_weight is not None:
        set_sample_weight(&loss.batch, sample_weight, class_axes, &views)
    if kind == NONE:
        losses = empty(target.ndim, target.shape, computing_type)
        set_losses(&loss.batch, losses, class_axes, &views)
    problem.features = weight.shape[1]
    problem.hidden, problem.weight = c_array(hidden), c_array(weight)
    if bias is not None:
        problem.bias = c_array(bias)

    cdef ndarray d_hidden = None, d_weight = None, d_bias = None
    if with_gradient:
        d_hidden = result_for(hidden, computing_type, None)
        d_weight = result_for(weight, computing_type, None)
        d_weight = d_weight.ravel("K").reshape(shape_of(weight))  # the same memory, in C order
        problem.d_hidden, problem.d_weight = c_array(d_hidden), c_array(d_weight)
        if bias is not None:
            d_bias = result_for(bias, computing_type, None)
            problem.d_bias = c_array(d_bias)

    cdef double total
    cdef fl_status status = <fl_status>solve_linear(&problem, &total)
    if status != FL_OK:
        raise_cross_entropy_error(status, loss, target, sample_weight, class_weight, ignore_index)
    result = <object>losses if kind == NONE else <object>total
    return (result, d_hidden, d_weight, d_bias) if with_gradient else result


def linear_cross_entropy(
    hidden, weight, target, *, bias=None, reduction="mean", sample_weight=None, class_weight=None,
    label_smoothing=0.0, ignore_index=-100,
):
    """`cross_entropy(hidden @ weight.T + bias, target)`, without ever holding all the logits.

    Parameters
    ----------
    hidden : array_like, (..., D)
    weight : array_like, (K, D)
    target : array_like
        Labels, with the shape of `hidden` less its last axis.
    bias : array_like, (K,), optional
        `-inf` masks a class.
    reduction, sample_weight, class_weight, label_smoothing, ignore_index
        As for `cross_entropy`. A record that is skipped costs no matrix work.

    Returns
    -------
    float, or for "none" an array of weighted losses
    """
    return run_linear(
        hidden, weight, target, bias, reduction, sample_weight, class_weight, label_smoothing,
        ignore_index, False,
    )


def linear_cross_entropy_and_grad(
    hidden, weight, target, *, bias=None, reduction="mean", sample_weight=None, class_weight=None,
    label_smoothing=0.0, ignore_index=-100,
):
    """`(loss, d_hidden, d_weight, d_bias)`: `linear_cross_entropy` and its exact gradients.

    Each gradient has its argument's shape and float type; under "none" it is that of the losses'
    sum. `d_bias` is None without a bias.
    """
    return run_linear(
        hidden, weight, target, bias, reduction, sample_weight, class_weight, label_smoothing,
        ignore_index, True,
    )
