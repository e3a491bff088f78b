/* Plain loops, which the compiler vectorises, around the likelihoods' kernels. `real` is the
 * scores' type. */
#include "boosting/boosting.h"
#include "runtime/grid.h"
#include "runtime/reduce.h"
#include "runtime/scratch.h"
#include "simd/simd.h"

#define MAX_BLOCK 2048 /* records */
#define MIN_BLOCK 256  /* in Fortran order, shorter pieces of a column come slowly from memory */
#define BLOCK_ELEMENTS 16384
#define HESSIAN_FLOOR 1e-16f /* XGBoost's own; it also mends a rounding error below 0 */
#define LEAST_RESIDUAL 1e-12f

typedef struct job job;
typedef fl_status block_function(const job *job, int64_t first, int64_t count, double *loss);

struct job {
    const fl_boosting_round *round;
    block_function *function;
    int64_t block;
    const fl_boosting_classes *classes;
    float spread; /* the sum of on_every_class */
    float offset, inverse_unit;
};

static const int64_t ONE_PER_RECORD[] = {sizeof(float), 0}, SAME_FOR_ALL[] = {0, 0};

static fl_array per_record(const float *values, int64_t first) {
    return (fl_array){values ? (float *)values + first : NULL, ONE_PER_RECORD, FL_FLOAT32};
}

static fl_status run_blocks(const void *context, int64_t begin, int64_t end, fl_sum *sums) {
    const job *job = context;
    for (int64_t first = begin * job->block; first < end * job->block; first += job->block) {
        double loss;
        int64_t count = fl_min(job->block, job->round->records - first);
        fl_status status = job->function(job, first, count, &loss);
        if (status != FL_OK) return status;
        fl_sum_add(sums, loss);
    }
    return FL_OK;
}

static fl_status run(job *job, double *loss) {
    if (!fl_scratch()) return FL_NO_MEMORY;
    const fl_boosting_round *round = job->round;
    job->block = fl_min(MAX_BLOCK, fl_max(MIN_BLOCK, (BLOCK_ELEMENTS / round->outputs) & -16));
    double totals[FL_MAX_SUMS];
    double elements = (double)round->records * (double)(round->outputs + 2);
    fl_reduction reduction = {run_blocks, job, fl_ceil_div(round->records, job->block),
                              elements * NANOSECONDS_PER_ELEMENT, false};
    fl_status status = fl_reduce(&reduction, totals);
    if (status == FL_OK) *loss = totals[0];
    return status;
}

/* ---- Cross-entropy ----
 * Let a be a record's smoothed target times its class and sample weights, and m the sum of a. The
 * gradient is g = m p - a, so the Hessian's diagonal m p (1 - p) is (g + a) ((m - a) - g) / m.
 * Grouped that way, 1 - p keeps its digits when the label's p is near 1. */

typedef struct {
    int32_t label[MAX_BLOCK];
    float weight[MAX_BLOCK], on_label[MAX_BLOCK], mass[MAX_BLOCK], scale[MAX_BLOCK];
} block_terms;

/* After the kernel has accepted the labels, which it does not read where the weight is 0. */
static void find_terms(const job *job, int64_t first, int64_t count, block_terms *restrict terms) {
    const float *target = job->round->target + first, *weights = job->round->weight;
    for (int64_t i = 0; i < count; i++) terms->weight[i] = weights ? weights[first + i] : 1;
    for (int64_t i = 0; i < count; i++) {
        float label = target[i];
        terms->label[i] = (int32_t)(terms->weight[i] != 0 ? label : 0);
    }
    for (int64_t i = 0; i < count; i++)
        terms->on_label[i] = job->classes->on_label[terms->label[i]];
    const float spread = job->spread, factor = job->classes->hessian_factor;
    for (int64_t i = 0; i < count; i++) {
        terms->on_label[i] *= terms->weight[i];
        float mass = terms->on_label[i] + terms->weight[i] * spread;
        terms->mass[i] = mass;
        terms->scale[i] = fabsf(mass) >= FLT_MIN ? factor / mass : 0;
    }
}

FL_INLINE float curvature(const block_terms *terms, int64_t i, int32_t k, float shared, float g) {
    float on_label = terms->on_label[i];
    float a = terms->weight[i] * shared + (terms->label[i] == k ? on_label : 0);
    float h = (g + a) * terms->scale[i] * ((terms->mass[i] - a) - g);
    return h > HESSIAN_FLOOR ? h : HESSIAN_FLOOR;
}

static void hessian_of_class(const job *job, const block_terms *terms, int64_t count, int32_t k,
                             const float *gradient, float *restrict hessian) {
    const float shared = job->classes->on_every_class[k];
    for (int64_t i = 0; i < count; i++) hessian[i] = curvature(terms, i, k, shared, gradient[i]);
}

static void hessian_of_records(const job *job, const block_terms *terms, int64_t count,
                               const float *gradient, float *restrict hessian) {
    const int32_t classes = (int32_t)job->round->outputs;
    const float *shared = job->classes->on_every_class;
    for (int64_t i = 0; i < count; i++, gradient += classes, hessian += classes)
        for (int32_t k = 0; k < classes; k++)
            hessian[k] = curvature(terms, i, k, shared[k], gradient[k]);
}

