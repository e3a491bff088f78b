# The kernels on PyTorch's CPU tensors, for fastlik.torch, which has checked shapes and types.
#
# Each function fills `loss` and those gradients that are not None, and returns False if the kernel
# declined a value. `upstream` is the gradient with respect to `loss`, or None for 1. Under the
# reduction "none" it weighs the records, and a `loss` with no axes receives their sum.

from libc.math cimport isfinite


cdef extern from "simd/half.h" nogil:
    unsigned short float_to_float16(float value)
    unsigned short float_to_bfloat16(float value)


cdef struct tensor_batch:
    tensor_view loss, upstream


cdef int start_tensor_batch(
    fl_batch *batch, tensor_batch *views, uint64_t class_axes, reduction, loss, upstream
) except -1:
    """After the batch's rank is set. Returns whether the kernels take this upstream gradient."""
    cdef int kind = reduction_kind_of(reduction)
    batch.mean = kind == MEAN
    batch.gradient_scale = 1
    view_output(&views.loss, loss)
    if kind != NONE:
        if upstream is not None:
            batch.gradient_scale = upstream.item()
        return isfinite(batch.gradient_scale) != 0
    if views.loss.rank:
        insert_axes(views.loss.strides, class_axes, batch.rank, views.loss.strides)
        batch.losses = views.loss.array
    if not view_tensor(&views.upstream, upstream):
        return False
    if upstream is not None:
        insert_axes(views.upstream.strides, class_axes, batch.rank, views.upstream.strides)
        batch.sample_weight = views.upstream.array
    return True


cdef bint finish_tensor_batch(const tensor_batch *views, fl_status status, double total) except -1:
    if status == FL_NO_MEMORY:
        check_batch_status(status, None)
    if status != FL_OK or views.loss.rank:
        return status == FL_OK
    cdef fl_array loss = views.loss.array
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
    fl_cross_entropy_problem *problem, tensor_view *view, target, class_weight,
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
    cdef tensor_view logits_view, target_view, gradient_view
    cdef tensor_batch views
    cdef fl_cross_entropy_problem problem
    memset(&problem, 0, sizeof(problem))
    if not view_tensor(&logits_view, logits):
        return False
    view_output(&gradient_view, gradient, 0, recycles=gradient is not logits)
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


def tensor_gaussian_nll(
    mean, var, target, reduction, bint full, double eps, loss, d_mean, d_var, upstream
):
    cdef tensor_view target_view
    cdef tensor_view parameters[2]
    cdef tensor_view gradients[2]
    cdef tensor_batch views
    cdef fl_elementwise_problem problem
    cdef fl_gaussian_options options
    memset(&problem, 0, sizeof(problem))
    if not view_tensor(&target_view, target):
        return False
    problem.target = target_view.array
    problem.batch.rank, problem.batch.shape = target_view.rank, target_view.shape
    cdef int p
    for p in range(2):
        if not view_tensor(&parameters[p], var if p else mean, target_view.rank):
            return False
        view_output(&gradients[p], d_var if p else d_mean, target_view.rank)
        problem.parameter[p], problem.gradient[p] = parameters[p].array, gradients[p].array
    if not start_tensor_batch(&problem.batch, &views, 0, reduction, loss, upstream):
        return False
    problem.batch.computing_type = computing_type_for(views.loss.array.dtype)
    options.form, options.omits_constant = FL_VAR, not full
    options.has_floor, options.floor = eps > 0, eps

    cdef double total
    cdef PyThreadState *state = release_gil_unless_tiny(target_view.elements)
    cdef fl_status status = fl_gaussian_nll(&problem, &options, &total)
    retake_gil(state)
    return finish_tensor_batch(&views, status, total)


def tensor_linear_cross_entropy(
    hidden, weight, bias, target, class_weight, reduction, int64_t ignore_index,
    double label_smoothing, loss, d_hidden, d_weight, d_bias, upstream,
):
    """`hidden` is a matrix."""
    cdef tensor_view target_view
    cdef tensor_view inputs[3]
    cdef tensor_view gradients[3]
    cdef tensor_batch views
    cdef fl_linear_problem problem
    cdef int64_t logits_shape[2]
    cdef int i
    for i in range(3):
        if not view_tensor(&inputs[i], (hidden, weight, bias)[i], 0, must_align=i != 1):
            return False
        # A parameter's gradient lives long, and sharding libraries resize its storage.
        view_output(&gradients[i], (d_hidden, d_weight, d_bias)[i], 0, recycles=False)
    memset(&problem, 0, sizeof(problem))
    problem.hidden, problem.d_hidden = inputs[0].array, gradients[0].array
    problem.weight, problem.d_weight = inputs[1].array, gradients[1].array
    problem.bias, problem.d_bias = inputs[2].array, gradients[2].array
    problem.features = inputs[1].shape[1]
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


def tensor_total_weight(labels, class_weight, int64_t classes, int64_t ignore_index):
    """The denominator of a float32 mean over a vector of labels, or None if it was declined."""
    cdef tensor_view view
    cdef fl_cross_entropy_problem problem
    cdef int64_t[2] shape = [len(labels), classes]
    cdef double total
    memset(&problem, 0, sizeof(problem))
    problem.batch.rank, problem.batch.shape, problem.class_axis = 2, shape, 1
    problem.batch.computing_type = FL_FLOAT32
    if not set_tensor_target(&problem, &view, labels, class_weight, ignore_index, 0):
        return None
    return total if fl_cross_entropy_weight(&problem, &total) == FL_OK else None
