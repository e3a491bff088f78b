/* The work that is done once per record, for a tile of them at a time.
 *
 * With t the target row, s the smoothing and w the class weights, q = (1 - s) t + s sum(t) / K, and
 *
 *   loss = -sum w q log p = sum w q (m - x) + A log S,    A = sum w q,  S = sum exp(x - m).
 *
 * Every term is at least 0, so nothing cancels. */
#ifndef FL_CATEGORICAL_RECORDS_H
#define FL_CATEGORICAL_RECORDS_H

#include "kernels/categorical/passes.h"
#include "kernels/sums.h"
#include "kernels/weights.h"
#include "simd/log.h"

typedef struct {
    fl_tile tile;
    int count;
    FL_ALIGNED record_values weight; /* the sample weight, or 0 for a skipped record */
    int64_t label[MAX_RECORDS];      /* 0 for a skipped record */
    record_values small_label;       /* the same, if labels_by_vector */
    record_values result;            /* the weighted loss, or logsumexp */
    double spare[MAX_RECORDS];
    record_factors factors;
    record_sums sums;
} record_tile;

static inline void box_of_records(fl_box *box, const categorical_plan *plan, const record_tile *t,
                                  int operand) {
    fl_box_init(box, plan->operand, &plan->records, &t->tile, operand);
}

static inline void store_results(const categorical_plan *plan, const record_tile *t) {
    if (!plan->operand[RESULTS].data) return;
    fl_box box;
    box_of_records(&box, plan, t, RESULTS);
    store_box(&box, t->result);
}

static inline void read_weights(const categorical_plan *plan, record_tile *t) {
    if (!plan->operand[WEIGHTS].data) {
        for (int r = 0; r < t->count; r += LANES) v_store(t->weight + r, v_splat(1));
        return;
    }
    fl_box box;
    box_of_records(&box, plan, t, WEIGHTS);
    load_weights(&box, plan->weight_factor, t->spare, t->weight);
}

/* With this few classes, comparing each vector with the labels beats visiting each label. */
static inline bool labels_by_vector(const categorical_plan *plan) {
    return plan->across && plan->classes.elements <= LANES;
}

/* The labels as int64, where they lie or in `buffer`. A float that is no int64 becomes `invalid`.
 */
static inline const int64_t *view_labels(fl_box *box, int64_t invalid, double *wide,
                                         int64_t *restrict buffer) {
    bool is_64_bit = box->dtype == FL_INT64 || box->dtype == FL_UINT64;
    if (is_64_bit) {
        if (fl_box_is_packed(box, box->dtype)) return (const int64_t *)box->data;
        box->dtype = FL_FLOAT64; /* moved as bits: float64 holds every other type exactly */
    }
    load_box_as_double(box, wide);
    if (is_64_bit) return memcpy(buffer, wide, (size_t)box->elements * sizeof(int64_t));
    for (int64_t r = 0; r < box->elements; r++) {
        int64_t whole = (int64_t)(fabs(wide[r]) < 0x1p63 ? wide[r] : 0);
        buffer[r] = (double)whole == wide[r] ? whole : invalid;
    }
    return buffer;
}

static inline fl_status read_labels(const categorical_plan *plan, record_tile *t) {
    const int64_t ignored = plan->loss->ignore_index, ignores = plan->loss->ignores_label;
    const int64_t classes = plan->classes.elements;
    const int count = t->count;
    FL_ALIGNED int64_t buffer[MAX_RECORDS];
    fl_box box;
    box_of_records(&box, plan, t, LABELS);
    const int64_t *restrict given = view_labels(&box, ignored == -1 ? -2 : -1, t->spare, buffer);

    /* With few classes, the labels are a good part of what comes from memory. */
    for (int r = 0; plan->prefetches && given != buffer && r < count;
         r += 64 / (int)sizeof(int64_t))
        __builtin_prefetch(
            (const void *)((uintptr_t)given + (uintptr_t)(count + r) * sizeof(int64_t)));

    int64_t any_invalid = 0;
    for (int r = 0; r < count; r++) {
        int64_t label = given[r];
        real weight = (ignores & (label == ignored)) ? 0 : t->weight[r];
        label = weight == 0 ? 0 : label;
        any_invalid |= label | (int64_t)((uint64_t)classes - 1 - (uint64_t)label); /* sign bit */
        t->weight[r] = weight;
        t->label[r] = label;
    }
    if (any_invalid < 0) return FL_BAD_LABEL;

    if (labels_by_vector(plan))
        for (int r = 0; r < count; r++) t->small_label[r] = (real)(int32_t)t->label[r];
    const real *class_weight = plan->loss->class_weight;
    for (int r = 0; class_weight && r < count; r++)
        t->sums.of[WEIGHTED_MASS][r] = class_weight[t->label[r]];
    return FL_OK;
}

