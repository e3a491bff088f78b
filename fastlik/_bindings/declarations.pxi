# src_c/fastlik.h, which documents these.

from libc.stdint cimport int64_t, uint64_t


cdef extern from "fastlik.h" nogil:
    enum:
        FL_MAX_RANK
        FL_MAX_PARAMETERS
        FL_MAX_OPTIONS

    ctypedef enum fl_dtype:
        FL_FLOAT16, FL_BFLOAT16, FL_FLOAT32, FL_FLOAT64
        FL_INT8, FL_INT16, FL_INT32, FL_INT64
        FL_UINT8, FL_UINT16, FL_UINT32, FL_UINT64

    int fl_itemsize(fl_dtype dtype)

    ctypedef enum fl_status:
        FL_OK, FL_NO_MEMORY, FL_BAD_LABEL, FL_BAD_TARGET
        FL_BAD_SAMPLE_WEIGHT, FL_BAD_CLASS_WEIGHT, FL_BAD_PARAMETER

    ctypedef struct fl_array:
        void *data
        const int64_t *strides
        fl_dtype dtype

    ctypedef struct fl_batch:
        int rank
        const int64_t *shape
        fl_dtype computing_type
        fl_array sample_weight
        fl_array losses
        bint mean
        double gradient_scale

    ctypedef struct fl_cross_entropy_problem:
        fl_batch batch
        int class_axis
        fl_array logits
        fl_array target
        fl_array gradient
        bint target_is_rows
        bint rows_are_normalized
        bint ignores_label
        int64_t ignore_index
        const void *class_weight
        double label_smoothing

    fl_status fl_cross_entropy(const fl_cross_entropy_problem *problem, double *loss)
    fl_status fl_cross_entropy_weight(const fl_cross_entropy_problem *problem, double *total)

    ctypedef enum fl_normalizer:
        FL_SOFTMAX, FL_LOG_SOFTMAX, FL_LOGSUMEXP

    ctypedef struct fl_normalize_problem:
        fl_normalizer function
        int rank
        const int64_t *shape
        uint64_t class_axes
        fl_dtype computing_type
        fl_array x
        fl_array out

    fl_status fl_normalize(const fl_normalize_problem *problem)

    ctypedef enum fl_domain:
        FL_ZERO_OR_ONE

    ctypedef struct fl_parameter:
        const char *name
        fl_domain domain

    ctypedef struct fl_likelihood:
        const char *id
        fl_domain target
        int parameter_count
        fl_parameter parameter[FL_MAX_PARAMETERS]

    const fl_likelihood *fl_describe_likelihood(int number)
    int fl_find_likelihood(const char *id)

    ctypedef struct fl_elementwise_problem:
        int likelihood
        double option[FL_MAX_OPTIONS]
        fl_batch batch
        fl_array target
        fl_array parameter[FL_MAX_PARAMETERS]
        fl_array gradient[FL_MAX_PARAMETERS]

    fl_status fl_elementwise_nll(const fl_elementwise_problem *problem, double *loss)

    ctypedef struct fl_boosting_round:
        int64_t records, outputs
        fl_dtype computing_type, scores_type
        bint by_record
        const void *scores
        const float *target
        const float *sample_weight
        void *gradient
        void *hessian
        int likelihood
        double option[FL_MAX_OPTIONS]
        double start[FL_MAX_PARAMETERS]
        double offset, unit
        const void *class_weight
        double label_smoothing, hessian_factor

    fl_status fl_boost_elementwise(const fl_boosting_round *round, double *loss)
    fl_status fl_boost_cross_entropy(const fl_boosting_round *round, double *loss)

    void fl_initialize(int cpu_limit)
    const char *fl_available_isa(int index)
    const char *fl_current_isa()
    bint fl_select_isa(const char *name)
    bint fl_has_openmp()
    void fl_set_num_threads(int count)
    int fl_get_num_threads()
    void fl_forbid_threads()
    void fl_set_stall_guard(bint enabled)

    ctypedef enum fl_math_function:
        FL_EXP, FL_EXP_NONPOSITIVE, FL_LOG, FL_LOG1P

    void fl_vector_math(
        fl_math_function function, fl_dtype dtype, const void *x, void *out, int64_t count
    )


cdef extern from "runtime/system.h" nogil:
    void fl_prefer_huge_pages(void *data, int64_t bytes)
    bint fl_offer_pages(void *data, int64_t bytes)
    bint fl_memory_is_limited()
    void fl_trim_heap()
