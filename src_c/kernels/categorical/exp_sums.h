/* Summing each record's exps into PIVOT and OTHERS. */
#ifndef FL_CATEGORICAL_EXP_SUMS_H
#define FL_CATEGORICAL_EXP_SUMS_H

#include "kernels/categorical/exps.h"

typedef struct {
    vreal pivot, others;
} split_sum;

#define NOTHING (-V_ZERO) /* unlike +0, compilers know that adding it does nothing */

FL_INLINE split_sum merge(pivot_kind kind, split_sum a, split_sum b) {
    vreal others = a.others + b.others;
    if (kind != LARGEST_PIVOT) return (split_sum){a.pivot + b.pivot, others};
    /* With the operands in opposite orders, a NaN comes out of one or the other. */
    return (split_sum){v_max(b.pivot, a.pivot), others + v_min(a.pivot, b.pivot)};
}

typedef struct {
    const real *exps;
    vreal classes_to_label;
    vreal pivot;
    lane_sum others;
} sum_walk;

FL_INLINE split_sum next_term(pivot_kind kind, sum_walk *walk, int count) {
    vreal e = v_load_first(walk->exps, count);
    walk->exps += LANES;
    if (kind != LABEL_PIVOT) return (split_sum){kind ? e : NOTHING, kind ? NOTHING : e};
    vreal label = walk->classes_to_label;
    walk->classes_to_label -= 1;
    return (split_sum){v_keep(v_equal(label, V_ZERO), e), v_keep(v_nonzero(label), e)};
}

FL_INLINE void add_term(pivot_kind kind, sum_walk *walk, split_sum term) {
    split_sum sum = merge(kind, (split_sum){walk->pivot, walk->others.recent}, term);
    walk->pivot = sum.pivot;
    walk->others.recent = sum.others;
}

FL_INLINE split_sum sum_strip(pivot_kind kind, sum_walk walk, int64_t leading, int last_count) {
    sum_walk last = walk;
    last.exps += leading * LANES;
    last.classes_to_label -= (real)leading;
    split_sum start = next_term(kind, &last, last_count);
    walk.pivot = start.pivot;
    walk.others = (lane_sum){start.others, NOTHING, NOTHING};
    for (int64_t quad = 1; quad <= leading / 4; quad++) {
        split_sum terms[4];
        EACH_IN_GROUP(i, 4) terms[i] = next_term(kind, &walk, LANES);
        add_term(kind, &walk,
                 merge(kind, merge(kind, terms[0], terms[1]), merge(kind, terms[2], terms[3])));
        if (quad % 4 == 0) lane_sum_settle(&walk.others);
    }
    for (int64_t i = 0; i < (leading & 3); i++)
        add_term(kind, &walk, next_term(kind, &walk, LANES));
    return (split_sum){walk.pivot, lane_sum_value(walk.others)};
}

FL_INLINE void fold_about_largest(record_sums *sums, int first) {
    split_sum v[LANES];
    EACH_IN_GROUP(i, LANES) v[i] = (split_sum){sums->unfolded[PIVOT][i], sums->unfolded[OTHERS][i]};
    EACH_FOLD_STEP(i, other, width) {
        v_exchange(&v[i].pivot, &v[other].pivot, width);
        v_exchange(&v[i].others, &v[other].others, width);
        v[i] = merge(LARGEST_PIVOT, v[i], v[other]);
    }
    v_store(sums->of[PIVOT] + first, v[0].pivot);
    v_store(sums->of[OTHERS] + first, v[0].others);
}

FL_INLINE void sum_strips(pivot_kind kind, block b, bool across, strips exps, record_sums *sums) {
    b.across = across;
    EACH_STRIP_GROUP(first, &b) {
        WITH_LEADING_VECTORS(leading, b.strip_length, {
            const int last_count = across ? LANES : (int)(b.strip_length - leading * LANES);
            EACH_COUNTED_STRIP(s, first, &b) {
                sum_walk walk = {.exps = STRIP(exps, s)};
                if (kind == LABEL_PIVOT) walk.classes_to_label = spread(&b, b.label_lanes, s);
                split_sum sum = sum_strip(kind, walk, leading, last_count);
                if (kind != NO_PIVOT) keep_strip(&b, sums, PIVOT, s, sum.pivot);
                keep_strip(&b, sums, OTHERS, s, sum.others);
            }
        });
        if (kind == LARGEST_PIVOT && !across)
            fold_about_largest(sums, first);
        else
            collect(&b, sums, OTHERS, first);
    }
}

/* Along classes, visiting each label is quicker than comparing each vector with it. */
static inline void take_out_labels(const block b, strips exps, real *pivot) {
    EACH_RECORD(r, &b) {
        const uint64_t k = label_in_block(&b, r);
        real e = 0;
        if (__builtin_expect(k < (uint64_t)b.classes, 1)) {
            e = STRIP(exps, r)[k];
            STRIP(exps, r)[k] = 0;
        }
        pivot[r] = e;
    }
}

/* A label's own e may be 0 afterwards. */
FL_NOINLINE void sum_exps(const block *b, strips exps, record_sums *sums) {
    const pivot_kind kind = b->plan->pivot;
    if (kind == NO_PIVOT) fill_records(sums->of[PIVOT], b->records, 0);
    if (kind == LABEL_PIVOT && !b->across) take_out_labels(*b, exps, sums->of[PIVOT]);
    WITH_CONSTANT_FLAG(across, b->across, {
        if (kind == LARGEST_PIVOT)
            sum_strips(LARGEST_PIVOT, *b, across, exps, sums);
        else if (kind == LABEL_PIVOT && across)
            sum_strips(LABEL_PIVOT, *b, across, exps, sums);
        else
            sum_strips(NO_PIVOT, *b, across, exps, sums);
    });
}

#endif
