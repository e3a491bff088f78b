# What a stack's outputs say about each record. All arrays are dense, and float32 or float64.
# Uses: declarations, arrays, results, records

cdef extern from "train/answers.h" nogil:
    ctypedef enum fl_moment:
        FL_MEAN, FL_DEVIATION

    ctypedef struct fl_gaussians:
        fl_dtype dtype
        const void *outputs
        int64_t members, records, targets
        bint has_log_sigmas
        const double *low
        const double *high
        const double *shift
        const double *centre
        const double *scale

    ctypedef enum fl_mixture_summary:
        FL_MIXTURE_MEAN, FL_MIXTURE_SPREAD, FL_MIXTURE_SIGMA, FL_MIXTURE_QUANTILE

    void fl_find_largest(fl_dtype, const void *, int64_t count, int64_t width, int64_t *positions)
    void fl_take_moment(fl_dtype, const void *, int64_t members, int64_t length, fl_moment, void *)
    bint fl_summarize_gaussians(const fl_gaussians *, fl_mixture_summary, double z, double *result)
    void fl_score_gaussians(
        const fl_gaussians *, const double *target, double *log_likelihoods, void *d_outputs
    )


def find_largest(ndarray rows not None):
    """`rows.argmax(axis=1)` of a matrix."""
    cdef ndarray positions = cnp.PyArray_SimpleNew(1, rows.shape, cnp.NPY_INT64)
    cdef fl_dtype dtype = computing_type_of(rows)
    with nogil:
        fl_find_largest(
            dtype, cnp.PyArray_DATA(rows), rows.shape[0], rows.shape[1],
            <int64_t *>cnp.PyArray_DATA(positions),
        )
    return positions


cdef ndarray take_moment(ndarray stack, fl_moment moment):
    cdef fl_dtype dtype = computing_type_of(stack)
    cdef ndarray result = empty(stack.ndim - 1, stack.shape + 1, dtype)
    cdef int64_t length = cnp.PyArray_SIZE(result)
    with nogil:
        fl_take_moment(
            dtype, cnp.PyArray_DATA(stack), stack.shape[0], length, moment, cnp.PyArray_DATA(result)
        )
    return result


def mean_of_members(ndarray stack not None):
    """`stack.mean(axis=0)`, which may be a view."""
    return stack[0] if stack.shape[0] == 1 else take_moment(stack, FL_MEAN)


def deviation_of_members(ndarray stack not None):
    """`stack.std(axis=0)`."""
    return take_moment(stack, FL_DEVIATION)


cdef class Gaussians:
    """Reads a stack's outputs as Gaussians, and mixes them. answers.h describes the arrays.

    Summaries are `(n, d)` or, if `is_scalar`, `(n,)`.
    """

    cdef ndarray centre, scale, low, high, shift
    cdef bint is_scalar

    def __cinit__(self, centre, scale, low, high, shift, bint is_scalar):
        self.centre, self.scale, self.low, self.high, self.shift = [
            np.ascontiguousarray(each, np.float64) for each in (centre, scale, low, high, shift)
        ]
        self.is_scalar = is_scalar

    cdef fl_gaussians describe(self, ndarray outputs) noexcept:
        cdef int64_t targets = self.centre.shape[0]
        return fl_gaussians(
            computing_type_of(outputs), data_or_null(outputs), outputs.shape[0], outputs.shape[1],
            targets, outputs.shape[2] > targets, <const double *>data_or_null(self.low),
            <const double *>data_or_null(self.high), <const double *>data_or_null(self.shift),
            <const double *>data_or_null(self.centre), <const double *>data_or_null(self.scale),
        )

    cdef ndarray summarize(self, ndarray outputs, fl_mixture_summary summary, double z):
        cdef fl_gaussians g = self.describe(outputs)
        cdef ndarray result = empty(2 - self.is_scalar, [g.records, g.targets], FL_FLOAT64)
        cdef bint has_memory
        with nogil:
            has_memory = fl_summarize_gaussians(&g, summary, z, <double *>cnp.PyArray_DATA(result))
        if not has_memory:
            raise MemoryError
        return result

    def mean(self, ndarray outputs not None):
        return self.summarize(outputs, FL_MIXTURE_MEAN, 0)

    def spread(self, ndarray outputs not None):
        return self.summarize(outputs, FL_MIXTURE_SPREAD, 0)

    def sigma(self, ndarray outputs not None):
        return self.summarize(outputs, FL_MIXTURE_SIGMA, 0)

    def quantile(self, ndarray outputs not None, double z):
        """The one that a standard normal variable has at `z`."""
        return self.summarize(outputs, FL_MIXTURE_QUANTILE, z)

    def score(self, ndarray outputs not None, ndarray target not None, bint with_gradient):
        """Each member's log likelihoods, and their negatives' gradient or None."""
        cdef fl_gaussians g = self.describe(outputs)
        cdef ndarray log_likelihoods = empty(2, outputs.shape, FL_FLOAT64)
        cdef ndarray d_outputs = empty(3, outputs.shape, g.dtype) if with_gradient else None
        cdef void *gradient_data = data_or_null(d_outputs)
        with nogil:
            fl_score_gaussians(
                &g, <const double *>cnp.PyArray_DATA(target),
                <double *>cnp.PyArray_DATA(log_likelihoods), gradient_data,
            )
        return log_likelihoods, d_outputs
