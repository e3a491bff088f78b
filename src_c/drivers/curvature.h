/* The driver for boosters: each record's gradients and their curvature, or else the mean loss. */
#ifndef FL_DRIVERS_CURVATURE_H
#define FL_DRIVERS_CURVATURE_H

#include "arrays/weights.h"
#include "drivers/formula.h"
#include "runtime/reduce.h"
#include "simd/accumulate.h"
#include "simd/shuffle.h"

/* XGBoost's own floor for classes. It also keeps a rounding error from making a Hessian negative.
 */
#define HESSIAN_FLOOR ((real)1e-16)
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
        EACH_IN_GROUP(k, outputs) {
            scores[k] = v_load_floats(round->scores, type, k * round->records + at, count);
        }
        return;
    }
    vreal rows[FL_MAX_PARAMETERS];
    EACH_IN_GROUP(k, outputs) {
        const int left = (int)fl_min(outputs * count - k * LANES, LANES);
        rows[k] =
            left > 0 ? v_load_floats(round->scores, type, outputs * at + k * LANES, left) : V_ZERO;
    }
    if (outputs == 2) {
        scores[0] = SHUFFLE(rows[0], rows[1], EVERY_OTHER_LANE, 0);
        scores[1] = SHUFFLE(rows[0], rows[1], EVERY_OTHER_LANE, 1);
        return;
    }
    real values[FL_MAX_PARAMETERS * LANES], column[LANES];
    memcpy(values, rows, (size_t)outputs * sizeof(vreal));
    EACH_IN_GROUP(k, outputs) {
        for (int lane = 0; lane < LANES; lane++) column[lane] = values[lane * outputs + k];
        scores[k] = v_load(column);
    }
}

/* What is fixed for a whole round. As local copies, the compiler can keep these in registers. */
typedef struct {
    fl_boosting_round round;
    formula_mode mode;
    real start[FL_MAX_PARAMETERS], offset, inverse_unit;
    bool has_start;
} round_constants;

typedef struct {
    wide_sum loss, weight;
    vreal rough_loss; /* beside derivatives, the loss only has to show whether it is finite */
    vmask bad_target, bad_weight;
} record_totals;

FL_INLINE element_terms evaluate_records(const round_constants *c, formula f, vreal target,
                                         const vreal *parameter, bool differentiates) {
    formula_mode mode = with_care(c->mode, true);
    mode.needs_loss = !differentiates;
    if (f.target == FL_ANY_NUMBER || f.target == FL_FINITE_ABOVE_ZERO)
        target = (target - c->offset) * c->inverse_unit;
    const element_prologue prologue = f.prologue(parameter[f.parameters - 1], mode);
    return f.terms(target, parameter, prologue.value, mode);
}

FL_INLINE void deliver_terms(const round_constants *c, formula f, bool differentiates, vreal target,
                             element_terms terms, int64_t at, int count, record_totals *totals) {
    const fl_boosting_round *round = &c->round;
    vmask bad_target = outside_domain(f.target, target);
    /* The spare lanes of a last vector are records of weight 0. */
    vreal weight = v_splat(1);
    if (round->sample_weight || count < LANES) {
        weight = v_load_weights(round, at, count);
        totals->bad_weight |= v_bad_weights(weight, differentiates);
        bad_target &= v_nonzero(weight);
        terms.loss = v_keep(v_nonzero(weight), terms.loss);
        EACH_IN_GROUP(k, f.parameters) {
            terms.gradient[k] = v_times_unless_zero(weight, terms.gradient[k]);
            terms.curvature[k] = v_times_unless_zero(weight, terms.curvature[k]);
        }
    }
    totals->bad_target |= bad_target;
    if (!differentiates) {
        wide_sum_add_product(&totals->loss, weight, terms.loss);
        wide_sum_add_product(&totals->weight, weight,
                             f.weight_in_mean ? f.weight_in_mean(target, c->mode) : v_splat(1));
        return;
    }
    totals->rough_loss += weight * terms.loss;
    EACH_IN_GROUP(k, f.parameters) {
        vreal hessian = terms.curvature[k];
        if (f.least_curvature > 0) hessian = v_max(v_splat(f.least_curvature), hessian);
        v_store_first((real *)round->gradient + k * round->records + at, terms.gradient[k], count);
        v_store_first((real *)round->hessian + k * round->records + at, hessian, count);
    }
}

