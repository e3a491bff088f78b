/* Gathering the records that are not skipped into a panel (see plan.h), and scattering its results
 * back to the caller's arrays. */
#ifndef FL_LINEAR_PANEL_H
#define FL_LINEAR_PANEL_H

#include "arrays/transfer.h"
#include "linear/plan.h"

#define MAX_RUN 256

/* A range of records that are consecutive along the grid's innermost axis. */
typedef struct {
    int64_t first, count;
} record_run;

typedef struct {
    const linear_plan *plan;
    int64_t rows, run_count;
    record_run *runs;
    int32_t *labels;
    double *weights;
    real *losses, *hidden_copy;
    const real *hidden;      /* hidden_copy, or the caller's rows if they are already packed */
    real *hidden_columns;    /* its transpose, if the plan asks for it */
    real *logits;            /* overwritten by their gradient */
    real *d_hidden;          /* a partial sum for each range of the classes */
    real *d_weight, *d_bias; /* sums over this task's panels; NULL if not wanted */
    bool is_first;           /* those sums hold nothing yet */
} panel;

/* A rows x columns matrix at `data`, whose packed copy has `step` elements between rows. */
static inline fl_box *matrix_box(fl_box *box, const void *data, fl_dtype dtype, int64_t rows,
                                 int64_t row_stride, int64_t columns, int64_t column_stride,
                                 int64_t step) {
    box->data = (char *)data;
    box->dtype = dtype;
    box->elements = rows * columns;
    box->axis[0] = (fl_box_axis){columns, column_stride, 1};
    box->axis[1] = (fl_box_axis){rows, row_stride, step};
    box->rank = 2;
    if (columns == 1 || (row_stride == columns * column_stride && step == columns)) {
        box->axis[0] = columns == 1 ? box->axis[1] : (fl_box_axis){box->elements, column_stride, 1};
        box->rank = 1;
    }
    return box;
}

/* The box of an operand's elements for a range of records. */
static inline fl_box *run_box(fl_box *box, const linear_plan *plan, int operand, record_run run) {
    const fl_array *array = &plan->operand[operand];
    const fl_axis *axis = plan->records.axis;
    const char *data = array->data;
    int last = plan->records.rank - 1;
    for (int i = 0; i < last; run.first /= axis[i++].size)
        data += run.first % axis[i].size * axis[i].stride[operand];
    data += run.first * axis[last].stride[operand];
    bool is_matrix = operand == HIDDEN || operand == D_HIDDEN;
    int64_t columns = is_matrix ? plan->features : 1;
    int64_t column_stride = is_matrix ? array->strides[plan->problem->loss.class_axis] : 0;
    return matrix_box(box, data, array->dtype, run.count, axis[0].stride[operand], columns,
                      column_stride, columns);
}

static inline void store_zeros(const linear_plan *plan, int operand, record_run run) {
    static const real zero = 0;
    fl_box box;
    if (!plan->operand[operand].data) return;
    run_box(&box, plan, operand, run);
    box.axis[0].step = box.axis[1].step = 0;
    store_box(&box, &zero);
}

/* Whether a record is not skipped. The labels have been validated, so one that is out of range must
 * be ignored or have weight 0. */
static inline bool counts(const linear_plan *plan, double label, double weight) {
    const fl_cross_entropy_problem *loss = &plan->problem->loss;
    return !plan->skips_all && weight != 0 && label >= 0 && label < (double)plan->classes &&
           !(loss->ignores_label && label == (double)loss->ignore_index);
}

static inline void append_run(panel *p, record_run run) {
    record_run *last = p->run_count ? &p->runs[p->run_count - 1] : NULL;
    if (last && last->first + last->count == run.first && run.first % p->plan->records.axis[0].size)
        last->count += run.count;
    else
        p->runs[p->run_count++] = run;
}

static inline const real *view_hidden(const panel *p) {
    fl_box box;
    if (p->plan->features == 0) return p->hidden_copy; /* a box may not be empty */
    if (p->run_count == 1)
        return view_box(run_box(&box, p->plan, HIDDEN, *p->runs), p->hidden_copy);
    real *next = p->hidden_copy;
    for (int64_t i = 0; i < p->run_count; i++, next += box.elements)
        load_box(run_box(&box, p->plan, HIDDEN, p->runs[i]), next);
    return p->hidden_copy;
}

/* Adds a range of records to the panel, except the skipped ones, whose outputs are set to 0. */
static inline void take_records(panel *p, record_run run) {
    const linear_plan *plan = p->plan;
    double labels[MAX_RUN], weights[MAX_RUN];
    fl_box box;
    load_box_as_double(run_box(&box, plan, LABELS, run), labels);
    if (plan->operand[WEIGHTS].data)
        load_box_as_double(run_box(&box, plan, WEIGHTS, run), weights);
    else
        for (int64_t i = 0; i < run.count; i++) weights[i] = 1;

    for (int64_t begin = 0, end; begin < run.count; begin = end) {
        bool is_counted = counts(plan, labels[begin], weights[begin]);
        for (end = begin + 1; end < run.count; end++)
            if (counts(plan, labels[end], weights[end]) != is_counted) break;
        record_run alike = {run.first + begin, end - begin};
        if (!is_counted) {
            store_zeros(plan, LOSSES, alike);
            store_zeros(plan, D_HIDDEN, alike);
            continue;
        }
        append_run(p, alike);
        for (int64_t i = begin; i < end; i++, p->rows++) {
            p->labels[p->rows] = (int32_t)labels[i];
            p->weights[p->rows] = weights[i] * plan->weight_factor;
        }
    }
}

/* Fills the panel from records next .. end - 1. Returns the first record that it did not reach. */
static inline int64_t gather(panel *p, int64_t next, int64_t end) {
    const int64_t inner = p->plan->records.axis[0].size, capacity = p->plan->panel_rows;
    p->rows = p->run_count = 0;
    while (next < end && p->rows < capacity) {
        int64_t room = fl_min(MAX_RUN, capacity - p->rows);
        int64_t count = fl_min(room, fl_min(end - next, inner - next % inner));
        take_records(p, (record_run){next, count});
        next += count;
    }
    p->hidden = view_hidden(p);
    if (p->plan->transposes_hidden) {
        const int64_t features = p->plan->features, size = sizeof(real);
        fl_box box;
        load_box(matrix_box(&box, p->hidden, REAL_DTYPE, features, size, p->rows, features * size,
                            p->rows),
                 p->hidden_columns);
    }
    return next;
}

static inline void scatter(const panel *p, int operand, const real *packed) {
    if (!p->plan->operand[operand].data) return;
    for (int64_t i = 0; i < p->run_count; i++) {
        fl_box box;
        store_box(run_box(&box, p->plan, operand, p->runs[i]), packed);
        packed += box.elements;
    }
}

#endif