/* After the sums over target rows: refuses bad rows, and skips empty ones. */
static inline fl_status check_rows(const categorical_plan *plan, record_tile *t) {
    if (plan->loss->rows_are_normalized) return FL_OK;
    int any_invalid = 0;
    for (int r = 0; r < t->count; r++) {
        any_invalid |= (t->weight[r] != 0) & (t->sums.of[BAD_ENTRIES][r] != 0);
        t->weight[r] = t->sums.of[MASS][r] == 0 ? 0 : t->weight[r];
    }
    return any_invalid ? FL_BAD_TARGET : FL_OK;
}

/* The tile's part of the mean's denominator. */
static inline double weight_in_mean(const categorical_plan *plan, record_tile *t) {
    const fl_cross_entropy_problem *loss = plan->loss;
    bool rows = loss->target_is_rows;
    if (!loss->class_weight || (rows && loss->rows_are_normalized))
        return sum_reals(t->weight, t->count);
    for (int r = 0; r < t->count; r += LANES) {
        vreal average = v_load(t->sums.of[WEIGHTED_MASS] + r);
        if (rows) average /= v_load(t->sums.of[MASS] + r);
        /* A NaN in one row must not reach the other rows' gradients. */
        vmask finite = v_less(v_abs(average), v_splat(INFINITY));
        average = v_select(finite, average, v_splat((real)plan->mean_class_weight));
        v_store(t->result + r, v_load(t->weight + r) * average);
    }
    return sum_reals(t->result, t->count);
}

#define IN_OTHER_SEGMENT INT64_MIN

/* Where each record's label is in the strips. */
FL_INLINE void locate_labels(const block *b, const record_tile *t, int64_t pitch,
                             int64_t *restrict offset) {
    const int64_t first = b->class_tile.start, classes = b->classes, count = b->records;
    const bool across = b->across;
    for (int64_t r = 0; r < count; r++) {
        int64_t k = t->label[r] - first;
        int64_t at = across ? (r & -LANES) * (int32_t)classes + (r & (LANES - 1)) + k * LANES
                            : r * pitch + k;
        offset[r] = k >= 0 && k < classes ? at : IN_OTHER_SEGMENT;
    }
}

FL_NOINLINE void pick_label_logits(const block *b, const record_tile *t, real *restrict picked) {
    const int count = b->records;
    const real *logits = b->logits.data;
    if (labels_by_vector(b->plan)) {
        const int64_t classes = b->classes;
        for (int r = 0; r < count; r += LANES) {
            vreal label = v_load(t->small_label + r), found = V_ZERO;
            for (int64_t k = 0; k < classes; k++, label -= 1, logits += LANES)
                found = v_select(v_equal(label, V_ZERO), v_load(logits), found);
            v_store(picked + r, found);
        }
        return;
    }
    FL_ALIGNED int64_t offset[MAX_RECORDS];
    locate_labels(b, t, b->logits.pitch, offset);
    for (int r = 0; r < count; r++)
        picked[r] = offset[r] == IN_OTHER_SEGMENT ? 0 : logits[offset[r]];
}

FL_NOINLINE void write_label_gradients(const block *b, const record_tile *t, strips out) {
    const int count = b->records;
    const real *keeps = t->factors.label_keeps, *adds = t->factors.label_adds;
    if (labels_by_vector(b->plan)) {
        const int64_t classes = b->classes;
        for (int r = 0; r < count; r += LANES) {
            vreal label = v_load(t->small_label + r), keep = v_load(keeps + r),
                  add = v_load(adds + r);
            for (int64_t k = 0; k < classes; k++, label -= 1, out.data += LANES) {
                vreal g = v_load(out.data);
                v_store(out.data, v_select(v_equal(label, V_ZERO), g * keep + add, g));
            }
        }
        return;
    }
    FL_ALIGNED int64_t offset[MAX_RECORDS];
    locate_labels(b, t, out.pitch, offset);
    for (int r = 0; r < count; r++)
        if (offset[r] != IN_OTHER_SEGMENT)
            out.data[offset[r]] = out.data[offset[r]] * keeps[r] + adds[r];
}

