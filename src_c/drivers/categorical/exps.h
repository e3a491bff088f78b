/* A block's exponentials, e = 2^EXP_LIFT exp(x - SHIFT), and each record's sum of them, S.
 *
 * SHIFT is 0 if the record's largest logit is between LEAST_UNSHIFTED and MOST_UNSHIFTED, and
 * otherwise is that logit. Not subtracting saves a rounding, and lets one loop cover many short
 * records. Either way S >= 1, so e underflows only if the probability e / S does too.
 *
 * S is kept as PIVOT + OTHERS, where PIVOT is a single term: the label's, or else the largest. That
 * class's log probability is -log1p(OTHERS / PIVOT), which stays accurate however near 0 it is. */
#ifndef FL_CATEGORICAL_EXPS_H
#define FL_CATEGORICAL_EXPS_H

#include "drivers/categorical/outputs.h"
#include "simd/exp.h"

/* For logits in this range, 1 <= e <= 2^-35 REAL_MAX, which leaves room for a sum. */
#define LEAST_UNSHIFTED BY_PRECISION(-22, -177)
#define MOST_UNSHIFTED BY_PRECISION(42, 500)
/* With K classes, LEAST_SUM K <= S < MOST_SUM proves that the largest logit is in that range. */
#define LEAST_SUM 2
#define MOST_SUM BY_PRECISION(0x1p92f, 0x1p976)

/* Whether the label's e is so small beside S that OTHERS / PIVOT could overflow. */
FL_INLINE vmask is_remote(vreal pivot, vreal sum) {
    return v_less(pivot, sum * BY_PRECISION(0x1p-100f, 0x1p-900));
}

/* Sets each record's SHIFT from its MAX. Returns whether any shift is nonzero. */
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

/* Given sums computed with no shift, whether they prove that no record needed one, and that no
 * label's e is too small to divide by. */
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

#define EXP_GROUP (FL_VECTOR_REGISTERS / 4)
#define SHORT_STRIP IN_REALS(256) /* up to this, copy strips together to run a single loop */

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

/* Each row of `runs` is contiguous: one strip, all the strips joined, or one class's logits. */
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

#endif
