/* The gradient and diagonal Hessian of the cross-entropy, for gradient boosting with a score per
 * class. The cross-entropy kernel computes the gradient for a block (here, a range of the records),
 * and the Hessian is derived from it while it is in cache.
 *
 * Let a be a record's smoothed target times its class and sample weights, and m the sum of a. The
 * gradient is g = m p - a, so the Hessian's diagonal m p (1 - p) is (g + a) ((m - a) - g) / m.
 * Grouped that way, 1 - p does not cancel when the label's p is near 1. */
#include <stdlib.h>

#include "arrays/sums.h"
#include "drivers/curvature.h"
#include "drivers/tables.h"
#include "runtime/system.h"

#define MAX_BLOCK 2048 /* records */
#define BLOCK_ELEMENTS 16384
#define COLUMN_RUN 256 /* in Fortran order, shorter pieces of a column come slowly from memory */

typedef struct {
    fl_boosting_round round;
    int64_t block;      /* in records */
    int64_t block_step; /* from an element to the same one of the next block */
    int64_t score_bytes;
    /* Tables indexed by class. Each has LANES more entries, which wrap round into the following
     * records, so that a vector can be loaded at any class. */
    real *shared; /* smoothing / classes, times the class weight */
    real *class_of;
    real_bits *record_of; /* how many times the index has wrapped */
    real shared_total;
} multiclass_job;

/* a = weight * shared, plus on_label at the label's class. scale = hessian_factor / m. */
typedef struct {
    vreal label, weight, on_label, scale;
} record_target;

/* The same for each record of a block, with room to load a vector from the last. */
typedef struct {
    FL_ALIGNED real label[MAX_BLOCK + LANES], weight[MAX_BLOCK + LANES],
        on_label[MAX_BLOCK + LANES], scale[MAX_BLOCK + LANES];
} block_targets;

static void *element(const void *array, fl_dtype dtype, int64_t index) {
    return array ? (char *)array + index * fl_itemsize(dtype) : NULL;
}

/* The mean loss of these records or, if the round has a gradient, that and their summed loss. */
static fl_status run_kernel(const multiclass_job *job, int64_t first, int64_t count, double *loss) {
    static const int64_t per_record[] = {sizeof(float), 0};
    const fl_boosting_round *round = &job->round;
    const int64_t down = round->by_record ? round->outputs : 1;
    const int64_t across = round->by_record ? 1 : round->records;
    const int64_t in = job->score_bytes, out = sizeof(real);
    const fl_cross_entropy_problem problem = {
        .batch = {.rank = 2,
                  .shape = (int64_t[]){count, round->outputs},
                  .computing_type = REAL_DTYPE,
                  .sample_weight = {element(round->sample_weight, FL_FLOAT32, first), per_record,
                                    FL_FLOAT32},
                  .mean = !round->gradient,
                  .gradient_scale = 1},
        .class_axis = 1,
        .logits = {element(round->scores, round->scores_type, first * down),
                   (int64_t[]){down * in, across * in}, round->scores_type},
        .target = {element(round->target, FL_FLOAT32, first), per_record, FL_FLOAT32},
        .gradient = {element(round->gradient, REAL_DTYPE, first * down),
                     (int64_t[]){down * out, across * out}, REAL_DTYPE},
        .class_weight = job->round.class_weight,
        .label_smoothing = job->round.label_smoothing,
    };
    return fl_cross_entropy(&problem, loss);
}

/* Call this after the kernel has validated the labels. It does not validate those of weight 0, so
 * they are replaced by 0 here. */
