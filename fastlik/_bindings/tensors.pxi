# The kernels on PyTorch's CPU tensors, for fastlik.torch, which has checked shapes and types.
#
# Each function fills `loss` and those gradients that are not None, and returns False if the kernel
# declined a value. `upstream` is the gradient with respect to `loss`, or None for 1. Under the
# reduction "none" it weighs the records, and a `loss` with no axes receives their sum.
# Uses: declarations, views, arrays, batch, blas, likelihoods, linear, tensor_views

from libc.math cimport isfinite


cdef extern from "simd/half.h" nogil:
    unsigned short float_to_float16(float value)
    unsigned short float_to_bfloat16(float value)


cdef int start_tensor_batch(
    fl_batch *batch, batch_views *views, uint64_t class_axes, reduction, loss, upstream
) except -1:
    """After the batch's rank is set. Returns whether the kernels take this upstream gradient."""
    cdef int kind = reduction_kind_of(reduction)
    cdef int64_t *strides
    batch.mean = kind == MEAN
    batch.gradient_scale = 1
    view_output(&views.losses, loss)
    if kind != NONE:
        if upstream is not None:
            batch.gradient_scale = upstream.item()
        return isfinite(batch.gradient_scale) != 0
    if views.losses.rank:
        insert_axes(views.losses.strides, class_axes, batch.rank, views.losses.strides)
        batch.losses = views.losses.array
    if not view_tensor(&views.sample_weight, upstream):
        return False
    if upstream is not None:
        strides = views.sample_weight.strides
        insert_axes(strides, class_axes, batch.rank, strides)
        batch.sample_weight = views.sample_weight.array
    return True


cdef bint finish_tensor_batch(const batch_views *views, fl_status status, double total) except -1:
    if status == FL_NO_MEMORY:
        check_batch_status(status, None)
    if status != FL_OK or views.losses.rank:
        return status == FL_OK
    cdef fl_array loss = views.losses.array
    if loss.dtype == FL_FLOAT64:
        (<double *>loss.data)[0] = total
    elif loss.dtype == FL_FLOAT32:
        (<float *>loss.data)[0] = <float>total
    elif loss.dtype == FL_FLOAT16:
        (<unsigned short *>loss.data)[0] = float_to_float16(<float>total)
    else:
        (<unsigned short *>loss.data)[0] = float_to_bfloat16(<float>total)
    return True


cdef int set_tensor_target(
    fl_cross_entropy_problem *problem, View *view, target, class_weight,
    int64_t ignore_index, double label_smoothing,
) except -1:
    """After the batch's rank and the class axis are set. Returns whether they are readable."""
    cdef size_t class_weights = 0 if class_weight is None else class_weight.data_ptr()
    if not view_tensor(view, target):
        return False
    problem.target = view.array
    problem.target_is_rows = problem.rows_are_normalized = view.rank == problem.batch.rank
    if not problem.target_is_rows:
        insert_axes(view.strides, 1 << problem.class_axis, problem.batch.rank, view.strides)
    problem.ignores_label = not problem.target_is_rows
    problem.ignore_index = ignore_index
    problem.class_weight = <void *>class_weights
    problem.label_smoothing = label_smoothing
    return class_weights % fl_itemsize(problem.batch.computing_type) == 0


def tensor_cross_entropy(
    logits, target, class_weight, reduction, int64_t ignore_index, double label_smoothing,
    loss, gradient, upstream,
):
    cdef View logits_view, target_view, gradient_view
    cdef batch_views views
    cdef fl_cross_entropy_problem problem
    memset(&problem, 0, sizeof(problem))
    if not view_tensor(&logits_view, logits):
        return False
    view_output(&gradient_view, gradient)
    problem.logits, problem.gradient = logits_view.array, gradient_view.array
    problem.batch.rank, problem.batch.shape = logits_view.rank, logits_view.shape
    problem.batch.computing_type = computing_type_for(problem.logits.dtype)
    problem.class_axis = logits_view.rank > 1
    cdef uint64_t class_axes = 1 << problem.class_axis
    if not (
        start_tensor_batch(&problem.batch, &views, class_axes, reduction, loss, upstream)
        and set_tensor_target(
            &problem, &target_view, target, class_weight, ignore_index, label_smoothing
        )
    ):
        return False
    cdef double total, divisor = 1
    if problem.target_is_rows and problem.batch.mean:
        # For probabilities PyTorch divides by the number of records, whatever the class weights.
        divisor = logits_view.elements // logits_view.shape[problem.class_axis]
        problem.batch.mean = False
        problem.batch.gradient_scale /= divisor

    cdef PyThreadState *state = release_gil_unless_tiny(logits_view.elements)
    cdef fl_status status = fl_cross_entropy(&problem, &total)
    retake_gil(state)
    return finish_tensor_batch(&views, status, total / divisor)


