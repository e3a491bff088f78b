/* Combining a record's sums over its segments (ranges of the classes), each of which was summed
 * with its own maximum and shift. */
#ifndef FL_CATEGORICAL_SEGMENTS_H
#define FL_CATEGORICAL_SEGMENTS_H

#include "arrays/sums.h"
#include "drivers/categorical/exp_sums.h"

/* Each segment keeps the sums in reductions.h and one more: the sum of its class weights over K. */
enum { CLASS_WEIGHT_SHARE = SUM_COUNT, SEGMENT_SUM_COUNT };

/* Kept packed: for each segment and kind, one value per record. */
typedef struct {
    real *data;
    int64_t segments;
    int records;
} segment_sums;

static inline int64_t segment_sums_size(const categorical_plan *plan) {
    return plan->classes.tile_count * SEGMENT_SUM_COUNT * plan->records.tile_elements;
}

static inline real *segment_values(segment_sums all, int64_t segment, int kind) {
    return all.data + (segment * SEGMENT_SUM_COUNT + kind) * all.records;
}

static inline bool has_sum(const categorical_plan *plan, int kind) {
    if (kind == MASS || kind == WEIGHTED_MASS || kind == BAD_ENTRIES)
        return plan->operand[ROWS].data;
    if (plan->goal == TOTAL_WEIGHT) return false;
    if (kind == MAX) return plan->pivot == LARGEST_PIVOT;
    if (kind == LABEL_LOGIT) return plan->operand[LABELS].data;
    if (kind == TARGET_GAP) return plan->goal == ROWS_LOSS;
    return kind != UNIFORM_GAP || (plan->loss && plan->loss->label_smoothing != 0);
}

static inline void keep_segment_sums(const block *b, const record_sums *sums, int64_t segment,
                                     segment_sums all) {
    for (int kind = 0; kind < SUM_COUNT; kind++)
        if (has_sum(b->plan, kind))
            memcpy(segment_values(all, segment, kind), sums->of[kind], b->records * sizeof(real));
    if (has_sum(b->plan, UNIFORM_GAP)) {
        double weight =
            b->class_weight ? sum_reals(b->class_weight, b->classes) : (double)b->classes;
        *segment_values(all, segment, CLASS_WEIGHT_SHARE) =
            (real)(weight / (double)b->plan->classes.elements);
    }
}

FL_INLINE vreal load_segment(segment_sums all, int64_t segment, int kind, int r) {
    return v_load_first(segment_values(all, segment, kind) + r,
                        (int)fl_min(all.records - r, LANES));
}

static inline vreal join_max(segment_sums all, int kind, int r) {
    vreal max = v_splat(-REAL_MAX);
    for (int64_t s = 0; s < all.segments; s++) max = v_max(load_segment(all, s, kind, r), max);
    return max;
}

static inline vreal join_sum(segment_sums all, const record_sums *sums, int kind, int r) {
    lane_sum sum = {0};
    for (int64_t s = 0; s < all.segments; s++) {
        sum.recent = load_segment(all, s, kind, r);
        if (kind == TARGET_GAP || kind == UNIFORM_GAP) {
            /* With m the record's maximum and m' the segment's, and any coefficients a,
             * sum a (m - x) = sum a (m' - x) + (m - m') sum a. */
            vreal mass = kind == TARGET_GAP ? load_segment(all, s, WEIGHTED_MASS, r)
                                            : v_splat(*segment_values(all, s, CLASS_WEIGHT_SHARE));
            vreal shortfall = v_load(sums->of[MAX] + r) - load_segment(all, s, MAX, r);
            sum.recent += v_times_unless_zero(mass, shortfall);
        }
        lane_sum_settle(&sum);
    }
    return lane_sum_value(sum);
}

/* `by` is exp(a segment's shift - its record's), which may be below the range of real. */
FL_INLINE vreal rebased(vreal e, vproduct by) { return e * by.rounded * by.power_of_two; }

static inline void join_exps(pivot_kind kind, segment_sums all, record_sums *sums, int r) {
    const vreal shift = join_max(all, SHIFT, r);
    running_sum sum = {0};
    for (int64_t s = 0; s < all.segments; s++) {
        vproduct by = v_exp_product(load_segment(all, s, SHIFT, r) - shift);
        add_term(kind, &sum,
                 (split_sum){rebased(load_segment(all, s, PIVOT, r), by),
                             rebased(load_segment(all, s, OTHERS, r), by)});
        lane_sum_settle(&sum.others);
    }
    v_store(sums->of[SHIFT] + r, shift);
    v_store(sums->of[PIVOT] + r, sum.pivot);
    v_store(sums->of[OTHERS] + r, lane_sum_value(sum.others));
}

static inline void join_segments(const categorical_plan *plan, segment_sums all,
                                 record_sums *sums) {
    for (int r = 0; r < all.records; r += LANES) {
        if (has_sum(plan, MAX)) v_store(sums->of[MAX] + r, join_max(all, MAX, r));
        if (has_sum(plan, SHIFT)) join_exps(plan->pivot, all, sums, r);
        for (int kind = LABEL_LOGIT; kind < SUM_COUNT; kind++)
            if (has_sum(plan, kind)) v_store(sums->of[kind] + r, join_sum(all, sums, kind, r));
    }
}

/* Rescales a segment's saved exps from the segment's shift to the whole record's. */
static inline void rebase_exps(real *exps, int64_t length, real own_shift, real shift) {
    if (own_shift == shift) return;
    const vproduct by = v_exp_product(v_splat(own_shift - shift));
    EACH_VECTOR(at, count, length,
                v_store_first(exps + at, rebased(v_load_first(exps + at, count), by), count));
}

#endif
