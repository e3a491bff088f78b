/* The passes that reduce a block's logits and targets to a few values per record. In them x is a
 * logit, m its record's largest, t the target and w the class weight. */
#ifndef FL_CATEGORICAL_REDUCTIONS_H
#define FL_CATEGORICAL_REDUCTIONS_H

#include "drivers/categorical/prefetch.h"
#include "simd/accumulate.h"
#include "simd/shuffle.h"

/* What the passes find for each record. */
enum {
    MAX,   /* m; no less than -REAL_MAX, so that a masked class has x - m = -inf */
    SHIFT, /* SHIFT, PIVOT and OTHERS are explained in exps.h */
    PIVOT,
    OTHERS,
    LABEL_LOGIT,
    MASS,          /* sum of t */
    WEIGHTED_MASS, /* sum of w t */
    TARGET_GAP,    /* sum of w t (m - x) */
    UNIFORM_GAP,   /* sum of w (m - x) / K */
    BAD_ENTRIES,   /* not 0 if some t is negative or infinite */
    SUM_COUNT,
};

typedef struct {
    FL_ALIGNED record_values of[SUM_COUNT];
    vreal unfolded[SUM_COUNT][LANES];
} record_sums;

/* A pass reduces each strip to one vector. With lanes across records, that holds LANES records'
 * results. With lanes along classes it is one record's partial results: keep_strip saves it in
 * `unfolded`, and `collect` then reduces LANES such vectors horizontally at once. */
#define EACH_STRIP_GROUP(first, b) for (int first = 0; first < (b)->strip_count; first += LANES)

/* The sums of a skipped record are left as they were, and nothing depends on them. */
#define EACH_COUNTED_STRIP(s, first, b)                                                            \
    for (int64_t s = first, end_ = fl_min(first + LANES, (b)->strip_count); s < end_; s++)         \
        if (!is_skipped(b, s))

FL_INLINE void keep_strip(const block *b, record_sums *sums, int kind, int64_t strip, vreal v) {
    if (b->across)
        v_store(sums->of[kind] + strip * LANES, v);
    else
        sums->unfolded[kind][strip & (LANES - 1)] = v;
}

FL_NOINLINE vreal fold_sums(const vreal *unfolded) { return v_fold_each(unfolded, FOLD_SUM); }

FL_INLINE void collect(const block *b, record_sums *sums, int kind, int first) {
    if (b->across) return;
    const vreal *unfolded = sums->unfolded[kind];
    v_store(sums->of[kind] + first,
            kind == MAX ? v_fold_each(unfolded, FOLD_MAX) : fold_sums(unfolded));
}

/* Overlap is harmless to a maximum, so a strip's last vector ends where the strip does. */
FL_INLINE vreal strip_max(const real *x, int64_t length, int64_t leading) {
    vreal max = v_splat(-REAL_MAX);
    if (leading == 0)
        return v_max(v_fill_rest(v_load_first(x, (int)length), (int)length, max), max);
    const real *last = x + length - LANES;
    max = v_max(v_max(v_load(x), v_load(last)), max);
    /* Aligned loads are quicker, but make the loop's length vary from strip to strip. */
    x += leading <= 16 ? LANES : LANES - (uintptr_t)x / sizeof(real) % LANES;
    if (leading <= 2) return leading == 2 ? v_max(v_load(x), max) : max;
    for (; last - x > 3 * LANES; x += 4 * LANES) {
        vreal first = v_max(v_load(x), v_load(x + LANES));
        vreal second = v_max(v_load(x + 2 * LANES), v_load(x + 3 * LANES));
        max = v_max(v_max(first, second), max);
    }
    for (; x < last; x += LANES) max = v_max(v_load(x), max);
    return max;
}

FL_NOINLINE void find_max(const block *given, record_sums *sums) {
    const block b = *given;
    EACH_STRIP_GROUP(first, &b) {
        WITH_LEADING_VECTORS(leading, b.strip_length, {
            EACH_COUNTED_STRIP(s, first, &b) {
                keep_strip(&b, sums, MAX, s, strip_max(STRIP(b.logits, s), b.strip_length, leading));
    }
});
collect(&b, sums, MAX, first);
}
}

