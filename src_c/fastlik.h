/* The C interface of the kernels.
 *
 * A call describes one problem over strided arrays. Every function is thread-safe, reports failure
 * by status, and gives the same bits for any number of threads. */
#ifndef FASTLIK_H
#define FASTLIK_H

#include <stdbool.h>
#include <stdint.h>

#define FL_MAX_RANK 64

/* Inputs may have any of these types. Outputs are floats; computing types are float32 or float64.
 */
typedef enum {
    FL_FLOAT16,
    FL_BFLOAT16,
    FL_FLOAT32,
    FL_FLOAT64,
    FL_INT8,
    FL_INT16,
    FL_INT32,
    FL_INT64,
    FL_UINT8,
    FL_UINT16,
    FL_UINT32,
    FL_UINT64,
} fl_dtype;

static inline int fl_itemsize(fl_dtype dtype) {
    static const int8_t bytes[] = {2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8};
    return bytes[dtype];
}

typedef enum {
    FL_OK,
    FL_NO_MEMORY,
    FL_BAD_LABEL,         /* not a whole number in 0..K-1, and not ignored */
    FL_BAD_TARGET,        /* outside its domain; in a target row, negative or infinite */
    FL_BAD_SAMPLE_WEIGHT, /* not finite, or negative under the mean */
    FL_BAD_CLASS_WEIGHT,  /* not finite, or negative */
    FL_BAD_PARAMETER,     /* outside its domain */
} fl_status;

/* Aligned, native-endian data. `strides` has one entry, in bytes, per axis of the problem's shape,
 * and 0 where the array is broadcast. NULL `data` means that the array is absent. */
typedef struct {
    void *data;
    const int64_t *strides;
    fl_dtype dtype;
} fl_array;

/* What every likelihood has: a shape, and a weighted sum or mean over its records. */
typedef struct {
    int rank;
    const int64_t *shape;
    fl_dtype computing_type;
    fl_array sample_weight; /* optional; a record of weight 0 is skipped */
    fl_array losses;        /* optional output: each record's weighted loss; not with `mean` */
    bool mean;              /* divide the loss and the gradient by the total weight */
    double gradient_scale;  /* multiplies the gradient before it is narrowed; usually 1 */
} fl_batch;

/* ---- Categorical ----
 * The batch has the logits' shape. Arrays with one value per record (labels, sample_weight, losses)
 * have a stride for each class axis too, which is not read. */

typedef struct {
    fl_batch batch;
    int class_axis; /* at least one class long */
    fl_array logits;
    fl_array target;   /* labels, or rows of the logits' shape */
    fl_array gradient; /* optional output; may be the same view as the logits */
    bool target_is_rows;
    /* Take each row to sum to 1, whatever it holds: rows are neither checked nor skipped. */
    bool rows_are_normalized;
    bool ignores_label;
    int64_t ignore_index;     /* compared by bit pattern with uint64 labels */
    const void *class_weight; /* optional; contiguous, in the computing type */
    double label_smoothing;
} fl_cross_entropy_problem;

/* On failure the outputs may be partly written, but a gradient that overwrites the logits is not.
 */
fl_status fl_cross_entropy(const fl_cross_entropy_problem *problem, double *loss);

/* Checks the target and the weights, and gives the mean's denominator. The logits are not read, and
 * may be absent. For callers that take a mean over several calls. */
fl_status fl_cross_entropy_weight(const fl_cross_entropy_problem *problem, double *total_weight);

typedef enum { FL_SOFTMAX, FL_LOG_SOFTMAX, FL_LOGSUMEXP } fl_normalizer;

typedef struct {
    fl_normalizer function;
    int rank;
    const int64_t *shape; /* the class axes are not empty */
    uint64_t class_axes;  /* bit i is set if axis i is summed over */
    fl_dtype computing_type;
    fl_array x;
    fl_array out; /* may be the same view as x; for FL_LOGSUMEXP, one value per record */
} fl_normalize_problem;

fl_status fl_normalize(const fl_normalize_problem *problem);

/* ---- Elementwise likelihoods ----
 * These have one loss for each element of the target. A file in likelihoods/ defines each. */

