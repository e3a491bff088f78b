/* Reading a round's arrays, and the loop for a likelihood with one or two scores per record.
 *
 * Such a likelihood writes a `record_formula`, wraps it in a task with `sweep_records`, and hands
 * the task to `run_round`. */
#ifndef FL_BOOSTING_ROUND_H
#define FL_BOOSTING_ROUND_H

#include "boosting/tables.h"
#include "runtime/grid.h"
#include "runtime/reduce.h"
#include "simd/accumulate.h"
#include "simd/shuffle.h"

/* XGBoost's own, for classes; it also mends a rounding error. */
#define HESSIAN_FLOOR ((real)1e-16)
#define MAX_OUTPUTS 2
#define RECORD_GROUP (FL_VECTOR_REGISTERS / 8) /* vectors */
#define RECORDS_PER_UNIT (32 * LANES)

enum { LOSS_SUM, WEIGHT_SUM };

/* The first `count` <= LANES of an array of either float type. The other lanes are 0. */
FL_INLINE vreal v_load_floats(const void *data, fl_dtype dtype, int64_t at, int count) {
    if (dtype == REAL_DTYPE) return v_load_first((const real *)data + at, count);
    typedef BY_PRECISION(double, float) other;
    typedef other vother __attribute__((vector_size(LANES * sizeof(other))));
    vother values = {0};
    memcpy(&values, (const other *)data + at, (size_t)count * sizeof(other));
    return __builtin_convertvector(values, vreal);
}

FL_INLINE vreal v_load_weights(const fl_boosting_round *round, int64_t at, int count) {
    if (!round->sample_weight) return v_fill_rest(v_splat(1), count, V_ZERO);
    return v_load_floats(round->sample_weight, FL_FLOAT32, at, count);
}

#define EVERY_OTHER_LANE(lane, first) (2 * lane + first)

FL_INLINE void load_scores(const fl_boosting_round *round, int outputs, int64_t at, int count,
                           vreal *scores) {
    const fl_dtype type = round->scores_type;
    if (outputs == 1 || !round->by_record) {
        FL_UNROLL
        for (int k = 0; k < outputs; k++)
            scores[k] = v_load_floats(round->scores, type, k * round->records + at, count);
        return;
    }
    const int beyond = 2 * count - LANES;
    vreal low = v_load_floats(round->scores, type, 2 * at, beyond > 0 ? LANES : 2 * count);
    vreal high = beyond > 0 ? v_load_floats(round->scores, type, 2 * at + LANES, beyond) : V_ZERO;
    scores[0] = SHUFFLE(low, high, EVERY_OTHER_LANE, 0);
    scores[1] = SHUFFLE(low, high, EVERY_OTHER_LANE, 1);
}

/* All before the sample weight. */
typedef struct {
    vreal loss, weight_in_mean, gradient[MAX_OUTPUTS], hessian[MAX_OUTPUTS];
    vmask bad_label;
} record_terms;

/* If it `differentiates`, the loss need only be finite when the true one is. */
typedef record_terms record_formula(const vreal *scores, vreal target, const void *constants,
                                    bool differentiates);

typedef struct {
    record_formula *formula;
    const void *constants;
    int outputs;
    bool floors_hessian;
} record_likelihood;

typedef struct {
    wide_sum loss, weight;
    vreal rough_loss; /* beside derivatives, the loss only has to show whether it is finite */
    vmask bad_label, bad_weight;
} record_totals;

FL_INLINE void deliver_terms(const fl_boosting_round *round, record_likelihood likelihood,
                             bool differentiates, record_terms terms, int64_t at, int count,
                             record_totals *totals) {
    /* The spare lanes of a last vector are records of weight 0. */
    vreal weight = v_splat(1);
    if (round->sample_weight || count < LANES) {
        weight = v_load_weights(round, at, count);
        totals->bad_weight |= v_not_less(v_abs(weight), v_splat(INFINITY));
        if (!differentiates) totals->bad_weight |= v_less(weight, V_ZERO);
        terms.bad_label &= v_nonzero(weight);
        terms.loss = v_keep(v_nonzero(weight), terms.loss);
        FL_UNROLL
        for (int k = 0; k < likelihood.outputs; k++) {
            terms.gradient[k] = v_times_unless_zero(weight, terms.gradient[k]);
            terms.hessian[k] = v_times_unless_zero(weight, terms.hessian[k]);
        }
    }
    totals->bad_label |= terms.bad_label;
    if (!differentiates) {
        wide_sum_add_product(&totals->loss, weight, terms.loss);
        wide_sum_add_product(&totals->weight, weight, terms.weight_in_mean);
        return;
    }
    totals->rough_loss += weight * terms.loss;
    FL_UNROLL
    for (int k = 0; k < likelihood.outputs; k++) {
        vreal hessian = terms.hessian[k];
        if (likelihood.floors_hessian) hessian = v_max(v_splat(HESSIAN_FLOOR), hessian);
        v_store_first((real *)round->gradient + k * round->records + at, terms.gradient[k], count);
        v_store_first((real *)round->hessian + k * round->records + at, hessian, count);
    }
}