def tensor_elementwise(
    Description likelihood, parameters, target, weight, reduction, options, loss, gradients,
    upstream,
):
    """`weight` broadcasts to the target. Under "none", it and `upstream` are not both given."""
    cdef View target_view
    cdef View parameter_views[FL_MAX_PARAMETERS]
    cdef View gradient_views[FL_MAX_PARAMETERS]
    cdef batch_views views
    cdef fl_elementwise_problem problem
    memset(&problem, 0, sizeof(problem))
    problem.likelihood = likelihood.number
    set_options(problem.option, options)
    if not view_tensor(&target_view, target):
        return False
    problem.target = target_view.array
    problem.batch.rank, problem.batch.shape = target_view.rank, target_view.shape
    cdef int p
    for p in range(len(likelihood.parameters)):
        if not view_tensor(&parameter_views[p], parameters[p], target_view.rank):
            return False
        view_output(&gradient_views[p], gradients[p], target_view.rank)
        problem.parameter[p] = parameter_views[p].array
        problem.gradient[p] = gradient_views[p].array
    if not start_tensor_batch(&problem.batch, &views, 0, reduction, loss, upstream):
        return False
    if weight is not None:
        if not view_tensor(&views.sample_weight, weight, target_view.rank):
            return False
        problem.batch.sample_weight = views.sample_weight.array
    problem.batch.computing_type = computing_type_for(views.losses.array.dtype)

    cdef double total
    cdef PyThreadState *state = release_gil_unless_tiny(target_view.elements)
    cdef fl_status status = fl_elementwise_nll(&problem, &total)
    retake_gil(state)
    return finish_tensor_batch(&views, status, total)


def tensor_linear_cross_entropy(
    hidden, weight, bias, target, class_weight, reduction, int64_t ignore_index,
    double label_smoothing, loss, d_hidden, d_weight, d_bias, upstream,
):
    """`hidden` is a matrix. A `d_weight` with longer rows than `weight` receives its factors."""
    cdef View target_view
    cdef View inputs[3]
    cdef View gradients[3]
    cdef batch_views views
    cdef fl_linear_problem problem
    cdef int64_t logits_shape[2]
    cdef int i
    for i in range(3):
        if not view_tensor(&inputs[i], (hidden, weight, bias)[i], 0, must_align=i != 1):
            return False
        view_output(&gradients[i], (d_hidden, d_weight, d_bias)[i])
    memset(&problem, 0, sizeof(problem))
    problem.hidden, problem.d_hidden = inputs[0].array, gradients[0].array
    problem.weight, problem.d_weight = inputs[1].array, gradients[1].array
    problem.bias, problem.d_bias = inputs[2].array, gradients[2].array
    problem.features = inputs[1].shape[1]
    if d_weight is not None and gradients[1].shape[1] > problem.features:
        problem.factors, problem.d_weight.data = problem.d_weight.data, NULL
    logits_shape[0], logits_shape[1] = inputs[0].shape[0], inputs[1].shape[0]
    problem.loss.batch.rank, problem.loss.batch.shape = 2, logits_shape
    problem.loss.batch.computing_type = computing_type_for(problem.hidden.dtype)
    problem.loss.class_axis = 1
    if not (
        start_tensor_batch(&problem.loss.batch, &views, 1 << 1, reduction, loss, upstream)
        and set_tensor_target(
            &problem.loss, &target_view, target, class_weight, ignore_index, label_smoothing
        )
    ):
        return False
    cdef double total
    cdef fl_status status = <fl_status>solve_linear(&problem, &total)
    return finish_tensor_batch(&views, status, total)


def tensor_multiply_factors(factors, double scale, d_weight):
    """Both are contiguous."""
    cdef View given, result
    view_tensor(&given, factors)
    view_output(&result, d_weight)
    cdef fl_linear_factors problem = fl_linear_factors(
        given.array.data, given.array.dtype, given.shape[0], result.shape[0], result.shape[1]
    )
    cdef fl_status status
    guard = hold_blas_if(True)
    with nogil:
        status = fl_multiply_factors(&problem, scale, result.array.data)
    release_blas(guard)
    check_batch_status(status, None)


def tensor_chain_rule(upstream, gradients, results):
    """Write `upstream` times each gradient that is not None, summed to its result's shape.

    A gradient has `upstream`'s shape but for any class axis, and may be its own result. Returns
    whether `upstream` is finite, or None if it could not be read.
    """
    cdef View upstream_view, given, found
    cdef fl_elementwise_problem problem
    cdef PyThreadState *state
    cdef fl_status status
    cdef double total = 0
    if not view_tensor(&upstream_view, upstream):
        return None
    memset(&problem, 0, sizeof(problem))
    problem.likelihood, problem.target = fl_find_likelihood("chain_rule"), upstream_view.array
    problem.batch.computing_type = computing_type_for(problem.target.dtype)
    problem.batch.gradient_scale = 1
    for gradient, result in zip(gradients, results):
        if gradient is None:
            continue
        if not view_tensor(&given, gradient):
            raise RuntimeError("a saved gradient has come back from its hook with no aligned data")
        view_output(&found, result, given.rank)
        if upstream_view.rank < given.rank:
            insert_axes(
                upstream_view.strides, 1 << (given.rank > 1), given.rank, upstream_view.strides
            )
            upstream_view.rank = given.rank
        problem.parameter[0], problem.gradient[0] = given.array, found.array
        problem.batch.rank, problem.batch.shape = given.rank, given.shape
        state = release_gil_unless_tiny(given.elements)
        status = fl_elementwise_nll(&problem, &total)
        retake_gil(state)
        check_batch_status(status, None)
    return total == 0


def tensor_total_weight(labels, class_weight, int64_t classes, int64_t ignore_index):
    """The denominator of a float32 mean over a vector of labels, or None if it was declined."""
    cdef View view
    cdef fl_cross_entropy_problem problem
    cdef int64_t[2] shape = [len(labels), classes]
    cdef double total
    memset(&problem, 0, sizeof(problem))
    problem.batch.rank, problem.batch.shape, problem.class_axis = 2, shape, 1
    problem.batch.computing_type = FL_FLOAT32
    if not set_tensor_target(&problem, &view, labels, class_weight, ignore_index, 0):
        return None
    return total if fl_cross_entropy_weight(&problem, &total) == FL_OK else None
