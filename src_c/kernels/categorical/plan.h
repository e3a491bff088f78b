/* How a Categorical problem is cut up.
 *
 * Records are taken in tiles, and classes in segments; most problems have a single segment. One
 * tile by one segment is a block, which fits in cache. Lanes run along a record's classes when
 * those are many and adjacent, and otherwise across records. */
#ifndef FL_CATEGORICAL_PLAN_H
#define FL_CATEGORICAL_PLAN_H

#include <stdlib.h>

#include "runtime/grid.h"
#include "simd/simd.h"

#define IN_REALS(bytes) ((int64_t)((bytes) / sizeof(real)))
#define MAX_RECORDS 256      /* in a tile */
#define MAX_RECORDS_ALONG 64 /* in a tile whose lanes run along classes */
#define BUFFER_ELEMENTS IN_REALS(256 << 10)
#define L1_BLOCK IN_REALS(16 << 10) /* it and a buffer of its exps stay in the L1 cache */
/* Rows this long keep their exps in the output, and need no buffer. */
#define LONG_ROW IN_REALS(2 << 10)
#define SEGMENT_ALONG IN_REALS(128 << 10)
#define LONGEST_BUFFERED_ROW IN_REALS(1280 << 10)
#define COLUMN_RUN IN_REALS(512) /* the shortest piece of a column that memory delivers well */
/* Smaller logits are likely in cache, where a prefetch only takes lines from the next thread. */
#define PREFETCHED_ELEMENTS IN_REALS(3 << 19)
#define FEW_CLASSES BY_PRECISION(40, 24)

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

typedef enum { LOSS, TOTAL_WEIGHT, SOFTMAX, LOG_SOFTMAX, LOGSUMEXP } categorical_goal;

/* In bytes: from a block to the next, from a strip to the next, and from a vector to the next. */
typedef struct {
    int64_t block, strip, vector;
} prefetch_steps;

typedef struct {
    categorical_goal goal;
    fl_array operand[OPERAND_COUNT];
    const fl_cross_entropy_problem *loss; /* NULL for the normalizers */
    double mean_class_weight;
    double weight_factor; /* see weight_survey */
    real gradient_factor;
    bool assumes_no_skips; /* gradient_factor is a guess, which holds if every record counts once */

    bool across;
    bool by_record[MATRIX_OPERANDS]; /* a record's classes are closer than a class's records */
    bool buffers_exps; /* apart from the output's strips, in a block of whole records */
    enum { TAKEN_AGAIN, KEPT_IN_OUT, KEPT_IN_SCRATCH } segment_exps; /* for its second visit */
    bool prefetches;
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

static inline bool lanes_run_across(const categorical_plan *plan) {
    if (plan->records.elements <= LANES / 4) return false;
    if (plan->classes.elements <= FEW_CLASSES) return true;
    return !plan->by_record[LOGITS] && plan->records.axis[0].size > FEW_CLASSES;
}

static inline void cut_into_blocks(categorical_plan *plan) {
    fl_grid *records = &plan->records, *classes = &plan->classes;
    int64_t fewest_records = plan->across ? LANES : 1;
    if (!plan->by_record[LOGITS])
        fewest_records =
            plan->across ? COLUMN_RUN : fl_min(records->axis[0].size, MAX_RECORDS_ALONG);
    int64_t most_records = plan->across ? MAX_RECORDS : MAX_RECORDS_ALONG;
    plan->buffers_exps = plan->across || (needs_exps(plan) && classes->elements < LONG_ROW);
    int64_t l1_block = plan->buffers_exps ? L1_BLOCK : 2 * L1_BLOCK;
    if (!plan->operand[LOGITS].data)
        most_records = MAX_RECORDS;
    else if (fl_min(most_records, records->elements) * classes->elements > l1_block)
        most_records = fl_max(l1_block / classes->elements, fewest_records);
    fl_grid_cut(records, most_records, 0);

    bool is_one_row =
        needs_exps(plan) && !plan->across && records->tile_elements == 1 && classes->rank == 1;
    bool out_is_packed = is_one_row && plan->operand[OUT].dtype == REAL_DTYPE &&
                         classes->axis[0].stride[OUT] == sizeof(real);
    plan->segment_exps = TAKEN_AGAIN;
    if (out_is_packed)
        plan->segment_exps = KEPT_IN_OUT;
    else if (is_one_row && classes->elements <= LONGEST_BUFFERED_ROW)
        plan->segment_exps = KEPT_IN_SCRATCH;

    int64_t block = plan->across ? BUFFER_ELEMENTS : SEGMENT_ALONG;
    int64_t height =
        plan->across ? round_up_to_lanes(records->tile_elements) : records->tile_elements;
    fl_grid_cut(classes, height * classes->elements <= block ? block : block / height, 0);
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

/* Needs the operands. */
static inline void plan_blocks(categorical_plan *plan, int rank, const int64_t *shape,
                               uint64_t class_axes) {
    fl_grid_init(&plan->records, rank, shape, ~class_axes, plan->operand, OPERAND_COUNT);
    fl_grid_init(&plan->classes, rank, shape, class_axes, plan->operand, MATRIX_OPERANDS);
    if (plan->records.elements == 0) return;
    for (int k = 0; k < MATRIX_OPERANDS; k++) plan->by_record[k] = lies_by_record(plan, k);
    plan->across = lanes_run_across(plan);
    cut_into_blocks(plan);
    plan->prefetches = plan->records.elements * plan->classes.elements > PREFETCHED_ELEMENTS;
    for (int k = 0; k < MATRIX_OPERANDS && plan->prefetches; k++)
        plan->prefetch[k] = plan_prefetch(plan, k);
}

#endif
