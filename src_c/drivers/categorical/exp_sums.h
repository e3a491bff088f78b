/* Summing each record's exps into PIVOT and OTHERS, which exps.h explains. */
#ifndef FL_CATEGORICAL_EXP_SUMS_H
#define FL_CATEGORICAL_EXP_SUMS_H

#include "drivers/categorical/exps.h"

typedef struct {
    vreal pivot, others;
} split_sum;

#define NOTHING (-V_ZERO) /* x + -0 is always x, so compilers drop the add; x + 0 is not */

FL_INLINE split_sum merge(pivot_kind kind, split_sum a, split_sum b) {
    vreal others = a.others + b.others;
    if (kind != LARGEST_PIVOT) return (split_sum){a.pivot + b.pivot, others};
    /* With the operands in opposite orders, a NaN comes out of one or the other. */
    return (split_sum){v_max(b.pivot, a.pivot), others + v_min(a.pivot, b.pivot)};
}

typedef struct {
    vreal pivot;
    lane_sum others;
} running_sum;

FL_INLINE void add_term(pivot_kind kind, running_sum *sum, split_sum term) {
    split_sum merged = merge(kind, (split_sum){sum->pivot, sum->others.recent}, term);
    sum->pivot = merged.pivot;
    sum->others.recent = merged.others;
}

typedef struct {
    pivot_kind kind;
    const real *source;
    vreal label; /* for LABEL_PIVOT: vectors to go until each lane's label */
    /* If set, the source holds logits, whose exps and maximum are computed while summing. */
    bool takes_exps;
    vreal shift, max;
    prefetcher next_logits, out;
} sum_walk;

FL_INLINE split_sum term_at(sum_walk *walk, int64_t at, int count) {
    vreal e = v_load_first(walk->source + at, count);
    if (walk->takes_exps) {
        vreal x = v_fill_rest(e, count, v_splat(-INFINITY));
        walk->max = v_max(x, walk->max);
        e = v_exp_lifted(x - walk->shift);
        prefetch_next_vector(&walk->next_logits);
        prefetch_next_vector(&walk->out);
    }
    if (walk->kind == NO_PIVOT) return (split_sum){NOTHING, e};
    if (walk->kind == LARGEST_PIVOT) return (split_sum){e, NOTHING};
    vreal label = walk->label;
    walk->label -= 1;
    return (split_sum){v_keep(v_equal(label, V_ZERO), e), v_keep(v_nonzero(label), e)};
}

FL_INLINE split_sum sum_strip(sum_walk *walk, int64_t leading, int last_count) {
    const pivot_kind kind = walk->kind;
    const vreal label = walk->label;
    walk->label -= (real)leading;
    const split_sum last = term_at(walk, leading * LANES, last_count);
    walk->label = label;
    running_sum sum = {last.pivot, {last.others, NOTHING, NOTHING}};
    int64_t at = 0;
    for (int64_t quad = 1; quad <= leading / 4; quad++, at += 4 * LANES) {
        split_sum terms[4];
        EACH_IN_GROUP(i, 4) terms[i] = term_at(walk, at + i * LANES, LANES);
        add_term(kind, &sum,
                 merge(kind, merge(kind, terms[0], terms[1]), merge(kind, terms[2], terms[3])));
        if (quad % 4 == 0) lane_sum_settle(&sum.others);
    }
    for (int64_t i = 0; i < (leading & 3); i++, at += LANES)
        add_term(kind, &sum, term_at(walk, at, LANES));
    return (split_sum){sum.pivot, lane_sum_value(sum.others)};
}

/* Reduces the lanes of LANES records at once, keeping each record's largest term as its PIVOT. */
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
                sum_walk walk = {.kind = kind, .source = STRIP(exps, s)};
                if (kind == LABEL_PIVOT) walk.label = spread(&b, b.label_lanes, s);
                split_sum sum = sum_strip(&walk, leading, last_count);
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

/* Moves each label's e into `pivot` and leaves 0 in its place. With lanes along classes, this is
 * quicker than comparing every vector with the label. */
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

/* Sets PIVOT and OTHERS. May overwrite each label's e in `exps` with 0. */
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

/* If a long record's exps are not needed for the output, one fused pass does everything and
 * overlaps the loads with the arithmetic. With under 32 registers, separate passes are quicker. */
static inline bool sums_logits_directly(const block *b) {
    return FL_VECTOR_REGISTERS >= 32 && b->plan->pivot == LARGEST_PIVOT && !needs_exps(b->plan) &&
           !b->across && b->strip_length >= 32 * LANES;
}

/* find_max, exponentiate and sum_exps fused into one pass. SHIFT must already be set. */
FL_NOINLINE void sum_logits(const block *given, record_sums *sums) {
    const block b = *given;
    const int64_t leading = (b.strip_length - 1) / LANES;
    sum_walk walk = {.kind = LARGEST_PIVOT,
                     .takes_exps = true,
                     .next_logits = start_prefetch(given, LOGITS, NEXT_BLOCK),
                     .out = start_prefetch(given, OUT, THIS_BLOCK)};
    EACH_STRIP_GROUP(first, &b) {
        EACH_COUNTED_STRIP(s, first, &b) {
            walk.source = STRIP(b.logits, s);
            walk.shift = v_splat(sums->of[SHIFT][s]);
            walk.max = v_splat(-REAL_MAX);
            prefetch_strip(&walk.next_logits, s);
            prefetch_strip(&walk.out, s);
            split_sum sum = sum_strip(&walk, leading, (int)(b.strip_length - leading * LANES));
            keep_strip(&b, sums, MAX, s, walk.max);
            keep_strip(&b, sums, PIVOT, s, sum.pivot);
            keep_strip(&b, sums, OTHERS, s, sum.others);
        }
        collect(&b, sums, MAX, first);
        fold_about_largest(sums, first);
    }
}

#endif
