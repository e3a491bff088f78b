/* Checking, totalling and narrowing weights. */
#ifndef FL_KERNELS_WEIGHTS_H
#define FL_KERNELS_WEIGHTS_H

#include "fastlik.h"
#include "simd/simd.h"

#define weights_are_valid FL_VARIANT(fl_weights_are_valid)
#define double_weights_are_valid FL_FLOAT64_VARIANT(fl_weights_are_valid)
#define total_sample_weight FL_VARIANT(fl_total_sample_weight)
#define total_sample_weight_as_double FL_FLOAT64_VARIANT(fl_total_sample_weight)

/* The limits of a weight. Only a mean, which rescales them, takes weights beyond real's range. */
typedef struct {
    double least, most;
} weight_range;

#define CLASS_WEIGHT_RANGE ((weight_range){0, REAL_MAX})

static inline weight_range sample_weight_range(const fl_batch *batch) {
    double most = batch->mean || batch->computing_type == FL_FLOAT64 ? DBL_MAX : FLT_MAX;
    return (weight_range){batch->mean ? 0 : -most, most};
}

bool weights_are_valid(const real *weights, int64_t length, weight_range range);
bool double_weights_are_valid(const double *weights, int64_t length, weight_range range);

/* Checks the sample weights of a batch that is not empty, and sums them over all its elements. */
fl_status total_sample_weight(const fl_batch *batch, double *total);
fl_status total_sample_weight_as_double(const fl_batch *batch, double *total);

/* weight * factor, which is 0 only if one of them is: a tiny weight must not skip its record. */
static inline void narrow_weights(const double *restrict weights, double factor,
                                  real *restrict narrowed, int64_t length) {
    const real least = factor == 0 ? 0 : REAL_TRUE_MIN;
    for (int64_t i = 0; i < length; i++) {
        real product = (real)(weights[i] * factor);
        narrowed[i] = weights[i] == 0 ? 0 : product == 0 ? least : product;
    }
}

/* What multiplies each record's weighted gradient. With no weight at all, a mean has none. */
static inline double gradient_factor(const fl_batch *batch, double total_weight) {
    if (!batch->mean) return batch->gradient_scale;
    if (isinf(total_weight)) return NAN;
    return total_weight == 0 ? 0 : batch->gradient_scale / total_weight;
}

static inline double reduced_loss(const fl_batch *batch, double sum, double total_weight) {
    if (!batch->mean) return sum;
    return total_weight == 0 || isinf(total_weight) ? NAN : sum / total_weight;
}

#endif