/* Several vectors' formulas stand side by side, so that the compiler can interleave them. */
FL_INLINE void visit_records(const fl_boosting_round *round, record_likelihood likelihood,
                             bool differentiates, int64_t at, int vectors, int count,
                             record_totals *totals) {
    vreal scores[RECORD_GROUP][MAX_OUTPUTS], target[RECORD_GROUP];
    record_terms terms[RECORD_GROUP];
    EACH_IN_GROUP(i, vectors) {
        target[i] = v_load_floats(round->target, FL_FLOAT32, at + i * LANES, count);
        load_scores(round, likelihood.outputs, at + i * LANES, count, scores[i]);
    }
    EACH_IN_GROUP(i, vectors) {
        terms[i] = likelihood.formula(scores[i], target[i], likelihood.constants, differentiates);
    }
    EACH_IN_GROUP(i, vectors) {
        deliver_terms(round, likelihood, differentiates, terms[i], at + i * LANES, count, totals);
    }
}

FL_INLINE fl_status sweep_in_mode(const fl_boosting_round *round, record_likelihood likelihood,
                                  bool differentiates, int64_t begin, int64_t end, fl_sum *sums) {
    record_totals totals = {.bad_label = v_first_lanes(0), .bad_weight = v_first_lanes(0)};
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t first = unit * RECORDS_PER_UNIT;
        const int64_t last = fl_min(first + RECORDS_PER_UNIT, round->records);
        totals.rough_loss = V_ZERO;
        for (; first + RECORD_GROUP * LANES <= last; first += RECORD_GROUP * LANES)
            visit_records(round, likelihood, differentiates, first, RECORD_GROUP, LANES, &totals);
        EACH_VECTOR(
            at, count, last - first,
            visit_records(round, likelihood, differentiates, first + at, 1, count, &totals));
        if (differentiates) wide_sum_add(&totals.loss, totals.rough_loss);
    }
    wide_sum_settle(&totals.loss, &sums[LOSS_SUM]);
    wide_sum_settle(&totals.weight, &sums[WEIGHT_SUM]);
    if (v_any(totals.bad_weight)) return FL_BAD_SAMPLE_WEIGHT;
    return v_any(totals.bad_label) ? FL_BAD_LABEL : FL_OK;
}

/* The round is a copy, so that the compiler can keep its fields in registers. */
FL_INLINE fl_status sweep_records(fl_boosting_round round, record_likelihood likelihood,
                                  int64_t begin, int64_t end, fl_sum *sums) {
    unsigned mode = begin_flush_to_zero();
    fl_status status = round.gradient ? sweep_in_mode(&round, likelihood, true, begin, end, sums)
                                      : sweep_in_mode(&round, likelihood, false, begin, end, sums);
    end_flush_to_zero(mode);
    return status;
}

static inline fl_status run_round(const fl_boosting_round *round, fl_block_task *task,
                                  const void *context, double *loss) {
    double totals[FL_MAX_SUMS];
    fl_reduction reduction = {task, context, fl_ceil_div(round->records, RECORDS_PER_UNIT),
                              (double)round->records * 2 * NANOSECONDS_PER_ELEMENT, false};
    fl_status status = fl_reduce(&reduction, totals);
    if (status != FL_OK) return status;
    double mean = totals[WEIGHT_SUM] == 0 ? NAN : totals[LOSS_SUM] / totals[WEIGHT_SUM];
    *loss = round->gradient ? totals[LOSS_SUM] : mean;
    return FL_OK;
}

#endif
