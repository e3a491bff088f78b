#include "linear/plan.h"

#include <math.h>

#include "runtime/dispatch.h"
#include "runtime/system.h"

#define SCRATCH_BYTES 112000000 /* with BLAS's buffers and the kernels', under 128 MB */
#define STRIPE_SUMS_BYTES (SCRATCH_BYTES / 3)
#define PART_CLASSES 256  /* with fewer per task, summing d_hidden rivals the products */
#define STRIPE_ROWS 128   /* with fewer per task, summing d_weight rivals the products */
#define LEAST_TASK 2000.0 /* nanoseconds of one product */
#define PANEL_ROWS 512    /* enough to amortise reading the whole weight for each panel */
#define CACHED_PANEL_BYTES (256 << 10)

FL_DEFINE_DISPATCH(fl_linear_table, fl_linear)

/* A power of two divides evenly among the usual numbers of threads. */
static int64_t task_count(int64_t size, int64_t share) {
    /* A second thread is worth having even if each task gets only a quarter of `share`. */
    int64_t most = fl_max(size / share, fl_min(2, size / (share / 4))), count = 1;
    while (2 * count <= fl_min(most, MAX_TASKS)) count *= 2;
    return count;
}

static void choose_tasks(linear_plan *plan, int64_t size) {
    const int64_t records = plan->records.elements;
    const int64_t weight_columns = plan->problem->d_weight.data ? plan->features : 0;
    const double sum_bytes = (double)plan->classes * (double)((1 + weight_columns) * size);
    const double nanoseconds = product_nanoseconds(records, plan->classes, plan->features);
    const double most_stripes =
        plan->problem->factors ? 1 : fmin(STRIPE_SUMS_BYTES / sum_bytes, nanoseconds / LEAST_TASK);
    plan->parts = task_count(plan->classes, PART_CLASSES);
    plan->stripes = task_count(records, STRIPE_ROWS);
    while (plan->stripes > 1 && (double)plan->stripes > most_stripes) plan->stripes /= 2;
    if (plan->stripes > plan->parts || (plan->stripes == plan->parts && records > plan->classes))
        plan->parts = 1;
    else
        plan->stripes = 1;
}

static void choose_panels(linear_plan *plan, int64_t size) {
    const int64_t classes = plan->classes, features = plan->features, line = 64 / size;
    const int64_t stripe_rows = fl_max(1, fl_ceil_div(plan->records.elements, plan->stripes));
    const int64_t small_tile = SMALL_PRODUCT / fl_max(1, features); /* rows x classes */
    const bool is_thin =
        fl_min(stripe_rows, THIN_ROWS) * fl_min(classes, THIN_CLASSES) <= small_tile;
    plan->transposes_hidden = is_thin && classes >= TRANSPOSE_CLASSES && stripe_rows > 1;
    plan->row_copies =
        1 + plan->transposes_hidden + (plan->problem->d_hidden.data ? plan->parts : 0);
    /* An odd number of cache lines keeps a column's elements in different cache sets. */
    plan->logits_step = classes < 4 * line ? classes : (fl_ceil_div(classes, line) | 1) * line;
    if (plan->problem->factors) plan->logits_step = classes + features;

    const int64_t row_bytes = (plan->logits_step + features * plan->row_copies) * size + 64;
    const int64_t room = plan->stripes > 1 ? (SCRATCH_BYTES - STRIPE_SUMS_BYTES) / plan->stripes
                                           : SCRATCH_BYTES - classes * size;
    const int64_t most_rows = fl_min(stripe_rows, fl_max(1, room / row_bytes));
    const int64_t cached_rows = CACHED_PANEL_BYTES * plan->parts / row_bytes;
    plan->tile_classes = MAX_TILE_CLASSES;
    if (is_thin) {
        int64_t groups = fl_max(1, fl_min(cached_rows, small_tile / classes) / THIN_ROWS);
        plan->panel_rows = fl_min(groups * THIN_ROWS, most_rows);
        int64_t width = small_tile / plan->panel_rows;
        if (width < fl_min(classes, MAX_TILE_CLASSES)) plan->tile_classes = width & -16;
    } else {
        int64_t rows = fl_min(most_rows, fl_max(cached_rows, PANEL_ROWS));
        plan->panel_rows = fl_ceil_div(stripe_rows, fl_ceil_div(stripe_rows, rows));
    }
}

static fl_status plan_and_run(const void *given, double *loss) {
    const fl_linear_problem *problem = given;
    const fl_batch *batch = &problem->loss.batch;
    linear_plan plan;
    fl_status status = fl_cross_entropy_weight(&problem->loss, &plan.total_weight);
    if (status != FL_OK) return status;

    plan.problem = problem;
    plan.operand[HIDDEN] = problem->hidden;
    plan.operand[LABELS] = problem->loss.target;
    plan.operand[WEIGHTS] = batch->sample_weight;
    plan.operand[LOSSES] = batch->losses;
    plan.operand[D_HIDDEN] = problem->d_hidden;
    uint64_t record_axes = ~((uint64_t)1 << problem->loss.class_axis);
    fl_grid_init(&plan.records, batch->rank, batch->shape, record_axes, plan.operand,
                 OPERAND_COUNT);
    plan.classes = batch->shape[problem->loss.class_axis];
    plan.features = problem->features;
    plan.products = 1 + (problem->d_hidden.data != NULL) + (problem->d_weight.data != NULL);
    const double typical = plan.total_weight / (double)fl_max(1, plan.records.elements);
    const bool rescales = batch->mean && batch->sample_weight.data && isnormal(typical);
    plan.weight_factor = rescales ? ldexp(1, -ilogb(typical)) : 1;
    plan.total_weight *= plan.weight_factor;
    plan.skips_all = batch->mean && plan.total_weight == 0;
    choose_tasks(&plan, fl_itemsize(batch->computing_type));
    choose_panels(&plan, fl_itemsize(batch->computing_type));
    return fl_linear(batch->computing_type)->run(&plan, loss);
}

fl_status fl_linear_cross_entropy(const fl_linear_problem *problem, double *loss) {
    return fl_call_with_stack(FL_KERNEL_STACK * 3 / 2, plan_and_run, problem, loss);
}
