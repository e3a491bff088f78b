# fastlik's kernels for compiled callers: `from fastlik cimport cython_api as fl`.
#
# An array is a pointer and one stride per axis. Strides count elements, as in BLAS, and may be
# negative; an input's may be 0. `floating` is float or double, the same throughout a call.
# The functions need no GIL, keep nothing between calls, and may run on many threads at once.
# On failure the inputs are unchanged, `loss` is NaN, and other outputs may be partly written.

from cython cimport floating
from libc.stdint cimport int64_t


cpdef enum Status:
    OK
    NO_MEMORY
    BAD_LABEL
    BAD_TARGET
    BAD_SAMPLE_WEIGHT
    BAD_CLASS_WEIGHT
    BAD_SCALE
    BAD_SIZE
    BAD_POINTER
    BAD_OPTION
    OVERLAP

cpdef enum Reduction:
    MEAN
    SUM
    NONE  # each record's weighted loss goes to `losses`, and their sum to `loss`

cpdef enum ScaleForm:
    SIGMA
    VAR
    LOG_SIGMA
    LOG_VAR


# Start from `default_options()`. A NULL `options` argument means the same.
cdef struct Options:
    const double *sample_weight  # one per record, or NULL
    Py_ssize_t sample_weight_stride
    double *losses  # one per record if the reduction is NONE, and otherwise NULL
    Py_ssize_t losses_stride
    Reduction reduction
    # Only cross-entropy reads the rest.
    const double *class_weight  # one per class, or NULL
    Py_ssize_t class_weight_stride
    double label_smoothing
    bint ignores_label
    int64_t ignore_index


cdef inline Options default_options() noexcept nogil:
    """The defaults of the Python functions, with strides of 1."""
    cdef Options options
    options.sample_weight = NULL
    options.losses = NULL
    options.class_weight = NULL
    options.sample_weight_stride = options.losses_stride = options.class_weight_stride = 1
    options.reduction = MEAN
    options.label_smoothing = 0
    options.ignores_label = True
    options.ignore_index = -100
    return options


# Raises the ValueError or MemoryError that a status stands for, taking the GIL only to do so.
cpdef int check(int status) except -1 nogil

# `gradient` and `loss` may be NULL. `gradient` may be the same view as `logits`.
cdef Status cross_entropy(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *logits, Py_ssize_t logits_row_stride, Py_ssize_t logits_class_stride,
    const int64_t *labels, Py_ssize_t labels_stride,
    floating *gradient, Py_ssize_t gradient_row_stride, Py_ssize_t gradient_class_stride,
    const Options *options, double *loss,
) noexcept nogil

# The same, against one-hot rows, probabilities or counts.
cdef Status soft_cross_entropy(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *logits, Py_ssize_t logits_row_stride, Py_ssize_t logits_class_stride,
    const floating *target, Py_ssize_t target_row_stride, Py_ssize_t target_class_stride,
    floating *gradient, Py_ssize_t gradient_row_stride, Py_ssize_t gradient_class_stride,
    const Options *options, double *loss,
) noexcept nogil

# The number of the likelihood whose Python function is NAME_nll, or -1. Do not store it: it may
# change in another release.
cdef int find_likelihood(const char *name) noexcept nogil

# Any elementwise likelihood, with its parameters in the Python function's order, and NULL for those
# that it lacks. The gradients and `loss` may be NULL. A gradient with stride 0 is summed into one
# number.
cdef Status nll(
    Py_ssize_t size, int likelihood, const floating *target, Py_ssize_t target_stride,
    const floating *first, Py_ssize_t first_stride,
    const floating *second, Py_ssize_t second_stride,
    const floating *third, Py_ssize_t third_stride,
    floating *d_first, Py_ssize_t d_first_stride,
    floating *d_second, Py_ssize_t d_second_stride,
    floating *d_third, Py_ssize_t d_third_stride,
    const Options *options, double *loss,
) noexcept nogil

# `nll` for the Gaussian, with any form of its scale.
cdef Status gaussian_nll(
    Py_ssize_t size, ScaleForm form,
    const floating *mean, Py_ssize_t mean_stride,
    const floating *target, Py_ssize_t target_stride,
    const floating *scale, Py_ssize_t scale_stride,
    floating *d_mean, Py_ssize_t d_mean_stride,
    floating *d_scale, Py_ssize_t d_scale_stride,
    const Options *options, double *loss,
) noexcept nogil

# Over each row's classes. In the first two, `out` may be the same view as `x`.
cdef Status softmax(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *x, Py_ssize_t x_row_stride, Py_ssize_t x_class_stride,
    floating *out, Py_ssize_t out_row_stride, Py_ssize_t out_class_stride,
) noexcept nogil

cdef Status log_softmax(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *x, Py_ssize_t x_row_stride, Py_ssize_t x_class_stride,
    floating *out, Py_ssize_t out_row_stride, Py_ssize_t out_class_stride,
) noexcept nogil

cdef Status logsumexp(
    Py_ssize_t rows, Py_ssize_t classes,
    const floating *x, Py_ssize_t x_row_stride, Py_ssize_t x_class_stride,
    floating *out, Py_ssize_t out_stride,
) noexcept nogil
