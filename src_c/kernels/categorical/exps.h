/* A block's exponentials, e = 2^EXP_LIFT exp(x - SHIFT), and each record's sum of them, S.
 *
 * SHIFT is 0 if the record's largest logit is of an ordinary size, and otherwise that logit. Not
 * subtracting saves a rounding, and lets one loop run over many short records. Either way S is at
 * least 1, so an e that underflows stands for a probability that does.
 *
 * S is kept as PIVOT + OTHERS, where PIVOT is one term: the label's, or else the largest. That
 * class's log probability is -log1p(OTHERS / PIVOT), which keeps its digits however small it is. */
#ifndef FL_CATEGORICAL_EXPS_H
#define FL_CATEGORICAL_EXPS_H

#include "kernels/categorical/outputs.h"
#include "simd/exp.h"

/* The ordinary sizes. Between them e is from 1 to 2^-35 REAL_MAX, which leaves room for a sum. */
#define LEAST_UNSHIFTED BY_PRECISION(-22, -177)
#define MOST_UNSHIFTED BY_PRECISION(42, 500)
/* Sums that prove a largest logit ordinary: above LEAST_SUM a class, and below MOST_SUM. */
#define LEAST_SUM 2
#define MOST_SUM BY_PRECISION(0x1p92f, 0x1p976)

/* Whether a label's e is too small a part of S to divide by. */
FL_INLINE vmask is_remote(vreal pivot, vreal sum) {
    return v_less(pivot, sum * BY_PRECISION(0x1p-100f, 0x1p-900));
}

/* Returns whether any is not 0. */
static inline bool choose_shifts(const block *b, record_sums *sums) {
    vmask any = v_first_lanes(0);
    for (int r = 0; r < b->records; r += LANES) {
        vreal m = v_load(sums->of[MAX] + r);
        vmask shifts = counted_records(b, r) &
                       (v_less(m, v_splat(LEAST_UNSHIFTED)) | v_less(v_splat(MOST_UNSHIFTED), m));
        v_store(sums->of[SHIFT] + r, v_keep(shifts, v_min(m, v_splat(REAL_MAX))));
        any |= shifts;
    }
    return v_any(any);
}

/* Whether sums that were taken with no shift are what choose_shifts would have led to, and are all
 * that a label's loss needs. */
static inline bool sums_are_ordinary(const block *b, const record_sums *sums) {
    const bool needs_pivot = b->label && b->plan->classes.tile_count == 1;
    const vreal least = v_splat(LEAST_SUM * (real)b->classes);
    vmask unusual = v_first_lanes(0);
    for (int r = 0; r < b->records; r += LANES) {
        vreal pivot = v_load(sums->of[PIVOT] + r), sum = pivot + v_load(sums->of[OTHERS] + r);
        vmask found = v_less(sum, least) | v_not_less(sum, v_splat(MOST_SUM));
        if (needs_pivot) found |= is_remote(pivot, sum);
        unusual |= found & counted_records(b, r);
    }
    return !v_any(unusual);
}

/* ---- Taking the exponentials ---- */

#define EXP_GROUP (FL_VECTOR_REGISTERS / 4)
#define SHORT_STRIP IN_REALS(256) /* worth a copy that makes one run of many */

typedef struct {
    const real *logits;
    real *exps;
    int64_t exps_step;
    vreal shift;
    prefetcher next_logits, out;
} exp_walk;

FL_INLINE void exponentiate_group(exp_walk *walk, int vectors, int count, bool prefetches) {
    vreal v[EXP_GROUP];
    EACH_IN_GROUP(i, vectors) v[i] = v_load_first(walk->logits + i * LANES, count);
    EACH_IN_GROUP(i, vectors) v[i] = v_exp_lifted(v[i] - walk->shift);
    EACH_IN_GROUP(i, vectors) {
        v_store_first(walk->exps, v[i], count);
        walk->exps += walk->exps_step;
        if (!prefetches) continue;
        prefetch_next_vector(&walk->next_logits);
        prefetch_next_vector(&walk->out);
    }
    walk->logits += vectors * LANES;
}

FL_INLINE void exponentiate_run(exp_walk *walk, int64_t length, bool prefetches) {
    for (; length >= EXP_GROUP * LANES; length -= EXP_GROUP * LANES)
        exponentiate_group(walk, EXP_GROUP, LANES, prefetches);
    if (EXP_GROUP > 4 && length >= 4 * LANES) {
        exponentiate_group(walk, 4, LANES, prefetches);
        length -= 4 * LANES;
    }
    for (; length >= LANES; length -= LANES) exponentiate_group(walk, 1, LANES, prefetches);
    if (length > 0) exponentiate_group(walk, 1, (int)length, prefetches);
}

/* A run is a row of `runs`: a strip, or all the strips, or one class of the logits' matrix. */
FL_INLINE void exponentiate_runs(const block *b, exp_walk walk, matrix runs, const real *shift,
                                 strips exps, bool prefetches) {
    for (int64_t i = 0; i < runs.rows; i++) {
        if (runs.rows > 1 && is_skipped(b, i)) continue;
        walk.logits = STRIP(runs, i);
        walk.exps = STRIP(exps, i);
        walk.shift = shift ? spread(b, shift, i) : V_ZERO;
        prefetch_strip(&walk.next_logits, i);
        prefetch_strip(&walk.out, i);
        exponentiate_run(&walk, runs.columns, prefetches);
    }
}

/* The exps are packed, and may overwrite the logits. A NULL `shift` is 0 for every record. */
FL_NOINLINE void exponentiate(const block *b, const real *shift, strips exps) {
    const categorical_plan *plan = b->plan;
    const bool fills_out = plan->segment_exps == KEPT_IN_OUT;
    exp_walk walk = {.exps_step = LANES,
                     .next_logits = start_prefetch(b, LOGITS, NEXT_BLOCK),
                     .out = start_prefetch(b, OUT, fills_out ? NEXT_BLOCK : THIS_BLOCK)};
    matrix runs = {b->logits.data, b->logits.pitch, b->strip_count, b->strip_length};
    if (!b->logits.data) {
        runs = b->logit_matrix;
        walk.exps_step = exps.pitch;
        exps.pitch = LANES;
        prefetch_by_class(&walk.next_logits);
        prefetch_by_class(&walk.out);
    } else if (b->logits_by_record || !plan->prefetches) {
        bool is_short = b->strip_length <= SHORT_STRIP;
        bool are_one_run = !shift && runs.pitch == runs.columns;
        if (is_short && !are_one_run) {
            write_shifted(b, shift, exps);
            runs.data = exps.data;
            shift = NULL;
        }
        if (is_short || (are_one_run && (b->across || !b->record_weight)))
            runs = (matrix){runs.data, 0, 1, runs.rows * runs.columns};
    }
    if (shift)
        exponentiate_runs(b, walk, runs, shift, exps, true);
    else if (plan->prefetches)
        exponentiate_runs(b, walk, runs, NULL, exps, true);
    else
        exponentiate_runs(b, walk, runs, NULL, exps, false);
}

/* ---- Summing them ---- */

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
