/* The loop over panels: gather records, compute their logits, overwrite those with their gradient
 * using the cross-entropy kernel, and backpropagate it. linear/plan.h defines the words used. */
#include <stdlib.h>

#include "arrays/weights.h"
#include "linear/products.h"
#include "runtime/system.h"
#include "simd/sum.h"

#define TOTAL_PIECE 8192 /* elements per task when partial gradients are added up */

/* A gradient held as partial sums, one per task. The first may be stored in the output itself. */
typedef struct {
    fl_array out;
    int64_t length, copies;
    real *copy[MAX_TASKS];
} split_sum;

static void total_piece(void *context, int64_t piece) {
    const split_sum *sum = context;
    const int64_t at = piece * TOTAL_PIECE, length = fl_min(TOTAL_PIECE, sum->length - at);
    real *total = sum->copy[0] + at;
    for (int64_t i = 1; i < sum->copies; i++)
        sum_rows(total, sum->copy[i] + at, 1, 0, length, true);
    if (sum->out.data == sum->copy[0]) return;
    fl_box box;
    const int64_t size = fl_itemsize(sum->out.dtype);
    matrix_box(&box, (char *)sum->out.data + at * size, sum->out.dtype, length, size, 1, 0, 1);
    store_box(&box, total);
}

static void total(split_sum *sum) {
    if (!sum->out.data || (sum->copies == 1 && sum->out.data == sum->copy[0])) return;
    fl_parallel_for(fl_ceil_div(sum->length, TOTAL_PIECE), (double)(sum->length * sum->copies) / 8,
                    total_piece, sum);
}

/* Sets `*block` to the memory that holds the copies, for the caller to free. */
static bool start_sum(split_sum *sum, fl_array out, int64_t length, int64_t copies, void **block) {
    *sum = (split_sum){out, length, copies, {NULL}};
    if (!out.data) return true;
    const int in_place = out.dtype == REAL_DTYPE;
    const int64_t step = round_up_to_lanes(length);
    real *memory = *block = fl_allocate_pages((copies - in_place) * step * (int64_t)sizeof(real));
    if (!memory) return false;
    for (int64_t i = 0; i < copies; i++)
        sum->copy[i] = i < in_place ? out.data : memory + (i - in_place) * step;
    return true;
}

/* Returns the single allocation that holds the panel's arrays, or NULL. */
static void *allocate_panel(panel *p) {
    const linear_plan *plan = p->plan;
    /* Rounded up so that each array starts on a cache line. */
    const int64_t rows = plan->panel_rows, padded = (rows + 15) & -16;
    const int64_t matrix_size = (rows * plan->features + 15) & -16;
    real *factors = plan->problem->factors;
    const int64_t reals =
        padded + matrix_size * plan->row_copies + (factors ? 0 : rows * plan->logits_step);
    const int64_t row_bytes = sizeof(record_run) + sizeof(double) + sizeof(int32_t);
    p->runs = fl_allocate_pages(padded * row_bytes + reals * (int64_t)sizeof(real));
    if (!p->runs) return NULL;
    p->weights = (double *)(p->runs + padded);
    p->labels = (int32_t *)(p->weights + padded);
    p->losses = (real *)(p->labels + padded);
    p->hidden_copy = p->losses + padded;
    p->hidden_columns = p->hidden_copy + matrix_size;
    p->d_hidden = plan->operand[D_HIDDEN].data
                      ? p->hidden_copy + (1 + plan->transposes_hidden) * matrix_size
                      : NULL;
    p->logits = factors ? factors : p->hidden_copy + matrix_size * plan->row_copies;
    return p->runs;
}

static fl_status score_panel(const panel *p, bool with_gradient, double *loss) {
    const linear_plan *plan = p->plan;
    const int64_t shape[] = {p->rows, plan->classes}, size = sizeof(real);
    const int64_t logits_strides[] = {plan->logits_step * size, size}, losses_strides[] = {size, 0};
    const int64_t label_strides[] = {sizeof(int32_t), 0}, weight_strides[] = {sizeof(double), 0};
    const double factor = gradient_factor(&plan->problem->loss.batch, plan->total_weight);
    fl_cross_entropy_problem problem = {
        .batch = {2, shape, REAL_DTYPE, .gradient_scale = factor},
        .class_axis = 1,
        .logits = {p->logits, logits_strides, REAL_DTYPE},
        .target = {p->labels, label_strides, FL_INT32},
        .class_weight = plan->problem->loss.class_weight,
        .label_smoothing = plan->problem->loss.label_smoothing,
    };
    if (with_gradient) problem.gradient = problem.logits;
    if (plan->operand[WEIGHTS].data)
        problem.batch.sample_weight = (fl_array){p->weights, weight_strides, FL_FLOAT64};
    if (plan->operand[LOSSES].data)
        problem.batch.losses = (fl_array){p->losses, losses_strides, REAL_DTYPE};
    return fl_cross_entropy(&problem, loss);
}

