# cython: language_level=3, cdivision=True
"""The kernels as `nogil` C functions. cython_api.pxd declares and documents them.

Each checks its arguments, describes them as one of fastlik.h's problems, and calls the kernel
inside fastlik._core.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport INFINITY, NAN
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastlik._core import entry_points

include "_bindings/declarations.pxi"
include "_bindings/strides.pxi"
include "_bindings/views.pxi"
include "_bindings/pointer_views.pxi"

ctypedef fl_status (*cross_entropy_kernel)(
    const fl_cross_entropy_problem *, double *
) noexcept nogil
ctypedef fl_status (*elementwise_kernel)(const fl_elementwise_problem *, double *) noexcept nogil
ctypedef const fl_likelihood *(*describer)(int) noexcept nogil
ctypedef int (*finder)(const char *) noexcept nogil
ctypedef fl_status (*normalize_kernel)(const fl_normalize_problem *) noexcept nogil


cdef void *entry_point(str name) except NULL:
    return PyCapsule_GetPointer(entry_points[name], NULL)


cdef cross_entropy_kernel core_cross_entropy = <cross_entropy_kernel>entry_point("fl_cross_entropy")
cdef elementwise_kernel core_elementwise = <elementwise_kernel>entry_point("fl_elementwise_nll")
cdef describer core_describe = <describer>entry_point("fl_describe_likelihood")
cdef finder core_find = <finder>entry_point("fl_find_likelihood")
cdef normalize_kernel core_normalize = <normalize_kernel>entry_point("fl_normalize")
cdef Options DEFAULTS = default_options()

# In the order of Status, which starts with the values of fl_status.
MESSAGES = (
    "no error",
    "fastlik could not allocate its scratch memory",
    "a label is neither in 0..classes-1 nor ignore_index",
    "a target is outside its likelihood's domain, a target row has a negative or infinite entry, "
    "or a lone row holds the labels of a binary loss",
    "a sample weight is not finite, or is negative under the mean",
    "a class weight is negative or not finite",
    "a sigma or var is at or below zero",
    "a size is negative or too large, shapes do not match, or a loss has no classes",
    "a required array is NULL, or an array is misaligned",
    "the likelihood, reduction or scale form is unknown, label_smoothing is outside [0, 1], "
    'or only one of losses and the reduction "none" is given',
    "an output shares memory with another array, or its rows or columns run into each other",
)


cpdef int check(int status) except -1 nogil:
    """Raise the ValueError or MemoryError that `status` stands for, unless it is OK."""
    if status == OK:
        return 0
    with gil:
        message = MESSAGES[status] if 0 < status < len(MESSAGES) else f"{status} is not a Status"
        raise (MemoryError if status == NO_MEMORY else ValueError)(message)


cdef inline fl_dtype dtype_of(const floating *data) noexcept nogil:
    return FL_FLOAT32 if floating is float else FL_FLOAT64


cdef inline Status start_batch(
    fl_batch *batch, View *shaped, const Options *options, View *weight, View *losses
) noexcept nogil:
    cdef int64_t rows = shaped.shape[0]
    if not MEAN <= options.reduction <= NONE:
        return BAD_OPTION
    if rows and (options.losses != NULL) != (options.reduction == NONE):
        return BAD_OPTION
    cdef Status status = (
        describe(
            weight, options.sample_weight, FL_FLOAT64, False, rows, options.sample_weight_stride
        )
        or describe(losses, options.losses, FL_FLOAT64, False, rows, options.losses_stride)
    )
    if status != OK:
        return status
    batch.rank = 2
    batch.shape = shaped.shape
    batch.computing_type = shaped.array.dtype
    batch.sample_weight = weight.array
    batch.losses = losses.array
    batch.mean = options.reduction == MEAN
    batch.gradient_scale = 1
    return OK


cdef inline Status report(Status status, const double *total, double *loss) noexcept nogil:
    if loss:
        loss[0] = total[0] if status == OK else NAN
    return status


# ---- Cross-entropy ----

cdef enum:
    GRADIENT, ROW_LOSSES, LOGITS, ROW_TARGET, ROW_WEIGHT, CLASS_WEIGHT, CATEGORICAL_VIEWS


cdef void *packed_class_weight(const View *weight, fl_dtype dtype) noexcept nogil:
    """A contiguous copy in the computing type, for the caller to free."""
    cdef void *packed = malloc(weight.shape[0] * fl_itemsize(dtype))
    cdef double value
    cdef int64_t k
    for k in range(weight.shape[0] if packed else 0):
        value = (<double *>(<char *>weight.array.data + k * weight.strides[0]))[0]
        if dtype == FL_FLOAT32:
            (<float *>packed)[k] = <float>value
        else:
            (<double *>packed)[k] = value
    return packed


cdef inline Status run_cross_entropy(
    View *views, bint target_is_rows, const Options *options, double *total
) noexcept nogil:
    """The logits, the target and the gradient are already described."""
    cdef fl_cross_entropy_problem problem
    cdef int64_t classes = views[LOGITS].shape[1]
    if classes == 0 or (classes == 1 and target_is_rows):  # the latter is meant for a binary loss
        return BAD_SIZE
    if not 0 <= options.label_smoothing <= 1:
        return BAD_OPTION
    cdef Status status = (
        start_batch(&problem.batch, &views[LOGITS], options, &views[ROW_WEIGHT], &views[ROW_LOSSES])
        or describe(
            &views[CLASS_WEIGHT], options.class_weight, FL_FLOAT64, False,
            classes, options.class_weight_stride,
        )
        or check_outputs(views, LOGITS, CATEGORICAL_VIEWS, True)
    )
    if status != OK:
        return status
    problem.class_axis = 1
    problem.logits = views[LOGITS].array
    problem.target = views[ROW_TARGET].array
    problem.gradient = views[GRADIENT].array
    problem.target_is_rows = target_is_rows
    problem.rows_are_normalized = False
    problem.ignores_label = options.ignores_label
    problem.ignore_index = options.ignore_index
    problem.label_smoothing = options.label_smoothing
    problem.class_weight = NULL
    if not options.class_weight:
        return <Status>core_cross_entropy(&problem, total)
    problem.class_weight = packed_class_weight(&views[CLASS_WEIGHT], problem.batch.computing_type)
    status = <Status>core_cross_entropy(&problem, total) if problem.class_weight else NO_MEMORY
    free(<void *>problem.class_weight)
    return status


cdef Status cross_entropy(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *logits, Py_ssize_t logits_row_stride, Py_ssize_t logits_class_stride,
    const int64_t *labels, Py_ssize_t labels_stride,
    floating *gradient, Py_ssize_t gradient_row_stride, Py_ssize_t gradient_class_stride,
    const Options *options, double *loss,
) noexcept nogil:
    cdef View views[CATEGORICAL_VIEWS]
    cdef fl_dtype dtype = dtype_of(logits)
    cdef double total
    cdef Status status = (
        describe(
            &views[LOGITS], logits, dtype, True,
            rows, logits_row_stride, classes, logits_class_stride,
        )
        or describe(&views[ROW_TARGET], labels, FL_INT64, True, rows, labels_stride)
        or describe(
            &views[GRADIENT], gradient, dtype, False,
            rows, gradient_row_stride, classes, gradient_class_stride,
        )
        or run_cross_entropy(views, False, options if options else &DEFAULTS, &total)
    )
    return report(status, &total, loss)


cdef Status soft_cross_entropy(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *logits, Py_ssize_t logits_row_stride, Py_ssize_t logits_class_stride,
    const floating *target, Py_ssize_t target_row_stride, Py_ssize_t target_class_stride,
    floating *gradient, Py_ssize_t gradient_row_stride, Py_ssize_t gradient_class_stride,
    const Options *options, double *loss,
) noexcept nogil:
    cdef View views[CATEGORICAL_VIEWS]
    cdef fl_dtype dtype = dtype_of(logits)
    cdef double total
    cdef Status status = (
        describe(
            &views[LOGITS], logits, dtype, True,
            rows, logits_row_stride, classes, logits_class_stride,
        )
        or describe(
            &views[ROW_TARGET], target, dtype, True,
            rows, target_row_stride, classes, target_class_stride,
        )
        or describe(
            &views[GRADIENT], gradient, dtype, False,
            rows, gradient_row_stride, classes, gradient_class_stride,
        )
        or run_cross_entropy(views, True, options if options else &DEFAULTS, &total)
    )
    return report(status, &total, loss)


# ---- Elementwise likelihoods ----

cdef enum:  # the outputs first
    GRADIENTS = 0, LOSSES = 3, PARAMETERS = 4, TARGET = 7, WEIGHT = 8, ELEMENTWISE_VIEWS = 9

# In the order of ScaleForm.
cdef int[4] GAUSSIANS = [
    core_find("gaussian_sigma"), core_find("gaussian_var"),
    core_find("gaussian"), core_find("gaussian_log_var"),
]
cdef uint64_t USABLE = 0  # a bit for the number of each likelihood that has a kernel
LIKELIHOODS = {}  # each id's number, or -1

cdef const fl_likelihood *described = core_describe(0)
while described:
    LIKELIHOODS[described.id.decode()] = core_find(described.id)
    if core_find(described.id) >= 0:
        USABLE |= <uint64_t>1 << core_find(described.id)
    described = core_describe(len(LIKELIHOODS))


cdef int find_likelihood(const char *name) noexcept nogil:
    return core_find(name)


cdef Status nll(
    Py_ssize_t size, int likelihood, const floating *target, Py_ssize_t target_stride,
    const floating *first, Py_ssize_t first_stride,
    const floating *second, Py_ssize_t second_stride,
    const floating *third, Py_ssize_t third_stride,
    floating *d_first, Py_ssize_t d_first_stride,
    floating *d_second, Py_ssize_t d_second_stride,
    floating *d_third, Py_ssize_t d_third_stride,
    const Options *options, double *loss,
) noexcept nogil:
    cdef View views[ELEMENTWISE_VIEWS]
    cdef fl_elementwise_problem problem
    cdef fl_dtype dtype = dtype_of(target)
    cdef double total
    if not (0 <= likelihood < 64 and USABLE >> likelihood & 1):
        return report(BAD_OPTION, &total, loss)
    cdef int p, count = core_describe(likelihood).parameter_count
    cdef (const void *)[3] parameters = [first, second, third]
    cdef (void *)[3] gradients = [d_first, d_second, d_third]
    cdef Py_ssize_t[3] strides = [first_stride, second_stride, third_stride]
    cdef Py_ssize_t[3] gradient_strides = [d_first_stride, d_second_stride, d_third_stride]
    cdef Status status = describe(&views[TARGET], target, dtype, True, size, target_stride)
    for p in range(FL_MAX_PARAMETERS):
        if p >= count:
            describe(&views[PARAMETERS + p], NULL, dtype, False, 0, 0)
            describe(&views[GRADIENTS + p], NULL, dtype, False, 0, 0)
            if parameters[p] or gradients[p]:
                status = status or BAD_OPTION
            continue
        status = (
            status
            or describe(&views[PARAMETERS + p], parameters[p], dtype, True, size, strides[p])
            or describe(
                &views[GRADIENTS + p], gradients[p], dtype, False,
                size if gradient_strides[p] else 1, gradient_strides[p],
            )
        )
    status = (
        status
        or start_batch(
            &problem.batch, &views[TARGET], options if options else &DEFAULTS,
            &views[WEIGHT], &views[LOSSES],
        )
        or check_outputs(views, PARAMETERS, ELEMENTWISE_VIEWS, False)
    )
    if status == OK:
        problem.likelihood, problem.target = likelihood, views[TARGET].array
        memset(problem.option, 0, sizeof(problem.option))
        for p in range(count):
            problem.parameter[p] = views[PARAMETERS + p].array
            problem.gradient[p] = views[GRADIENTS + p].array
            if size == 0 and has_elements(&views[GRADIENTS + p]):  # a sum of nothing
                (<floating *>problem.gradient[p].data)[0] = 0
        status = <Status>core_elementwise(&problem, &total)
    return report(status, &total, loss)


cdef Status gaussian_nll(
    Py_ssize_t size, ScaleForm form,
    const floating *mean, Py_ssize_t mean_stride,
    const floating *target, Py_ssize_t target_stride,
    const floating *scale, Py_ssize_t scale_stride,
    floating *d_mean, Py_ssize_t d_mean_stride,
    floating *d_scale, Py_ssize_t d_scale_stride,
    const Options *options, double *loss,
) noexcept nogil:
    cdef floating *absent = NULL
    cdef Py_ssize_t unused = 0
    return nll(
        size, GAUSSIANS[<int>form] if SIGMA <= form <= LOG_VAR else <int>-1, target, target_stride,
        mean, mean_stride, scale, scale_stride, absent, unused,
        d_mean, d_mean_stride, d_scale, d_scale_stride, absent, unused, options, loss,
    )


# ---- softmax, log_softmax and logsumexp ----

cdef Status normalize(
    fl_normalizer function, Py_ssize_t rows, Py_ssize_t classes,
    const floating *x, Py_ssize_t x_row_stride, Py_ssize_t x_class_stride,
    floating *out, Py_ssize_t out_row_stride, Py_ssize_t out_class_stride,
) noexcept nogil:
    cdef View views[2]
    cdef fl_dtype dtype = dtype_of(x)
    cdef bint reduces = function == FL_LOGSUMEXP
    cdef Py_ssize_t row
    cdef Status status = (
        describe(&views[1], x, dtype, True, rows, x_row_stride, classes, x_class_stride)
        or describe(
            &views[0], out, dtype, True,
            rows, out_row_stride, 1 if reduces else classes, out_class_stride,
        )
        or check_outputs(views, 1, 2, not reduces)
    )
    if status != OK:
        return status
    if classes == 0:
        for row in range(rows if reduces else 0):
            out[row * out_row_stride] = -INFINITY
        return OK
    cdef fl_normalize_problem problem
    problem.function = function
    problem.rank = 2
    problem.shape = views[1].shape
    problem.class_axes = 0b10
    problem.computing_type = dtype
    problem.x = views[1].array
    problem.out = views[0].array
    return <Status>core_normalize(&problem)


cdef Status softmax(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *x, Py_ssize_t x_row_stride, Py_ssize_t x_class_stride,
    floating *out, Py_ssize_t out_row_stride, Py_ssize_t out_class_stride,
) noexcept nogil:
    return normalize(
        FL_SOFTMAX, rows, classes, x, x_row_stride, x_class_stride,
        out, out_row_stride, out_class_stride,
    )


cdef Status log_softmax(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *x, Py_ssize_t x_row_stride, Py_ssize_t x_class_stride,
    floating *out, Py_ssize_t out_row_stride, Py_ssize_t out_class_stride,
) noexcept nogil:
    return normalize(
        FL_LOG_SOFTMAX, rows, classes, x, x_row_stride, x_class_stride,
        out, out_row_stride, out_class_stride,
    )


cdef Status logsumexp(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *x, Py_ssize_t x_row_stride, Py_ssize_t x_class_stride,
    floating *out, Py_ssize_t out_stride,
) noexcept nogil:
    return normalize(
        FL_LOGSUMEXP, rows, classes, x, x_row_stride, x_class_stride, out, out_stride, 0
    )