#define FL_MAX_PARAMETERS 3
#define FL_MAX_OPTIONS 6

typedef enum {
    FL_ANY_NUMBER,
    FL_ABOVE_ZERO,
    FL_FINITE_ABOVE_ZERO,
    FL_COUNT, /* finite and at least 0, whole or not */
    FL_PROBABILITY,
    FL_ZERO_OR_ONE,
} fl_domain;

typedef struct {
    const char *name;
    fl_domain domain;
} fl_parameter;

typedef struct {
    const char *id;
    fl_domain target;
    int parameter_count;
    fl_parameter parameter[FL_MAX_PARAMETERS];
} fl_likelihood;

/* Likelihoods are numbered from 0. NULL for a number that none has. */
const fl_likelihood *fl_describe_likelihood(int number);
/* -1 if none with this id has a kernel for `fl_elementwise_nll`. */
int fl_find_likelihood(const char *id);

typedef struct {
    int likelihood;
    double option[FL_MAX_OPTIONS]; /* the likelihood's own; all 0 gives its plain form */
    fl_batch batch;                /* has the target's shape, and each element is a record */
    fl_array target;
    fl_array parameter[FL_MAX_PARAMETERS]; /* as many as the likelihood has */
    /* Outputs, each optional, overlapping nothing. A gradient is summed over the axes where its own
     * stride is 0. An empty batch writes nothing. */
    fl_array gradient[FL_MAX_PARAMETERS];
} fl_elementwise_problem;

/* A NULL `loss` saves summing it. */
fl_status fl_elementwise_nll(const fl_elementwise_problem *problem, double *loss);

/* ---- Boosting ----
 * What a booster asks in each round: the gradient and the diagonal curvature of its summed loss, or
 * else its mean loss. All arrays are dense. */

typedef struct {
    int64_t records, outputs;
    fl_dtype computing_type;
    fl_dtype scores_type; /* float32 or float64, and no narrower than the computing type */
    bool by_record;       /* the scores are in C order, and otherwise in Fortran order */
    const void *scores;
    const float *target;        /* float32, as both boosters keep them */
    const float *sample_weight; /* optional */
    /* In the computing type. If these are NULL, `loss` receives the mean loss. If not, it receives
     * only some number that is finite when the loss is. */
    void *gradient, *hessian;

    /* For an elementwise likelihood, each parameter is its score plus its `start`. A continuous
     * target is taken as (target - offset) / unit, and the loss is in those units. */
    int likelihood;
    double option[FL_MAX_OPTIONS], start[FL_MAX_PARAMETERS], offset, unit;

    /* For the Categorical. */
    const void *class_weight; /* optional; valid, and in the computing type */
    double label_smoothing;
    double hessian_factor; /* on p (1 - p) */
} fl_boosting_round;

/* The derivatives are in Fortran order. */
fl_status fl_boost_elementwise(const fl_boosting_round *round, double *loss);
/* The derivatives are laid out as the scores are. */
fl_status fl_boost_cross_entropy(const fl_boosting_round *round, double *loss);

/* ---- Runtime ---- */

/* Call once, before anything else. Selects the best instruction set. `cpu_limit` caps the default
 * number of threads; 0 is no cap. */
void fl_initialize(int cpu_limit);

/* The instruction sets that this build and CPU can run, best first; NULL past the last. */
const char *fl_available_isa(int index);
const char *fl_current_isa(void);
bool fl_select_isa(const char *name);

bool fl_has_openmp(void);
void fl_set_num_threads(int count); /* 0 restores the default */
int fl_get_num_threads(void);
/* For good: OpenMP cannot be used in a process forked from one that had started its threads. */
void fl_forbid_threads(void);
/* On by default. Off, a large loop uses its threads even when that has been losing time. */
void fl_set_stall_guard(bool enabled);

/* The vector math on its own, so that its error can be measured. */
typedef enum { FL_EXP, FL_EXP_NONPOSITIVE, FL_LOG, FL_LOG1P } fl_math_function;
void fl_vector_math(fl_math_function function, fl_dtype dtype, const void *x, void *out,
                    int64_t count);

#endif