FL_NOINLINE void pick_label_logits(const block *b, record_sums *sums) {
    if (b->across && b->logits.data && b->classes <= LANES) {
        for (int s = 0; s < b->strip_count; s++) {
            vreal label = spread(b, b->label_lanes, s), picked = V_ZERO;
            for (int64_t at = 0; at < b->strip_length; at += LANES, label -= 1)
                picked = v_select(v_equal(label, V_ZERO), v_load(STRIP(b->logits, s) + at), picked);
            keep_strip(b, sums, LABEL_LOGIT, s, picked);
        }
        return;
    }
    const matrix logits = b->logit_matrix;
    const int64_t record_step = b->logits_by_record ? logits.pitch : 1;
    const int64_t class_step = b->logits_by_record ? 1 : logits.data ? logits.pitch : LANES;
    EACH_RECORD(r, b) {
        const uint64_t k = label_in_block(b, r);
        const real *record =
            logits.data ? logits.data + r * record_step : STRIP(b->logits, r / LANES) + r % LANES;
        sums->of[LABEL_LOGIT][r] = k < (uint64_t)b->classes ? record[(int64_t)k * class_step] : 0;
    }
}

FL_INLINE void sum_target_strips(const block b, bool weighs, record_sums *sums) {
    prefetcher next_rows = start_prefetch(&b, ROWS, NEXT_BLOCK);
    EACH_STRIP_GROUP(first, &b) {
        EACH_COUNTED_STRIP(s, first, &b) {
            const real *logits = STRIP(b.logits, s), *row = STRIP(b.rows, s);
            vreal m = spread(&b, sums->of[MAX], s);
            lane_sum mass = {0}, weighted = {0}, gap = {0};
            vmask bad = v_first_lanes(0);
            prefetch_strip(&next_rows, s);
            EACH_VECTOR_IN_CHUNKS(
                at, count, b.strip_length, LANE_SUM_CHUNK,
                (lane_sum_settle(&mass), lane_sum_settle(&weighted), lane_sum_settle(&gap)), {
                    prefetch_next_vector(&next_rows);
                    vreal t = v_load_first(row + at, count);
                    vreal wt = weighs ? class_weights_at(&b, at, count) * t : t;
                    bad |= v_less(t, V_ZERO) | v_equal(t, v_splat(INFINITY));
                    mass.recent += t;
                    weighted.recent += wt;
                    gap.recent += v_times_unless_zero(wt, m - v_load_first(logits + at, count));
                });
            keep_strip(&b, sums, MASS, s, lane_sum_value(mass));
            keep_strip(&b, sums, WEIGHTED_MASS, s, lane_sum_value(weighs ? weighted : mass));
            keep_strip(&b, sums, TARGET_GAP, s, lane_sum_value(gap));
            keep_strip(&b, sums, BAD_ENTRIES, s, v_keep(bad, v_splat(1)));
        }
        collect(&b, sums, MASS, first);
        collect(&b, sums, WEIGHTED_MASS, first);
        collect(&b, sums, TARGET_GAP, first);
        collect(&b, sums, BAD_ENTRIES, first);
    }
}

FL_NOINLINE void sum_target_rows(const block *b, record_sums *sums) {
    WITH_CONSTANT_FLAG(weighs, b->class_weight, sum_target_strips(*b, weighs, sums));
}

FL_NOINLINE void sum_uniform_gaps(const block *given, record_sums *sums) {
    const block b = *given;
    /* Divide each term by K, not the sum: logits masked by -REAL_MAX would overflow the sum. */
    const real share = 1 / (real)b.plan->classes.elements;
    EACH_STRIP_GROUP(first, &b) {
        EACH_COUNTED_STRIP(s, first, &b) {
            const real *logits = STRIP(b.logits, s);
            vreal m = spread(&b, sums->of[MAX], s);
            lane_sum gap = {0};
            EACH_VECTOR_IN_CHUNKS(
                at, count, b.strip_length, LANE_SUM_CHUNK, lane_sum_settle(&gap), {
                    vreal w = class_weights_at(&b, at, count), x = v_load_first(logits + at, count);
                    gap.recent += v_keep(v_nonzero(w), w * share * (m - x));
                });
            keep_strip(&b, sums, UNIFORM_GAP, s, lane_sum_value(gap));
        }
        collect(&b, sums, UNIFORM_GAP, first);
    }
}

#endif
