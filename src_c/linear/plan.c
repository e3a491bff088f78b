#include "linear/plan.h"

#include "runtime/dispatch.h"

#define SCRATCH_BYTES 112000000 /* with BLAS's buffers and the kernels', under 128 MB */
#define STRIPE_SUMS_BYTES (SCRATCH_BYTES / 3)
#define PART_CLASSES 256  /* with fewer, summing the parts' d_hidden rivals the products */
#define STRIPE_ROWS 128   /* with fewer, summing the stripes' d_weight does */
#define PANEL_ROWS 512    /* each panel reads the whole weight again */
#define LEAST_TASK 2000.0 /* nanoseconds of one product */
#define CACHED_PANEL_BYTES (256 << 10)

FL_DEFINE_DISPATCH(fl_linear_table, fl_linear)

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return fl_max(least, fl_min(value, most));
}

/* A power of two divides evenly among the usual numbers of threads. */
static int64_t task_count(int64_t size, int64_t share) {
    /* A second thread gains more than a share that is rather too small loses. */
    int64_t most = fl_max(size / share, fl_min(2, size / (share / 4))), count = 1;
    while (2 * count <= fl_min(most, MAX_TASKS)) count *= 2;
    return count;
}

static void cut(linear_plan *plan) {
    const fl_linear_problem *problem = plan->problem;
    const int64_t size = fl_itemsize(problem->loss.batch.computing_type), line = 64 / size;
    const int64_t classes = plan->classes, features = plan->features;
    const int64_t records = plan->records.elements;

    int64_t sum_bytes = classes * size * (1 + (problem->d_weight.data ? features : 0));
    plan->parts = task_count(classes, PART_CLASSES);
    plan->stripes = task_count(records, STRIPE_ROWS);
    while (plan->stripes > 1 && (plan->stripes * sum_bytes > STRIPE_SUMS_BYTES ||
                                 product_nanoseconds(plan, records) < plan->stripes * LEAST_TASK))
        plan->stripes /= 2;
    if (plan->stripes > plan->parts || (plan->stripes == plan->parts && records > classes))
        plan->parts = 1;
    else
        plan->stripes = 1;

    /* An odd number of cache lines keeps a column's elements in different cache sets. */
    plan->logits_step = classes < 4 * line ? classes : (fl_ceil_div(classes, line) | 1) * line;
    int64_t d_hidden_sums = problem->d_hidden.data ? plan->parts : 0;
    int64_t row_bytes = (plan->logits_step + features * (1 + d_hidden_sums)) * size + 64;
    int64_t room = plan->stripes > 1 ? (SCRATCH_BYTES - STRIPE_SUMS_BYTES) / plan->stripes
                                     : SCRATCH_BYTES - classes * size;
    int64_t rows = fl_max(CACHED_PANEL_BYTES * plan->parts / row_bytes, PANEL_ROWS);
    rows = clamp(room / row_bytes, 1, rows);
    int64_t stripe_rows = fl_max(1, fl_ceil_div(records, plan->stripes));
    plan->panel_rows = fl_ceil_div(stripe_rows, fl_ceil_div(stripe_rows, rows));
}

fl_status fl_linear_cross_entropy(const fl_linear_problem *problem, double *loss) {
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
    plan.skips_all = batch->mean && plan.total_weight == 0;
    cut(&plan);
    return fl_linear(batch->computing_type)->run(&plan, loss);
}
