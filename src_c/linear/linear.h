/* The cross-entropy of logits = hidden weight' + bias against labels, without holding all the
 * logits at once. In this folder, ' is the transpose. */
#ifndef FL_LINEAR_H
#define FL_LINEAR_H

#include "fastlik.h"

/* With few records, the weight's gradient G' hidden is far larger than its two factors, so they can
 * be returned instead. Each row of this dense matrix holds one record's G, the gradient of its
 * logits, and then its `hidden`. Skipped records are left out, and the matrix ends with a row of
 * zeros for each. */
typedef struct {
    void *data;
    fl_dtype dtype; /* float32 or float64 */
    int64_t rows, classes, features;
} fl_linear_factors;

typedef struct {
    /* The loss as if the logits existed, with classes on the last axis and labels for a target.
     * Its `logits` and `gradient` are not used. */
    fl_cross_entropy_problem loss;
    int64_t features; /* this and the number of classes must fit an `int`, which is BLAS's limit */
    fl_array hidden;  /* the loss's shape, with features in place of classes */
    fl_array weight;  /* classes x features; its data need not be aligned */
    fl_array bias;    /* optional; one per class */
    /* Outputs of any float type, each optional, overlapping nothing. `d_weight` and `d_bias` are
     * C-contiguous. */
    fl_array d_hidden, d_weight, d_bias;
    void *factors; /* an output in place of `d_weight`, in the computing type */
} fl_linear_problem;

/* Calls `fl_gemm`. The same bits for any number of threads; on failure, no output is usable. */
fl_status fl_linear_cross_entropy(const fl_linear_problem *problem, double *loss);

/* Calls `fl_gemm`. Writes `scale` times the factors' product, C-contiguous and of their type. */
fl_status fl_multiply_factors(const fl_linear_factors *factors, double scale, void *d_weight);

#endif