/* Several vectors' formulas stand side by side, so that the compiler can interleave them. */
FL_INLINE void visit_records(const round_constants *c, formula f, bool differentiates, int64_t at,
                             int vectors, int count, record_totals *totals) {
    vreal scores[RECORD_GROUP][FL_MAX_PARAMETERS], target[RECORD_GROUP];
    element_terms terms[RECORD_GROUP];
    EACH_IN_GROUP(i, vectors) {
        target[i] = v_load_floats(c->round.target, FL_FLOAT32, at + i * LANES, count);
        load_scores(&c->round, f.parameters, at + i * LANES, count, scores[i]);
    }
    if (__builtin_expect(c->has_start, 0)) {
        EACH_IN_GROUP(i, vectors) EACH_IN_GROUP(k, f.parameters) scores[i][k] += c->start[k];
    }
    EACH_IN_GROUP(i, vectors)
    terms[i] = evaluate_records(c, f, target[i], scores[i], differentiates);
    EACH_IN_GROUP(i, vectors) {
        deliver_terms(c, f, differentiates, target[i], terms[i], at + i * LANES, count, totals);
    }
}

FL_INLINE fl_status visit_units(const round_constants *c, formula f, bool differentiates,
                                int64_t begin, int64_t end, fl_sum *sums) {
    record_totals totals = {.bad_target = v_first_lanes(0), .bad_weight = v_first_lanes(0)};
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t first = unit * RECORDS_PER_UNIT;
        const int64_t last = fl_min(first + RECORDS_PER_UNIT, c->round.records);
        totals.rough_loss = V_ZERO;
        for (; !f.is_costly && first + RECORD_GROUP * LANES <= last; first += RECORD_GROUP * LANES)
            visit_records(c, f, differentiates, first, RECORD_GROUP, LANES, &totals);
        EACH_VECTOR(at, count, last - first,
                    visit_records(c, f, differentiates, first + at, 1, count, &totals));
        if (differentiates) wide_sum_add(&totals.loss, totals.rough_loss);
    }
    wide_sum_settle(&totals.loss, &sums[LOSS_SUM]);
    wide_sum_settle(&totals.weight, &sums[WEIGHT_SUM]);
    if (v_any(totals.bad_weight)) return FL_BAD_SAMPLE_WEIGHT;
    return v_any(totals.bad_target) ? FL_BAD_TARGET : FL_OK;
}

FL_INLINE fl_status curvature_loop(const fl_boosting_round *round, formula f, int64_t begin,
                                   int64_t end, fl_sum *sums) {
    round_constants c = {*round, mode_with_options(round->option), .offset = (real)round->offset,
                         .inverse_unit = (real)(1 / round->unit)};
    EACH_IN_GROUP(k, f.parameters) {
        c.start[k] = (real)round->start[k];
        c.has_start |= round->start[k] != 0;
    }
    unsigned mode = begin_flush_to_zero();
    fl_status status = round->gradient ? visit_units(&c, f, true, begin, end, sums)
                                       : visit_units(&c, f, false, begin, end, sums);
    end_flush_to_zero(mode);
    return status;
}

/* `task` is a likelihood's `curvature_loop`. */
static inline fl_status run_round(const fl_boosting_round *round, fl_block_task *task, double cost,
                                  double *loss) {
    double totals[FL_MAX_SUMS];
    const double work = 2 * (double)round->records; /* a record is two elements' work */
    fl_reduction reduction = {task, round, fl_ceil_div(round->records, RECORDS_PER_UNIT),
                              work * sizeof(real), work * cost * NANOSECONDS_PER_ELEMENT};
    fl_status status = fl_reduce(&reduction, totals);
    if (status != FL_OK) return status;
    double mean = totals[WEIGHT_SUM] == 0 ? NAN : totals[LOSS_SUM] / totals[WEIGHT_SUM];
    *loss = round->gradient ? totals[LOSS_SUM] : mean;
    return FL_OK;
}

#endif
