/* The last pass over a block: its gradient, softmax or log_softmax. */
#ifndef FL_CATEGORICAL_OUTPUTS_H
#define FL_CATEGORICAL_OUTPUTS_H

#include "drivers/categorical/reductions.h"
#include "simd/divide.h"

/* Per-record factors. A class's gradient is scale (A e / S - w q), where exps.h defines e and S, q
 * is the smoothed target, w is the class weight, and A = sum of w q. */
enum {
    INVERSE,        /* 1 / S, or 0 for a skipped record */
    SCALE,          /* scale, or scale A for LABEL_LOSS */
    LABEL_GRADIENT, /* the finished gradient of the label's class */
    TOTAL,          /* A */
    UNIFORM,        /* the part of each q that smoothing adds */
    MAJORITY,       /* the e of a class whose probability is above 1/2, or else NaN */
    MINORITY_SHARE, /* A times the other classes' probability */
    FACTOR_COUNT,
    /* Softmax and log_softmax reuse the first two slots. */
    DIVISOR_FIRST = 0,
    DIVISOR_SECOND,
    LARGEST = 0,
    LOG_SUM, /* log sum exp(x - LARGEST) */
};

typedef struct {
    FL_ALIGNED record_values of[FACTOR_COUNT];
} record_factors;

/* `v` holds logits for LOG_SOFTMAX and otherwise exps. */
FL_INLINE vreal output_vector(categorical_goal goal, const block *b, const vreal *f, vreal v,
                              const real *row, real unsmoothed, int64_t at, int count) {
    if (goal == SOFTMAX) return v_divide(v, (vdivisor){f[DIVISOR_FIRST], f[DIVISOR_SECOND]});
    if (goal == LOG_SOFTMAX) return (v - f[LARGEST]) - f[LOG_SUM];
    vreal p = v * f[INVERSE], g = p;
    if (goal == SMOOTHED_LOSS) g = p * f[TOTAL] - class_weights_at(b, at, count) * f[UNIFORM];
    if (goal == ROWS_LOSS) {
        vreal q = unsmoothed * v_load_first(row + at, count) + f[UNIFORM];
        vreal wq = class_weights_at(b, at, count) * q;
        /* For p > 1/2, write p as 1 - the other classes' probability. A p - w q then does not
         * cancel for a one-hot row, which is as accurate as a label. */
        g = v_select(v_equal(v, f[MAJORITY]), (f[TOTAL] - wq) - f[MINORITY_SHARE],
                     p * f[TOTAL] - wq);
    }
    return v_keep(v_nonzero(f[INVERSE]), g * f[SCALE]);
}

FL_INLINE void write_strips(categorical_goal goal, const block *b, strips source,
                            const record_factors *factors, strips out, int64_t leading) {
    const real unsmoothed = goal == ROWS_LOSS ? (real)(1 - b->plan->loss->label_smoothing) : 1;
    const bool has_labels = goal == LABEL_LOSS || goal == SMOOTHED_LOSS;
    const bool sets_labels = has_labels && b->across;
    /* The last vector may overlap the one before, and `out` may be `source`, so compute it
     * first. */
    const int last_count = b->across || leading > 0 ? LANES : (int)b->strip_length;
    const int64_t last_at = b->strip_length - last_count;
    for (int64_t s = 0; s < b->strip_count; s++) {
        vreal f[FACTOR_COUNT];
        EACH_IN_GROUP(k, FACTOR_COUNT) f[k] = spread(b, factors->of[k], s);
        vreal label = sets_labels ? spread(b, b->label_lanes, s) : V_ZERO;
        const real *from = STRIP(source, s), *row = goal == ROWS_LOSS ? STRIP(b->rows, s) : NULL;
        real *to = STRIP(out, s);
        vreal last = output_vector(goal, b, f, v_load_first(from + last_at, last_count), row,
                                   unsmoothed, last_at, last_count);
        for (int64_t i = 0; i < leading; i++, label -= 1) {
            const int64_t at = i * LANES;
            vreal v = output_vector(goal, b, f, v_load(from + at), row, unsmoothed, at, LANES);
            if (sets_labels) v = v_select(v_equal(label, V_ZERO), f[LABEL_GRADIENT], v);
            v_store(to + at, v);
        }
        if (sets_labels) last = v_select(v_equal(label, V_ZERO), f[LABEL_GRADIENT], last);
        v_store_first(to + last_at, last, last_count);
        if (has_labels && !b->across && label_in_block(b, s) < (uint64_t)b->classes)
            to[label_in_block(b, s)] = factors->of[LABEL_GRADIENT][s];
    }
}

FL_INLINE void write_for(categorical_goal goal, block b, strips source,
                         const record_factors *factors, strips out) {
    WITH_CONSTANT_FLAG(across, b.across, {
        b.across = across;
        if (goal == SMOOTHED_LOSS || goal == ROWS_LOSS)
            write_strips(goal, &b, source, factors, out, (b.strip_length - 1) / LANES);
        else
            WITH_LEADING_VECTORS(leading, b.strip_length,
                                 write_strips(goal, &b, source, factors, out, leading));
    });
}

FL_NOINLINE void write_differences(const block *b, const record_factors *factors, strips out) {
    write_for(LOG_SOFTMAX, *b, b->logits, factors, out);
}

FL_NOINLINE void write_outputs(const block *b, strips exps, const record_factors *factors,
                               strips out) {
    switch (b->plan->goal) {
    case SOFTMAX: write_for(SOFTMAX, *b, exps, factors, out); break;
    case LOG_SOFTMAX: write_differences(b, factors, out); break;
    case LABEL_LOSS: write_for(LABEL_LOSS, *b, exps, factors, out); break;
    case SMOOTHED_LOSS: write_for(SMOOTHED_LOSS, *b, exps, factors, out); break;
    default: write_for(ROWS_LOSS, *b, exps, factors, out);
    }
}

/* Writes x - shift, or x if `shift` is NULL, by reusing log_softmax's loop. */
static inline void write_shifted(const block *b, const real *shift, strips out) {
    record_factors factors;
    for (int r = 0; r < b->records; r += LANES) {
        v_store(factors.of[LARGEST] + r, shift ? v_load(shift + r) : V_ZERO);
        v_store(factors.of[LOG_SUM] + r, V_ZERO);
    }
    write_differences(b, &factors, out);
}

#endif
