/* Checking, totalling and loading weights. */
#ifndef FL_ARRAYS_WEIGHTS_H
#define FL_ARRAYS_WEIGHTS_H

#include "arrays/transfer.h"

#define weights_are_valid FL_VARIANT(fl_weights_are_valid)
#define survey_as_real FL_VARIANT(fl_survey_weights)
#define survey_as_double FL_FLOAT64_VARIANT(fl_survey_weights)

/* The lanes whose weight is not finite, or is negative when that is not allowed. */
FL_INLINE vmask v_bad_weights(vreal weight, bool may_be_negative) {
    const vmask not_finite = v_not_less(v_abs(weight), v_splat(INFINITY));
    return may_be_negative ? not_finite : not_finite | v_less(weight, V_ZERO);
}

/* Whether all pass v_bad_weights and are at most `most` in magnitude. */
bool weights_are_valid(const real *weights, int64_t length, real most, bool may_be_negative);

typedef struct {
    /* A power of two that multiplies every weight. A mean does not depend on the weights' scale, so
     * very large or small weights are brought near 1 to avoid overflow and underflow. */
    double factor;
    double total; /* over the records, after `factor`; only for a mean */
} weight_survey;

fl_status survey_as_real(const fl_batch *batch, uint64_t record_axes, weight_survey *survey);
fl_status survey_as_double(const fl_batch *batch, uint64_t record_axes, weight_survey *survey);

/* Checks and sums the sample weights of a batch of `records` > 0 records. */
static inline fl_status survey_weights(const fl_batch *batch, uint64_t record_axes, int64_t records,
                                       weight_survey *survey) {
    *survey = (weight_survey){1, (double)records};
    if (!batch->sample_weight.data) return FL_OK;
    return batch->sample_weight.dtype == FL_FLOAT64 ? survey_as_double(batch, record_axes, survey)
                                                    : survey_as_real(batch, record_axes, survey);
}

static inline bool weights_need_narrowing(fl_dtype dtype, double factor) {
    return factor != 1 || (dtype == FL_FLOAT64 && REAL_DTYPE != FL_FLOAT64);
}

/* Loads the weights times `factor`. One that would underflow to 0 becomes the smallest subnormal,
 * because a weight of 0 would skip its record. */
static inline void load_weights(const fl_box *box, double factor, double *restrict spare,
                                real *restrict weights) {
    if (!weights_need_narrowing(box->dtype, factor)) {
        load_box(box, weights);
        return;
    }
    const double *wide = (const double *)box->data;
    if (!fl_box_is_packed(box, FL_FLOAT64)) {
        load_box_as_double(box, spare);
        wide = spare;
    }
    for (int64_t i = 0, count = box->elements; i < count; i++) {
        real product = (real)(wide[i] * factor);
        weights[i] = product == 0 && wide[i] != 0 ? REAL_TRUE_MIN : product;
    }
}

/* The factor on each record's weighted gradient. It is 0 for a mean whose total weight is 0. */
static inline real gradient_factor(const fl_batch *batch, double total_weight) {
    if (!batch->mean) return (real)batch->gradient_scale;
    if (isinf(total_weight)) return NAN;
    return total_weight == 0 ? 0 : (real)(batch->gradient_scale / total_weight);
}

static inline double reduced_loss(const fl_batch *batch, double sum, double total_weight) {
    if (!batch->mean) return sum;
    return total_weight == 0 || isinf(total_weight) ? NAN : sum / total_weight;
}

#endif