static void find_targets(const multiclass_job *job, int64_t first, int64_t records,
                         block_targets *restrict targets) {
    const real *class_weight = job->round.class_weight;
    const real unsmoothed = (real)(1 - job->round.label_smoothing);
    const real factor = (real)job->round.hessian_factor;
    EACH_VECTOR(at, count, records, {
        vreal weight = v_load_weights(&job->round, first + at, count);
        vreal label = v_load_floats(job->round.target, FL_FLOAT32, first + at, count);
        v_store(targets->weight + at, weight);
        v_store(targets->label + at, v_keep(v_nonzero(weight), label));
    });
    for (int64_t i = 0; class_weight && i < records; i++)
        targets->on_label[i] = class_weight[(int32_t)targets->label[i]];
    for (int64_t at = 0; at < records; at += LANES) {
        vreal weight = v_load(targets->weight + at), on_label = weight * unsmoothed;
        if (class_weight) on_label *= v_load(targets->on_label + at);
        vreal mass = on_label + weight * job->shared_total;
        v_store(targets->on_label + at, on_label);
        v_store(targets->scale + at,
                v_keep(v_not_less(v_abs(mass), v_splat(REAL_MIN)), factor / mass));
    }
}

FL_INLINE record_target load_targets(const block_targets *targets, int64_t at) {
    return (record_target){v_load(targets->label + at), v_load(targets->weight + at),
                           v_load(targets->on_label + at), v_load(targets->scale + at)};
}

FL_INLINE record_target splat_target(const block_targets *targets, int64_t at) {
    return (record_target){v_splat(targets->label[at]), v_splat(targets->weight[at]),
                           v_splat(targets->on_label[at]), v_splat(targets->scale[at])};
}

/* Lane i gets the target of record first + past[i]. */
FL_INLINE record_target spread_targets(const block_targets *targets, int64_t first,
                                       const real_bits *past) {
    vbits lanes;
    memcpy(&lanes, past, sizeof lanes);
    const record_target t = load_targets(targets, first);
    return (record_target){v_permute(t.label, lanes), v_permute(t.weight, lanes),
                           v_permute(t.on_label, lanes), v_permute(t.scale, lanes)};
}

/* The address may be past the array, so it is not computed as a pointer. */
FL_INLINE void prefetch(const void *array, int64_t bytes) {
    __builtin_prefetch((const void *)((uintptr_t)array + (uintptr_t)bytes), 0, 2);
}

/* For a vector of elements, from `at` in the round's arrays. */
FL_INLINE void write_hessian(const multiclass_job *job, record_target target, vreal class_,
                             vreal shared, int64_t at, int count) {
    const fl_boosting_round *round = &job->round;
    /* Prefetch the next block for the kernel, which is given one at a time and cannot do so. */
    const int64_t next = at + job->block_step;
    prefetch(round->gradient, next * (int64_t)sizeof(real));
    prefetch(round->scores, next * job->score_bytes);
    prefetch(round->scores, (next + LANES / 2) * job->score_bytes);

    vreal g = v_load_first((const real *)round->gradient + at, count);
    vreal a = v_add_where(v_equal(target.label, class_), target.weight * shared, target.on_label);
    vreal mass = target.on_label + target.weight * job->shared_total;
    vreal hessian = (g + a) * target.scale * ((mass - a) - g);
    v_store_first((real *)round->hessian + at, v_max(v_splat(HESSIAN_FLOOR), hessian), count);
}

/* These two take a copy of the job, which their stores cannot alias. */
static void hessian_by_class(const multiclass_job job, const block_targets *targets, int64_t first,
                             int64_t records) {
    for (int64_t k = 0; k < job.round.outputs; k++, first += job.round.records) {
        const vreal class_ = v_splat((real)k), shared = v_splat(job.shared[k]);
        EACH_VECTOR(
            at, count, records,
            write_hessian(&job, load_targets(targets, at), class_, shared, first + at, count));
    }
}