static fl_status run_panel(panel *p, double *loss) {
    const linear_plan *plan = p->plan;
    const double nanoseconds = product_nanoseconds(p->rows, plan->classes, plan->features);
    const bool with_gradient = p->d_hidden || p->d_weight || p->d_bias || plan->problem->factors;
    fl_parallel_for(plan->parts, nanoseconds, make_logits, p);
    fl_status status = score_panel(p, with_gradient, loss);
    if (status != FL_OK) return status;
    scatter(p, LOSSES, p->losses);
    if (with_gradient)
        fl_parallel_for(plan->parts, nanoseconds * (plan->products - 1), propagate_gradient, p);
    if (p->d_hidden) {
        const int64_t length = p->rows * plan->features;
        split_sum sum = {{p->d_hidden, NULL, REAL_DTYPE}, length, plan->parts, {NULL}};
        for (int64_t i = 0; i < plan->parts; i++) sum.copy[i] = p->d_hidden + i * length;
        total(&sum);
        scatter(p, D_HIDDEN, p->d_hidden);
    }
    /* When the factors are the output, the logits' gradient is already in their rows. Append each
     * record's `hidden`, and advance `logits` to the next panel's rows. */
    for (int64_t i = 0; plan->problem->factors && i < p->rows; i++, p->logits += plan->logits_step)
        memcpy(p->logits + plan->classes, p->hidden + i * plan->features,
               (size_t)plan->features * sizeof(real));
    p->is_first = false;
    return FL_OK;
}

typedef struct {
    const linear_plan *plan;
    split_sum d_weight, d_bias;
    fl_status status[MAX_TASKS];
    fl_sum loss[MAX_TASKS];
} stripes_job;

static void run_stripe(void *context, int64_t stripe) {
    stripes_job *job = context;
    const linear_plan *plan = job->plan;
    panel p = {.plan = plan,
               .d_weight = job->d_weight.copy[stripe],
               .d_bias = job->d_bias.copy[stripe],
               .is_first = true};
    void *block = allocate_panel(&p);
    fl_status status = block ? FL_OK : FL_NO_MEMORY;
    int64_t next = fl_part_start(plan->records.elements, plan->stripes, stripe);
    const int64_t end = fl_part_start(plan->records.elements, plan->stripes, stripe + 1);
    while (next < end && status == FL_OK) {
        double loss = 0;
        next = gather(&p, next, end);
        if (p.rows > 0) status = run_panel(&p, &loss);
        fl_sum_add(&job->loss[stripe], loss);
    }
    if (block && plan->problem->factors) {
        const real *last = (real *)plan->problem->factors + end * plan->logits_step;
        memset(p.logits, 0, (size_t)(last - p.logits) * sizeof(real));
    }
    free(block);
    if (p.is_first && p.d_weight)
        memset(p.d_weight, 0, (size_t)job->d_weight.length * sizeof(real));
    if (p.is_first && p.d_bias) memset(p.d_bias, 0, (size_t)job->d_bias.length * sizeof(real));
    job->status[stripe] = status;
}

static fl_status run_stripes(stripes_job *job, double *loss) {
    const linear_plan *plan = job->plan;
    const double nanoseconds =
        product_nanoseconds(plan->records.elements, plan->classes, plan->features);
    fl_parallel_for(plan->stripes, nanoseconds * plan->products, run_stripe, job);
    fl_sum sum = {0};
    for (int64_t i = 0; i < plan->stripes; i++) {
        if (job->status[i] != FL_OK) return job->status[i];
        fl_sum_add(&sum, fl_sum_value(job->loss[i]));
    }
    total(&job->d_weight);
    total(&job->d_bias);
    *loss = reduced_loss(&plan->problem->loss.batch, fl_sum_value(sum), plan->total_weight);
    return FL_OK;
}

static fl_status run(const linear_plan *plan, double *loss) {
    const fl_linear_problem *problem = plan->problem;
    const int64_t weights = plan->classes * plan->features;
    stripes_job job = {.plan = plan};
    void *blocks[2] = {NULL, NULL};
    bool has_memory =
        fl_scratch() &&
        start_sum(&job.d_weight, problem->d_weight, weights, plan->stripes, &blocks[0]) &&
        start_sum(&job.d_bias, problem->d_bias, plan->classes, plan->stripes, &blocks[1]);
    fl_status status = has_memory ? run_stripes(&job, loss) : FL_NO_MEMORY;
    free(blocks[0]);
    free(blocks[1]);
    return status;
}

const fl_linear_table FL_VARIANT(fl_linear) = {run};