/* `steps` are in elements, and serve the logits and the gradient. */
static fl_status find_gradient(const job *job, int64_t first, const int64_t shape[2],
                               const int64_t steps[2], const real *logits, float *gradient,
                               double *loss) {
    const int64_t in = sizeof(real), out = sizeof(float);
    const fl_cross_entropy_problem problem = {
        .batch = {.rank = 2,
                  .shape = shape,
                  .computing_type = REAL_DTYPE,
                  .sample_weight = per_record(job->round->weight, first),
                  .gradient_scale = 1},
        .class_axis = 1,
        .logits = {(real *)logits, (int64_t[]){steps[0] * in, steps[1] * in}, REAL_DTYPE},
        .target = per_record(job->round->target, first),
        .gradient = {gradient, (int64_t[]){steps[0] * out, steps[1] * out}, FL_FLOAT32},
        .class_weight = job->classes->class_weight,
        .label_smoothing = job->classes->label_smoothing,
    };
    return fl_cross_entropy(&problem, loss);
}

static fl_status multiclass_block(const job *job, int64_t first, int64_t count, double *loss) {
    const fl_boosting_round *round = job->round;
    const int64_t shape[] = {count, round->outputs};
    const int64_t steps[] = {round->by_record ? round->outputs : 1,
                             round->by_record ? 1 : round->records};
    const real *logits = (const real *)round->scores + first * steps[0];
    float *gradient = round->gradient + first * steps[0];
    float *hessian = round->hessian + first * steps[0];
    fl_status status = find_gradient(job, first, shape, steps, logits, gradient, loss);
    if (status != FL_OK) return status;

    block_terms *terms = fl_scratch();
    find_terms(job, first, count, terms);
    if (round->by_record)
        hessian_of_records(job, terms, count, gradient, hessian);
    else
        for (int32_t k = 0; k < round->outputs; k++)
            hessian_of_class(job, terms, count, k, gradient + k * steps[1], hessian + k * steps[1]);
    return FL_OK;
}

static fl_status binary_block(const job *job, int64_t first, int64_t count, double *loss) {
    const fl_boosting_round *round = job->round;
    FL_ALIGNED real logits[2 * MAX_BLOCK];
    FL_ALIGNED float gradient[2 * MAX_BLOCK];
    memset(logits, 0, (size_t)count * sizeof(real));
    memcpy(logits + count, (const real *)round->scores + first, (size_t)count * sizeof(real));
    fl_status status = find_gradient(job, first, (int64_t[]){count, 2}, (int64_t[]){1, count},
                                     logits, gradient, loss);
    if (status != FL_OK) return status;

    block_terms *terms = fl_scratch();
    find_terms(job, first, count, terms);
    memcpy(round->gradient + first, gradient + count, (size_t)count * sizeof(float));
    hessian_of_class(job, terms, count, 1, gradient + count, round->hessian + first);
    return FL_OK;
}

static fl_status cross_entropy(const fl_boosting_round *round, const fl_boosting_classes *classes,
                               double *loss) {
    job job = {round, round->outputs == 1 ? binary_block : multiclass_block, .classes = classes};
    double spread = 0;
    for (int64_t k = 0; k < fl_max(round->outputs, 2); k++) spread += classes->on_every_class[k];
    job.spread = (float)spread;
    return run(&job, loss);
}

/* ---- Gaussian ----
 * The Fisher information is 1 / sigma^2 for the mean, which is its gradient over the residual, and
 * 2 for log sigma. So that the division is always possible, no residual is left at exactly 0. */

FL_INLINE void read_scores(const job *job, int64_t first, int64_t count, int64_t record_step,
                           int64_t output_step, float *restrict residual,
                           float *restrict log_sigma) {
    const real *scores = (const real *)job->round->scores + first * record_step;
    const float *target = job->round->target + first;
    const real offset = job->offset, inverse_unit = job->inverse_unit;
    for (int64_t i = 0; i < count; i++) {
        float r = (float)(scores[i * record_step] - (target[i] - offset) * inverse_unit);
        residual[i] = fabsf(r) < LEAST_RESIDUAL ? LEAST_RESIDUAL : r;
        log_sigma[i] = (float)scores[i * record_step + output_step];
    }
}

static fl_status gaussian_block(const job *job, int64_t first, int64_t count, double *loss) {
    const fl_boosting_round *round = job->round;
    FL_ALIGNED float residual[MAX_BLOCK], log_sigma[MAX_BLOCK];
    if (round->by_record)
        read_scores(job, first, count, 2, 1, residual, log_sigma);
    else
        read_scores(job, first, count, 1, round->records, residual, log_sigma);

    const fl_elementwise_problem problem = {
        .batch = {.rank = 1,
                  .shape = &count,
                  .computing_type = FL_FLOAT32,
                  .sample_weight = per_record(round->weight, first),
                  .gradient_scale = 1},
        .target = {&(float){0}, SAME_FOR_ALL, FL_FLOAT32},
        .parameter = {per_record(residual, 0), per_record(log_sigma, 0)},
        .gradient = {per_record(round->gradient, first),
                     per_record(round->gradient, round->records + first)},
    };
    fl_status status =
        fl_gaussian_nll(&problem, &(fl_gaussian_options){.form = FL_LOG_SIGMA}, loss);
    if (status != FL_OK) return status;

    const float *d_mean = round->gradient + first, *weight = round->weight;
    float *restrict of_mean = round->hessian + first;
    float *restrict of_log_sigma = round->hessian + round->records + first;
    for (int64_t i = 0; i < count; i++) {
        float ratio = d_mean[i] / residual[i];
        of_mean[i] = d_mean[i] == 0 ? 0 : ratio; /* a skipped record may hold NaN */
        of_log_sigma[i] = weight ? 2 * weight[first + i] : 2;
    }
    return FL_OK;
}

static fl_status gaussian(const fl_boosting_round *round, float offset, float unit, double *loss) {
    return run(&(job){round, gaussian_block, .offset = offset, .inverse_unit = 1 / unit}, loss);
}

const fl_boosting_table FL_VARIANT(fl_boosting) = {cross_entropy, gaussian};
