/* Reading a tile's weights and labels, and deciding which of its records are skipped. */
#ifndef FL_CATEGORICAL_RECORD_INPUTS_H
#define FL_CATEGORICAL_RECORD_INPUTS_H

#include "arrays/sums.h"
#include "arrays/weights.h"
#include "drivers/categorical/outputs.h"

typedef struct {
    record_set set;
    FL_ALIGNED record_values weight; /* what set.weight points to, if anything */
    record_values result;            /* the weighted loss, or logsumexp */
    record_factors factors;
    record_sums sums;
    int64_t label[MAX_RECORDS];
    double spare[MAX_RECORDS];
} record_tile;

static inline void box_of_records(fl_box *box, const categorical_plan *plan, const record_tile *t,
                                  int operand) {
    fl_box_init(box, plan->operand, &plan->records, &t->set.tile, operand);
}

static inline void read_weights(const categorical_plan *plan, record_tile *t) {
    fl_box box;
    box_of_records(&box, plan, t, WEIGHTS);
    load_weights(&box, plan->weight_factor, t->spare, t->weight);
    t->set.weight = t->weight;
}

FL_INLINE vreal weights_at(const record_tile *t, int r) {
    return t->set.weight ? v_load(t->weight + r) : v_splat(1);
}

/* Makes implicit weights of 1 explicit, so that a record can be skipped by zeroing its weight. */
static inline void spell_out_weights(record_tile *t) {
    if (!t->set.weight) fill_records(t->weight, t->set.count, 1);
    t->set.weight = t->weight;
}

/* The labels as int64: the array itself if possible, or else a copy in `buffer`. A float that is
 * not exactly an int64 becomes `invalid`. */
static inline const int64_t *view_labels(fl_box *box, int64_t invalid, double *wide,
                                         int64_t *buffer) {
    bool is_64_bit = box->dtype == FL_INT64 || box->dtype == FL_UINT64;
    if (is_64_bit) {
        if (fl_box_is_packed(box, box->dtype)) return (const int64_t *)box->data;
        box->dtype = FL_FLOAT64; /* copy the bits; narrower types convert to float64 exactly */
    }
    load_box_as_double(box, wide);
    if (is_64_bit) return memcpy(buffer, wide, (size_t)box->elements * sizeof(int64_t));
    /* Most instruction sets convert vectors only to int32. */
    const int64_t count = box->elements;
    int64_t any_inexact = 0;
    for (int64_t r = 0; r < count; r++) {
        int32_t whole = (int32_t)(fabs(wide[r]) < 0x1p31 ? wide[r] : 0);
        any_inexact |= (double)whole != wide[r];
        buffer[r] = whole;
    }
    for (int64_t r = 0; any_inexact && r < count; r++) {
        int64_t whole = (int64_t)(fabs(wide[r]) < 0x1p63 ? wide[r] : 0);
        buffer[r] = (double)whole == wide[r] ? whole : invalid;
    }
    return buffer;
}

/* Whether all are in 0 .. classes - 1. If not, label or classes - 1 - label has its top bit set. */
static inline bool are_classes(const int64_t *labels, int count, int64_t classes) {
    uint64_t signs = 0;
    for (int r = 0; r < count; r++)
        signs |= (uint64_t)labels[r] | ((uint64_t)classes - 1 - (uint64_t)labels[r]);
    return signs >> 63 == 0;
}

static inline void look_up(const real *table, int64_t size, const int64_t *labels, int count,
                           real *found) {
    if (size > LANES) {
        FL_UNROLL_BY_4
        for (int r = 0; r < count; r++) found[r] = table[labels[r]];
        return;
    }
    const vreal entries = v_load_first(table, (int)size);
    FL_ALIGNED real_bits lanes[MAX_RECORDS];
    for (int r = 0; r < count; r++) lanes[r] = (real_bits)labels[r];
    for (int r = 0; r < count; r += LANES)
        v_store(found + r, v_permute(entries, (vbits)v_load((const real *)lanes + r)));
}

static inline fl_status read_labels(const categorical_plan *plan, record_tile *t) {
    const int64_t ignored = plan->loss->ignore_index, ignores = plan->loss->ignores_label;
    const int64_t classes = plan->classes.elements;
    const int count = t->set.count;
    fl_box box;
    box_of_records(&box, plan, t, LABELS);
    const int64_t *given = view_labels(&box, ignored == -1 ? -2 : -1, t->spare, t->label);

    /* Prefetch the next tile's labels: with few classes they are much of the memory traffic. */
    for (int r = 0; plan->prefetches && given != t->label && r < count;
         r += 64 / (int)sizeof(int64_t))
        __builtin_prefetch(
            (const void *)((uintptr_t)given + (uintptr_t)(count + r) * sizeof(int64_t)));

    t->set.label = given;
    if ((ignores && are_classes(&ignored, 1, classes)) || !are_classes(given, count, classes)) {
        spell_out_weights(t);
        for (int r = 0; r < count; r++) t->weight[r] *= !(ignores & (given[r] == ignored));
        for (int r = 0; r < count; r++) t->label[r] = given[r] & -(int64_t)(t->weight[r] != 0);
        t->set.label = t->label;
        if (!are_classes(t->label, count, classes)) return FL_BAD_LABEL;
    }
    if (plan->loss->class_weight)
        look_up(plan->loss->class_weight, classes, t->set.label, count, t->sums.of[WEIGHTED_MASS]);
    return FL_OK;
}

/* Rejects target rows with a negative or infinite entry, and skips rows that sum to 0. Needs the
 * results of sum_target_rows. */
static inline fl_status check_rows(const categorical_plan *plan, record_tile *t) {
    if (plan->loss->rows_are_normalized) return FL_OK;
    spell_out_weights(t);
    int any_invalid = 0;
    for (int r = 0; r < t->set.count; r++) {
        any_invalid |= (t->weight[r] != 0) & (t->sums.of[BAD_ENTRIES][r] != 0);
        t->weight[r] = t->sums.of[MASS][r] == 0 ? 0 : t->weight[r];
    }
    return any_invalid ? FL_BAD_TARGET : FL_OK;
}

/* The tile's contribution to the mean's denominator. */
static inline double weight_in_mean(const categorical_plan *plan, record_tile *t) {
    const fl_cross_entropy_problem *loss = plan->loss;
    const int count = t->set.count;
    bool rows = loss->target_is_rows;
    if (!loss->class_weight || (rows && loss->rows_are_normalized))
        return t->set.weight ? sum_reals(t->weight, count) : count;
    for (int r = 0; r < count; r += LANES) {
        vreal average = v_load(t->sums.of[WEIGHTED_MASS] + r);
        if (rows) average /= v_load(t->sums.of[MASS] + r);
        /* A NaN in one row must not reach the other rows' gradients. */
        vmask finite = v_less(v_abs(average), v_splat(INFINITY));
        average = v_select(finite, average, v_splat((real)plan->mean_class_weight));
        v_store(t->result + r, weights_at(t, r) * average);
    }
    return sum_reals(t->result, count);
}

#endif
