/* How a Categorical problem is divided up, and the words that this folder uses for it.
 *
 * The records are cut into tiles, and the classes into ranges called segments. Most problems have a
 * single segment. A block is one tile of records by one segment, and fits in cache.
 *
 * When a record's classes are many and adjacent in memory, a vector holds consecutive classes of
 * one record: its lanes run "along classes". Otherwise it holds one class of consecutive records:
 * its lanes run "across records". */
#ifndef FL_CATEGORICAL_PLAN_H
#define FL_CATEGORICAL_PLAN_H

#include <stdlib.h>

#include "arrays/access.h"
#include "arrays/grid.h"

#define IN_REALS(bytes) ((int64_t)((bytes) / sizeof(real)))
#define MAX_RECORDS IN_REALS(2 << 10) /* in a tile */
#define RECORD_RUN 64                 /* records per tile if lanes run along non-adjacent classes */
#define BUFFER_ELEMENTS IN_REALS(256 << 10)
#define L1_BLOCK IN_REALS(24 << 10) /* a block this small keeps its exps in the L1 cache */
#define SEGMENT_ALONG IN_REALS(128 << 10)
#define LONGEST_BUFFERED_ROW IN_REALS(1280 << 10)
#define COLUMN_RUN IN_REALS(512) /* shorter contiguous reads waste memory bandwidth */
/* Sizes above which the logits are unlikely to be in that cache. Prefetching logits that are
 * already cached only costs time. */
#define BEYOND_L2 IN_REALS(1 << 20)
#define BEYOND_L3 IN_REALS(8 << 20)
/* With no more adjacent records than this, transposing them beats running the lanes across them. */
#define FEW_RECORDS BY_PRECISION(40, 24)

enum {
    /* one value per record and class */
    LOGITS,
    ROWS, /* the target, if it is not labels */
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
    SMOOTHED_LOSS, /* labels with label smoothing */
    ROWS_LOSS,     /* a target with a value for every class */
    TOTAL_WEIGHT,  /* only validate the target and find the mean's denominator */
    SOFTMAX,
    LOG_SOFTMAX,
    LOGSUMEXP,
} categorical_goal;

/* The pivot is the one exp that is kept out of a record's sum of exps: see exps.h. */
typedef enum { NO_PIVOT, LABEL_PIVOT, LARGEST_PIVOT } pivot_kind;

/* Bytes between consecutive blocks, strips (see block.h) and vectors. */
typedef struct {
    int64_t block, strip, vector;
} prefetch_steps;

typedef struct {
    categorical_goal goal;
    pivot_kind pivot;
    fl_array operand[OPERAND_COUNT];
    const fl_cross_entropy_problem *loss; /* NULL for softmax, log_softmax and logsumexp */
    double mean_class_weight;
    double weight_factor; /* see weight_survey */
    real gradient_factor;
    bool assumes_no_skips; /* gradient_factor assumes that every record has weight 1 */

    bool across;                     /* lanes run across records */
    bool by_record[MATRIX_OPERANDS]; /* the class stride is less than the record stride */
    /* With several segments, whether the output pass recomputes the exps or where it finds them. */
    enum { TAKEN_AGAIN, KEPT_IN_OUT, KEPT_IN_SCRATCH } segment_exps;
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

/* How many consecutive records have a constant stride in the logits. This can exceed the grid's
 * first axis, since labels or weights with another layout keep the grid from merging axes. */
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
    /* Across records, labels are converted to real by way of int32. */
    if (plan->records.elements <= LANES / 4 || plan->classes.elements > INT32_MAX) return false;
    const int64_t run = plan->by_record[LOGITS] ? 0 : record_run(plan);
    /* Along classes, each record's sum needs a horizontal reduction, and keeping its largest term
     * apart needs at least two more. */
    bool along_is_dear = plan->pivot == LARGEST_PIVOT || run >= LANES / 2;
    return run > FEW_RECORDS ||
           plan->classes.elements <= (along_is_dear ? LANES * 5 / 2 : LANES * 3 / 4);
}

/* The fewest records per tile when lanes run across records and the logits are column-major. A
 * column is one class's logits. */
static inline int64_t column_piece(const categorical_plan *plan) {
    const int64_t run = record_run(plan), fitting = BUFFER_ELEMENTS / plan->classes.elements & -16;
    /* Take a short column whole, since reading some of it from main memory fetches the rest. */
    const bool whole =
        run < 2 * COLUMN_RUN && plan->records.elements * plan->classes.elements > BEYOND_L3;
    const int64_t piece = whole ? fl_max(run, COLUMN_RUN) : COLUMN_RUN;
    /* Prefer fewer records to splitting the classes, which would compute every exp twice. */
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

/* Whether to write the output with non-temporal stores. Records of several segments gain nothing
 * from them, because their exps are kept in the output and read back. */
static inline bool streams_output(const categorical_plan *plan) {
    const fl_array *out = &plan->operand[OUT];
    return plan->records.elements * plan->classes.elements > IN_REALS(STREAMED_BYTES / 2) &&
           out->data && out->data != plan->operand[LOGITS].data && plan->classes.tile_count == 1 &&
           out->dtype == REAL_DTYPE && plan->classes.axis[0].stride[OUT] == sizeof(real) &&
           plan->records.axis[0].stride[OUT] == plan->classes.elements * (int64_t)sizeof(real);
}

/* Whether the exp pass is the first to read the logits. Its arithmetic then hides L3 latency. */
static inline bool exps_read_first(const categorical_plan *plan) {
    return !plan->across && plan->operand[LOGITS].dtype == REAL_DTYPE &&
           plan->classes.axis[0].stride[LOGITS] == sizeof(real) && plan->pivot != LARGEST_PIVOT;
}

/* The caller has set the goal and the operands. */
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
