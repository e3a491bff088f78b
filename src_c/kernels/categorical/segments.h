/* Joining the sums of a record's segments, each of which was taken about its own maximum. */
#ifndef FL_CATEGORICAL_SEGMENTS_H
#define FL_CATEGORICAL_SEGMENTS_H

#include "kernels/categorical/records.h"

/* A segment's sums are kept packed: for each kind, one value per record. Its share of the class
 * weights follows the kinds that the passes find. */
enum { CLASS_WEIGHT_SHARE = SUM_COUNT, SEGMENT_SUM_COUNT };

static inline int64_t segment_sums_size(const categorical_plan *plan) {
    /* A whole vector may be loaded from the last of them. */
    return plan->classes.tile_count * SEGMENT_SUM_COUNT * plan->records.tile_elements + LANES;
}

static inline real *segment_values(real *all, const record_tile *t, int64_t segment, int kind) {
    return all + (segment * SEGMENT_SUM_COUNT + kind) * t->count;
}

static inline bool has_sum(const categorical_plan *plan, int kind) {
    bool is_of_target = kind == MASS || kind == WEIGHTED_MASS || kind == BAD_ENTRIES;
    if (plan->goal == TOTAL_WEIGHT && !is_of_target) return false;
    if (kind == MAX || kind == REST) return true;
    if (!plan->loss) return false;
    if (kind == UNIFORM_GAP) return plan->loss->label_smoothing != 0;
    return (kind == LABEL_LOGIT) != plan->loss->target_is_rows;
}

static inline void keep_segment_sums(const block *b, const record_tile *t, const record_sums *sums,
                                     int64_t segment, real *all) {
    for (int kind = 0; kind < SUM_COUNT; kind++)
        if (has_sum(b->plan, kind))
            memcpy(segment_values(all, t, segment, kind), sums->of[kind], t->count * sizeof(real));
    if (has_sum(b->plan, UNIFORM_GAP)) {
        double weight =
            b->class_weight ? sum_reals(b->class_weight, b->classes) : (double)b->classes;
        *segment_values(all, t, segment, CLASS_WEIGHT_SHARE) =
            (real)(weight / (double)b->plan->classes.elements);
    }
}

static inline real join_max(real *all, const record_tile *t, int64_t segments, int r) {
    real max = -REAL_MAX;
    for (int64_t s = 0; s < segments; s++) {
        real own = segment_values(all, t, s, MAX)[r];
        max = own > max ? own : max;
    }
    return max;
}

/* How far a segment's maximum is below the record's. */
static inline double shortfall(real *all, const record_tile *t, int64_t segment, int r) {
    real own = segment_values(all, t, segment, MAX)[r], max = t->sums.of[MAX][r];
    return own == max ? 0 : (double)max - own;
}

static inline real join_sum(real *all, const record_tile *t, int64_t segments, int kind, int r) {
    fl_sum sum = {0};
    for (int64_t s = 0; s < segments; s++) {
        fl_sum_add(&sum, segment_values(all, t, s, kind)[r]);
        real mass = kind == TARGET_GAP    ? segment_values(all, t, s, WEIGHTED_MASS)[r]
                    : kind == UNIFORM_GAP ? *segment_values(all, t, s, CLASS_WEIGHT_SHARE)
                                          : 0;
        if (mass != 0) fl_sum_add(&sum, mass * shortfall(all, t, s, r));
    }
    return (real)fl_sum_value(sum);
}

/* Also replaces each segment's MAX by exp(-shortfall), which rebases its exps. */
static inline real join_rest(real *all, const record_tile *t, int64_t segments, int r) {
    fl_sum sum = {0};
    bool largest_left_out = false;
    for (int64_t s = 0; s < segments; s++) {
        double below = shortfall(all, t, s, r), rest = segment_values(all, t, s, REST)[r];
        double rebase = below == 0 ? 1 : exp(-below);
        /* REST is -1 in a segment with every class masked. */
        bool leave_out = below == 0 && rest >= 0 && !largest_left_out;
        largest_left_out |= leave_out;
        fl_sum_add(&sum, leave_out ? rest : (1 + rest) * rebase);
        segment_values(all, t, s, MAX)[r] = (real)rebase;
    }
    return (real)(fl_sum_value(sum) - !largest_left_out);
}

static inline void join_segments(const categorical_plan *plan, record_tile *t, real *all) {
    const int64_t segments = plan->classes.tile_count;
    for (int r = 0; r < t->count; r++) {
        if (has_sum(plan, MAX)) t->sums.of[MAX][r] = join_max(all, t, segments, r);
        for (int kind = LABEL_LOGIT; kind < SUM_COUNT; kind++)
            if (has_sum(plan, kind)) t->sums.of[kind][r] = join_sum(all, t, segments, kind, r);
        if (has_sum(plan, REST)) t->sums.of[REST][r] = join_rest(all, t, segments, r);
    }
}

#endif
