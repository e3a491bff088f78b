/* How a Categorical problem is cut up.
 *
 * Records are taken in tiles, and classes in segments; most problems have a single segment. One
 * tile by one segment is a block, which fits in cache. Lanes run along a record's classes when
 * those are many and adjacent, and otherwise across records. */
#ifndef FL_CATEGORICAL_PLAN_H
#define FL_CATEGORICAL_PLAN_H

#include <stdlib.h>

#include "arrays/access.h"
#include "arrays/grid.h"

#define IN_REALS(bytes) ((int64_t)((bytes) / sizeof(real)))
#define MAX_RECORDS IN_REALS(2 << 10) /* in a tile */
#define RECORD_RUN 64 /* records in a tile whose lanes run along classes that lie apart */
#define BUFFER_ELEMENTS IN_REALS(256 << 10)
#define L1_BLOCK IN_REALS(24 << 10) /* its exps stay in the L1 cache */
#define SEGMENT_ALONG IN_REALS(128 << 10)
#define LONGEST_BUFFERED_ROW IN_REALS(1280 << 10)
#define COLUMN_RUN IN_REALS(512) /* the shortest piece of a column that memory delivers well */
/* Logits that are likely to come from further away. Prefetching nearer ones only costs time. */
#define BEYOND_L2 IN_REALS(1 << 20)
#define BEYOND_L3 IN_REALS(8 << 20)
#define FEW_RECORDS BY_PRECISION(40, 24) /* adjacent ones: better transposed than used as lanes */

enum {
    /* one value per record and class */
    LOGITS,
    ROWS,
    OUT,
    MATRIX_OPERANDS,
    /* one value per record */
    LABELS = MATRIX_OPERANDS,
    WEIGHTS,
    RESULTS,
    OPERAND_COUNT,
};

typedef enum {
    LABEL_LOSS,
    SMOOTHED_LOSS, /* of labels */
    ROWS_LOSS,
    TOTAL_WEIGHT,
    SOFTMAX,
    LOG_SOFTMAX,
    LOGSUMEXP,
} categorical_goal;

/* Which exp is kept apart from the sum of the others. See exps.h. */
typedef enum { NO_PIVOT, LABEL_PIVOT, LARGEST_PIVOT } pivot_kind;

/* In bytes: from a block to the next, from a strip to the next, and from a vector to the next. */
typedef struct {
    int64_t block, strip, vector;
} prefetch_steps;

typedef struct {
    categorical_goal goal;
    pivot_kind pivot;
    fl_array operand[OPERAND_COUNT];
    const fl_cross_entropy_problem *loss; /* NULL for the normalizers */
    double mean_class_weight;
    double weight_factor; /* see weight_survey */
    real gradient_factor;
    bool assumes_no_skips; /* gradient_factor is a guess, which holds if every record counts once */

    bool across;
    bool by_record[MATRIX_OPERANDS]; /* a record's classes are closer than a class's records */
    enum { TAKEN_AGAIN, KEPT_IN_OUT, KEPT_IN_SCRATCH } segment_exps; /* for its second visit */
    bool prefetches, streams;
    prefetch_steps prefetch[MATRIX_OPERANDS];
    real *segment_sums; /* if NULL, each thread's scratch has room for them */
    fl_grid records, classes;
} categorical_plan;

static inline bool needs_exps(const categorical_plan *plan) {
    return plan->operand[OUT].data && plan->goal != LOG_SOFTMAX;
}

static inline bool lies_by_record(const categorical_plan *plan, int operand) {
    int64_t class_stride = llabs(plan->classes.axis[0].stride[operand]);
    int64_t record_stride = llabs(plan->records.axis[0].stride[operand]);
    return plan->classes.elements > 1 && (record_stride == 0 || class_stride < record_stride);
}

/* How many records lie evenly spaced in one class of the logits. Labels or weights that lie another
 * way keep the grid from merging such axes. */
static inline int64_t record_run(const categorical_plan *plan) {
    const fl_axis *axis = plan->records.axis;
    int64_t run = axis[0].size;
    for (int i = 1; i < plan->records.rank; i++) {
        if (axis[i].stride[LOGITS] != run * axis[0].stride[LOGITS]) break;
        run *= axis[i].size;
    }
    return run;
}

static inline bool lanes_run_across(const categorical_plan *plan) {
    /* Labels in lanes pass through int32. */
    if (plan->records.elements <= LANES / 4 || plan->classes.elements > INT32_MAX) return false;
    const int64_t run = plan->by_record[LOGITS] ? 0 : record_run(plan);
    /* Along classes each sum costs a fold, and a maximum brings at least two more. */
    bool along_is_dear = plan->pivot == LARGEST_PIVOT || run >= LANES / 2;
    return run > FEW_RECORDS ||
           plan->classes.elements <= (along_is_dear ? LANES * 5 / 2 : LANES * 3 / 4);
}