/* REST, or NaN for a record that holds +inf or only -inf. */
FL_INLINE vreal rest_if_defined(const record_sums *sums, int r) {
    vreal rest = v_load(sums->of[REST] + r);
    vmask undefined = v_less(rest, V_ZERO) | v_equal(v_load(sums->of[MAX] + r), v_splat(INFINITY));
    return v_select(undefined, v_splat(NAN), rest);
}

static inline void finish_normalizer(const categorical_plan *plan, record_tile *t) {
    for (int r = 0; r < t->count; r += LANES) {
        if (plan->goal == SOFTMAX) {
            v_store(t->factors.scale + r, v_splat(1));
            v_store(t->factors.share + r, 1 / (1 + rest_if_defined(&t->sums, r)));
        } else if (plan->goal == LOG_SOFTMAX) {
            v_store(t->factors.log_sum + r, v_log1p(rest_if_defined(&t->sums, r)));
        } else {
            vreal rest = v_load(t->sums.of[REST] + r);
            vreal total = v_load(t->sums.of[MAX] + r) + v_log1p(rest);
            v_store(t->result + r, v_select(v_less(rest, V_ZERO), v_splat(-INFINITY), total));
        }
    }
    store_results(plan, t);
}

FL_INLINE void finish_loss_vector(const categorical_plan *plan, record_tile *t, int r, bool rows,
                                  bool smooths) {
    const fl_cross_entropy_problem *problem = plan->loss;
    const record_sums *sums = &t->sums;
    const vreal one = v_splat(1), unsmoothed = v_splat((real)(1 - problem->label_smoothing));

    vreal rest = rest_if_defined(sums, r);
    vreal weighted_mass = rows || problem->class_weight ? v_load(sums->of[WEIGHTED_MASS] + r) : one;
    vreal label_gap = rows ? V_ZERO : v_load(sums->of[MAX] + r) - v_load(sums->of[LABEL_LOGIT] + r);
    vreal gap =
        rows ? v_load(sums->of[TARGET_GAP] + r) : v_times_unless_zero(weighted_mass, label_gap);
    vreal total = weighted_mass, uniform = V_ZERO, uniform_total = V_ZERO;
    if (smooths) {
        vreal mass = rows && !problem->rows_are_normalized ? v_load(sums->of[MASS] + r) : one;
        vreal smoothed_mass = (real)problem->label_smoothing * mass;
        gap = v_times_unless_zero(unsmoothed, gap) +
              smoothed_mass * v_load(sums->of[UNIFORM_GAP] + r);
        uniform = smoothed_mass / (real)plan->classes.elements;
        uniform_total = smoothed_mass * (real)plan->mean_class_weight;
        total = unsmoothed * weighted_mass + uniform_total;
    }
    vreal weight = v_load(t->weight + r);
    v_store(t->result + r, v_times_unless_zero(weight, gap + total * v_log1p(rest)));
    if (!plan->operand[OUT].data) return;

    record_factors *f = &t->factors;
    vmask live = v_nonzero(weight) & v_nonzero(v_splat(plan->gradient_factor));
    vreal scale = v_keep(live, weight * plan->gradient_factor);
    /* A scale that underflows must still pass a NaN on. */
    v_store(f->scale + r, v_select(live & v_equal(scale, V_ZERO), v_splat(REAL_TRUE_MIN), scale));
    vreal inverse = 1 / (1 + rest), others = rest * inverse;
    v_store(f->share + r, total * inverse);
    if (rows || smooths) v_store(f->uniform + r, uniform);
    if (rows) {
        v_store(f->total + r, total);
        v_store(f->others_share + r, total * others);
        return;
    }
    /* p - 1 cancels if the label has the largest logit; then it is minus the others' share. */
    vmask is_largest = v_equal(label_gap, V_ZERO);
    vreal adds = -weighted_mass * v_select(is_largest, others, one);
    if (smooths)
        adds = unsmoothed * adds +
               v_keep(is_largest, uniform_total * inverse - weighted_mass * uniform);
    v_store(f->label_keeps + r, v_select(is_largest, V_ZERO, one));
    v_store(f->label_adds + r, v_keep(live, scale * adds));
}

/* Turns the sums into losses and gradient factors. Returns the tile's weighted loss. */
static inline double finish_loss(const categorical_plan *plan, record_tile *t) {
    const bool rows = plan->loss->target_is_rows, smooths = plan->loss->label_smoothing != 0;
    for (int r = 0; r < t->count; r += LANES) finish_loss_vector(plan, t, r, rows, smooths);
    store_results(plan, t);
    return sum_reals(t->result, t->count);
}

#endif