/* A vector may span several records, so that every lane is used for any number of classes. */
static void hessian_by_record(const multiclass_job job, const block_targets *targets, int64_t first,
                              int64_t records) {
    const int64_t classes = job.round.outputs, end = (first + records) * classes;
    const int64_t records_per_vector = LANES / classes, classes_left = LANES % classes;
    int64_t record = 0, k = 0;
    for (int64_t at = first * classes; at < end; at += LANES) {
        if (k + LANES < classes) {
            const record_target own = splat_target(targets, record);
            for (; k + LANES < classes; k += LANES, at += LANES)
                write_hessian(&job, own, v_load(job.class_of + k), v_load(job.shared + k), at,
                              LANES);
        }
        write_hessian(&job, spread_targets(targets, record, job.record_of + k),
                      v_load(job.class_of + k), v_load(job.shared + k), at,
                      (int)fl_min(LANES, end - at));
        const bool wraps = k + classes_left >= classes;
        record += records_per_vector + wraps;
        k += classes_left - (wraps ? classes : 0);
    }
}

static fl_status differentiate_blocks(const void *context, int64_t begin, int64_t end,
                                      fl_sum *sums) {
    const multiclass_job *job = context;
    const fl_boosting_round *round = &job->round;
    for (int64_t first = begin * job->block; first < end * job->block; first += job->block) {
        const int64_t records = fl_min(job->block, round->records - first);
        double loss;
        fl_status status = run_kernel(job, first, records, &loss);
        if (status != FL_OK) return status;
        fl_sum_add(&sums[LOSS_SUM], loss);

        block_targets *targets = fl_scratch();
        unsigned mode = begin_flush_to_zero();
        find_targets(job, first, records, targets);
        (round->by_record ? hessian_by_record : hessian_by_class)(*job, targets, first, records);
        end_flush_to_zero(mode);
    }
    return FL_OK;
}

/* Fills the tables in one allocation, which is freed through `shared`. False if out of memory. */
static bool tabulate_classes(multiclass_job *job) {
    const int64_t classes = job->round.outputs, length = classes + LANES;
    real *shared = job->shared = malloc(3 * (size_t)length * sizeof(real));
    if (!shared) return false;
    real *class_of = job->class_of = shared + length;
    real_bits *record_of = job->record_of = (real_bits *)(class_of + length);
    const real *class_weight = job->round.class_weight;
    const real share = (real)(job->round.label_smoothing / (double)classes);
    for (int32_t k = 0; k < classes; k++) {
        shared[k] = class_weight ? share * class_weight[k] : share;
        class_of[k] = (real)k;
        record_of[k] = 0;
    }
    for (int64_t k = classes; k < length; k++) {
        shared[k] = shared[k - classes];
        class_of[k] = class_of[k - classes];
        record_of[k] = record_of[k - classes] + 1;
    }
    job->shared_total = (real)sum_reals(shared, classes);
    return true;
}

static fl_status differentiate(multiclass_job *job, double *loss) {
    const fl_boosting_round *round = &job->round;
    int64_t block = BLOCK_ELEMENTS / round->outputs;
    block = block > LANES ? block & -LANES : block;
    job->block = fl_min(MAX_BLOCK, fl_max(round->by_record ? 1 : COLUMN_RUN, block));
    job->block_step = job->block * (round->by_record ? round->outputs : 1);
    double totals[FL_MAX_SUMS];
    double elements = (double)round->records * (double)(2 * round->outputs + 3);
    fl_reduction reduction = {differentiate_blocks, job, fl_ceil_div(round->records, job->block),
                              elements * sizeof(real), elements * NANOSECONDS_PER_ELEMENT};
    fl_status status = fl_reduce(&reduction, totals);
    if (status == FL_OK) *loss = totals[LOSS_SUM];
    return status;
}

static fl_status run(const fl_boosting_round *round, double *loss) {
    multiclass_job job = {.round = *round, .score_bytes = fl_itemsize(round->scores_type)};
    if (!round->gradient) return run_kernel(&job, 0, round->records, loss);
    if (!fl_scratch() || !tabulate_classes(&job)) return FL_NO_MEMORY;
    fl_status status = differentiate(&job, loss);
    free(job.shared);
    return status;
}

const fl_categorical_curvature_table FL_VARIANT(fl_categorical_curvature) = {run};