/* The fewest records in a tile whose lanes run across them, if the logits lie by class. */
static inline int64_t column_piece(const categorical_plan *plan) {
    const int64_t run = record_run(plan), fitting = BUFFER_ELEMENTS / plan->classes.elements & -16;
    /* A short column is taken whole: main memory would deliver its other pieces with it. */
    const bool whole =
        run < 2 * COLUMN_RUN && plan->records.elements * plan->classes.elements > BEYOND_L3;
    const int64_t piece = whole ? fl_max(run, COLUMN_RUN) : COLUMN_RUN;
    /* Shorter pieces are better than segments, whose exps are taken twice. */
    return fitting >= COLUMN_RUN / 2 ? fl_min(fitting, piece) : piece;
}

static inline void cut_into_blocks(categorical_plan *plan) {
    fl_grid *records = &plan->records, *classes = &plan->classes;
    int64_t fewest_records = plan->across ? LANES : 1;
    if (!plan->by_record[LOGITS])
        fewest_records = plan->across ? column_piece(plan) : fl_min(record_run(plan), RECORD_RUN);
    int64_t most_records = MAX_RECORDS;
    if (plan->operand[LOGITS].data &&
        fl_min(most_records, records->elements) * classes->elements > L1_BLOCK)
        most_records = fl_max(L1_BLOCK / classes->elements, fewest_records);
    fl_grid_cut(records, most_records, 0);

    int64_t block = plan->across ? BUFFER_ELEMENTS : SEGMENT_ALONG;
    int64_t height =
        plan->across ? round_up_to_lanes(records->tile_elements) : records->tile_elements;
    fl_grid_cut(classes, height * classes->elements <= block ? block : block / height, 0);

    bool is_one_row = needs_exps(plan) && !plan->across && records->tile_elements == 1 &&
                      classes->rank == 1 && classes->tile_count > 1;
    bool out_is_packed = is_one_row && plan->operand[OUT].dtype == REAL_DTYPE &&
                         classes->axis[0].stride[OUT] == sizeof(real);
    plan->segment_exps = TAKEN_AGAIN;
    if (out_is_packed)
        plan->segment_exps = KEPT_IN_OUT;
    else if (is_one_row && classes->elements <= LONGEST_BUFFERED_ROW)
        plan->segment_exps = KEPT_IN_SCRATCH;
}

static inline prefetch_steps plan_prefetch(const categorical_plan *plan, int operand) {
    const fl_grid *advancing = plan->classes.tile_count > 1 ? &plan->classes : &plan->records;
    int64_t block = fl_grid_tile_stride(advancing, operand);
    int64_t record = plan->records.axis[0].stride[operand];
    int64_t class_ = plan->classes.axis[0].stride[operand];
    if (!plan->across) return (prefetch_steps){block, record, LANES * class_};
    return (prefetch_steps){block, LANES * record,
                            plan->by_record[operand] ? LANES * class_ : class_};
}

/* Long rows gain nothing from it: they keep their exps in the output. */
static inline bool streams_output(const categorical_plan *plan) {
    const fl_array *out = &plan->operand[OUT];
    return plan->records.elements * plan->classes.elements > IN_REALS(STREAMED_BYTES / 2) &&
           out->data && out->data != plan->operand[LOGITS].data && plan->classes.tile_count == 1 &&
           out->dtype == REAL_DTYPE && plan->classes.axis[0].stride[OUT] == sizeof(real) &&
           plan->records.axis[0].stride[OUT] == plan->classes.elements * (int64_t)sizeof(real);
}

/* Whether the exp pass is the first to touch the logits, and so hides a short wait for them. */
static inline bool exps_read_first(const categorical_plan *plan) {
    return !plan->across && plan->operand[LOGITS].dtype == REAL_DTYPE &&
           plan->classes.axis[0].stride[LOGITS] == sizeof(real) && plan->pivot != LARGEST_PIVOT;
}

/* Needs the operands. */
static inline void plan_blocks(categorical_plan *plan, int rank, const int64_t *shape,
                               uint64_t class_axes) {
    fl_grid_init(&plan->records, rank, shape, ~class_axes, plan->operand, OPERAND_COUNT);
    fl_grid_init(&plan->classes, rank, shape, class_axes, plan->operand, MATRIX_OPERANDS);
    if (plan->records.elements == 0) return;
    plan->pivot = plan->goal == SOFTMAX      ? NO_PIVOT
                  : plan->goal == LABEL_LOSS ? LABEL_PIVOT
                                             : LARGEST_PIVOT;
    for (int k = 0; k < MATRIX_OPERANDS; k++) plan->by_record[k] = lies_by_record(plan, k);
    plan->across = lanes_run_across(plan);
    cut_into_blocks(plan);
    plan->streams = streams_output(plan);
    plan->prefetches = plan->records.elements * plan->classes.elements >
                       (exps_read_first(plan) ? BEYOND_L3 : BEYOND_L2);
    for (int k = 0; k < MATRIX_OPERANDS && plan->prefetches; k++)
        plan->prefetch[k] = plan_prefetch(plan, k);
}

#endif
