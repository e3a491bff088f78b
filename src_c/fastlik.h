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
    FL_BAD_TARGET,        /* a negative or infinite entry in a target row */
    FL_BAD_SAMPLE_WEIGHT, /* not finite, or negative under the mean */
    FL_BAD_CLASS_WEIGHT,  /* not finite, or negative */
    FL_BAD_SCALE,         /* sigma or var at or below zero */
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
 * The batch has the target's shape, and each element is a record. */

#define FL_MAX_PARAMETERS 2

typedef struct {
    fl_batch batch;
    fl_array target;
    fl_array parameter[FL_MAX_PARAMETERS]; /* a likelihood with one ignores the first */
    /* Outputs, each optional, overlapping nothing. A gradient is summed over the axes where its own
     * stride is 0. An empty batch writes nothing. */
    fl_array gradient[FL_MAX_PARAMETERS];
} fl_elementwise_problem;

typedef enum { FL_SIGMA, FL_VAR, FL_LOG_SIGMA, FL_LOG_VAR } fl_scale_form;

typedef struct {
    fl_scale_form form;
    bool omits_constant; /* leave out log(2 pi) / 2 */
    /* If set, a sigma or var of 0 is allowed, and one below `floor` is evaluated, gradient
     * included, at `floor`. */
    bool has_floor;
    double floor;
} fl_gaussian_options;

/* Parameter 0 is the mean, and parameter 1 the scale. A NULL `loss` saves summing it. */
fl_status fl_gaussian_nll(const fl_elementwise_problem *problem, const fl_gaussian_options *options,
                          double *loss);

/* gradient = target x parameter, and 0 where the target is: this takes each element's own gradients
 * through an upstream gradient. A gradient may be the same view as its parameter. `total` is 0 if
 * every target is finite. */
fl_status fl_apply_chain_rule(const fl_elementwise_problem *problem, double *total);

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
