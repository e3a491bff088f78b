/* Cross-entropy, softmax, log_softmax and logsumexp: one pipeline, a tile of records at a time.
 *
 *   read labels and weights -> sum over each block -> finish each record -> write each block
 *
 * A block stays in cache from its first pass to its last, so there is one exp per element and one
 * trip to memory each way. categorical/plan.h says how blocks are chosen. */
#include "kernels/categorical/segments.h"
#include "kernels/tables.h"
#include "runtime/parallel.h"
#include "runtime/reduce.h"
#include "runtime/scratch.h"

#define GUESS_WAS_WRONG ((fl_status)(-1))
#define RECORD_COST 3 /* finishing a record takes about as long as this many elements */

enum { LOSS_SUM, WEIGHT_SUM };

typedef struct {
    record_tile tile;
    record_sums segment; /* a thread may work on a segment of another thread's tile */
    block_buffers buffers;
    block_buffer segment_sums;
    FL_ALIGNED real row_exps[LONGEST_BUFFERED_ROW];
} workspace;
_Static_assert(sizeof(workspace) <= FL_SCRATCH_BYTES, "the scratch block is too small");

static void load_block(block *b) {
    if (b->plan->operand[ROWS].data) b->rows = load_strips(b, ROWS);
    /* The total weight needs only sums of the target; any numbers can stand in for the logits. */
    b->logits = b->plan->goal == TOTAL_WEIGHT ? b->rows : load_strips(b, LOGITS);
}

/* The exps, if kept, may overwrite the logits. */
static void sum_block(const block *b, const record_tile *t, const strips *exps, record_sums *sums) {
    const categorical_plan *plan = b->plan;
    if (has_sum(plan, MAX)) find_max(b, sums);
    if (has_sum(plan, LABEL_LOGIT)) pick_label_logits(b, t, sums->of[LABEL_LOGIT]);
    if (has_sum(plan, MASS)) sum_target_rows(b, sums);
    if (has_sum(plan, UNIFORM_GAP)) sum_uniform_gaps(b, sums);
    if (exps)
        sum_and_keep_exps(b, sums->of[MAX], *exps, sums);
    else if (has_sum(plan, REST))
        sum_exps(b, sums);
}

static void write_block(const block *b, const record_tile *t, const strips *exps,
                        const real *rebase, const block_output *out) {
    if (b->plan->goal == LOG_SOFTMAX)
        write_log_softmax(b, t->sums.of[MAX], &t->factors, out->strips);
    else
        write_gradient(b, *exps, rebase, &t->factors, out->strips);
    if (b->plan->operand[LABELS].data) write_label_gradients(b, t, out->strips);
    close_output(b, out);
}

static fl_status finish_records(const categorical_plan *plan, record_tile *t, fl_sum *totals) {
    if (!plan->loss) {
        finish_normalizer(plan, t);
        return FL_OK;
    }
    fl_status status = plan->loss->target_is_rows ? check_rows(plan, t) : FL_OK;
    if (status != FL_OK) return status;
    if (plan->loss->batch.mean || plan->goal == TOTAL_WEIGHT) {
        double weight = weight_in_mean(plan, t);
        if (plan->assumes_no_skips && weight != t->count) return GUESS_WAS_WRONG;
        fl_sum_add(&totals[WEIGHT_SUM], weight);
    }
    if (plan->goal == LOSS) fl_sum_add(&totals[LOSS_SUM], finish_loss(plan, t));
    return FL_OK;
}

static fl_status run_whole_records(const categorical_plan *plan, workspace *work, fl_sum *totals) {
    record_tile *t = &work->tile;
    block b;
    block_output out;
    locate_block(&b, plan, &t->tile, t->weight, 0, &work->buffers);
    load_block(&b);
    strips exps = buffered_strips(&b);
    if (plan->operand[OUT].data) {
        open_output(&b, &out);
        if (!plan->buffers_exps) exps = out.strips;
    }
    sum_block(&b, t, needs_exps(plan) ? &exps : NULL, &t->sums);
    fl_status status = finish_records(plan, t, totals);
    if (status == FL_OK && plan->operand[OUT].data) write_block(&b, t, &exps, NULL, &out);
    return status;
}

typedef struct {
    const categorical_plan *plan;
    const record_tile *tile;
    real *segment_sums, *row_exps;
} segmented_tile;

/* Where a segment's exps are. If they are taken again, that is where its results will be. */
static strips segment_exps(const segmented_tile *job, const block *b, const block_output *out) {
    if (job->plan->segment_exps != KEPT_IN_SCRATCH) return out->strips;
    return (strips){job->row_exps + b->class_tile.start, 0};
}

static void sum_segment(void *context, int64_t segment) {
    const segmented_tile *job = context;
    unsigned mode = begin_flush_to_zero();
    workspace *work = fl_scratch();
    block b;
    block_output out;
    locate_block(&b, job->plan, &job->tile->tile, job->tile->weight, segment, &work->buffers);
    load_block(&b);
    if (job->plan->segment_exps == TAKEN_AGAIN) {
        sum_block(&b, job->tile, NULL, &work->segment);
    } else {
        open_output(&b, &out);
        strips exps = segment_exps(job, &b, &out);
        sum_block(&b, job->tile, &exps, &work->segment);
    }
    keep_segment_sums(&b, job->tile, &work->segment, segment, job->segment_sums);
    end_flush_to_zero(mode);
}

static void write_segment(void *context, int64_t segment) {
    const segmented_tile *job = context;
    const categorical_plan *plan = job->plan;
    unsigned mode = begin_flush_to_zero();
    workspace *work = fl_scratch();
    block b;
    block_output out;
    locate_block(&b, plan, &job->tile->tile, job->tile->weight, segment, &work->buffers);
    open_output(&b, &out);
    strips exps = segment_exps(job, &b, &out);
    const real *rebase = NULL;
    if (plan->segment_exps == TAKEN_AGAIN) {
        load_block(&b);
        if (needs_exps(plan)) sum_and_keep_exps(&b, job->tile->sums.of[MAX], exps, &work->segment);
    } else {
        if (plan->operand[ROWS].data) b.rows = load_strips(&b, ROWS);
        rebase = segment_values(job->segment_sums, job->tile, segment, MAX);
    }
    write_block(&b, job->tile, &exps, rebase, &out);
    end_flush_to_zero(mode);
}

static fl_status run_segmented_records(const categorical_plan *plan, workspace *work,
                                       fl_sum *totals) {
    record_tile *t = &work->tile;
    bool owns_threads = plan->segment_sums != NULL;
    segmented_tile job = {plan, t, owns_threads ? plan->segment_sums : work->segment_sums,
                          work->row_exps};
    double nanoseconds =
        owns_threads ? (double)(t->count * plan->classes.elements) * NANOSECONDS_PER_ELEMENT : 0;
    fl_parallel_for(plan->classes.tile_count, nanoseconds, sum_segment, &job);
    join_segments(plan, t, job.segment_sums);
    fl_status status = finish_records(plan, t, totals);
    if (status == FL_OK && plan->operand[OUT].data)
        fl_parallel_for(plan->classes.tile_count, nanoseconds, write_segment, &job);
    return status;
}

static fl_status run_tile(const categorical_plan *plan, int64_t index, workspace *work,
                          fl_sum *totals) {
    record_tile *t = &work->tile;
    fl_grid_locate(&plan->records, index, &t->tile);
    t->count = (int)t->tile.elements;
    if (plan->loss) read_weights(plan, t);
    fl_status status = plan->operand[LABELS].data ? read_labels(plan, t) : FL_OK;
    if (status != FL_OK) return status;
    if (!plan->operand[LOGITS].data) return finish_records(plan, t, totals);
    return plan->classes.tile_count == 1 ? run_whole_records(plan, work, totals)
                                         : run_segmented_records(plan, work, totals);
}

static fl_status run_tiles(const void *plan, int64_t begin, int64_t end, fl_sum *totals) {
    workspace *work = fl_scratch();
    fl_status status = FL_OK;
    unsigned mode = begin_flush_to_zero();
    for (int64_t index = begin; index < end && status == FL_OK; index++)
        status = run_tile(plan, index, work, totals);
    end_flush_to_zero(mode);
    return status;
}

static fl_status run(categorical_plan *plan, double totals[FL_MAX_SUMS]) {
    totals[LOSS_SUM] = totals[WEIGHT_SUM] = 0;
    if (plan->records.elements == 0) return FL_OK;
    if (!fl_scratch()) return FL_NO_MEMORY;
    bool reads_blocks = plan->operand[LOGITS].data != NULL;
    /* With few tiles the threads share each tile's segments instead. The bits are the same. */
    bool shares_segments = reads_blocks && plan->classes.tile_count > 1 &&
                           (plan->records.tile_count < 4 * fl_thread_limit() ||
                            segment_sums_size(plan) > BUFFER_ELEMENTS);
    plan->segment_sums = NULL;
    if (shares_segments) {
        plan->segment_sums = malloc((size_t)segment_sums_size(plan) * sizeof(real));
        if (!plan->segment_sums) return FL_NO_MEMORY;
    }
    double elements = (double)plan->records.elements *
                      (double)(RECORD_COST + (reads_blocks ? plan->classes.elements : 0));
    fl_reduction reduction = {run_tiles, plan, plan->records.tile_count,
                              elements * NANOSECONDS_PER_ELEMENT, shares_segments};
    fl_status status = fl_reduce(&reduction, totals);
    if (shares_segments) free(plan->segment_sums);
    return status;
}

/* Given the goal and the operands that depend on it. */
static void plan_loss(categorical_plan *plan, const fl_cross_entropy_problem *problem) {
    const fl_batch *batch = &problem->batch;
    plan->loss = problem;
    plan->assumes_no_skips = false;
    plan->operand[problem->target_is_rows ? ROWS : LABELS] = problem->target;
    plan->operand[problem->target_is_rows ? LABELS : ROWS].data = NULL;
    plan->operand[WEIGHTS] = batch->sample_weight;
    plan_blocks(plan, batch->rank, batch->shape, (uint64_t)1 << problem->class_axis);
}

static fl_status check_weights(categorical_plan *plan) {
    const fl_cross_entropy_problem *problem = plan->loss;
    const int64_t classes = plan->classes.elements, records = plan->records.elements;
    plan->mean_class_weight = plan->weight_factor = 1;
    if (problem->class_weight) {
        if (!weights_are_valid(problem->class_weight, classes, 0, REAL_MAX))
            return FL_BAD_CLASS_WEIGHT;
        if (problem->target_is_rows || problem->label_smoothing != 0)
            plan->mean_class_weight = sum_reals(problem->class_weight, classes) / (double)classes;
    }
    if (records == 0) return FL_OK;
    weight_survey survey;
    uint64_t record_axes = ~((uint64_t)1 << problem->class_axis);
    fl_status status = survey_weights(&problem->batch, record_axes, records, &survey);
    plan->weight_factor = survey.factor;
    return status;
}

static void plan_total_weight(categorical_plan *plan, const fl_cross_entropy_problem *problem) {
    plan->goal = TOTAL_WEIGHT;
    plan->operand[LOGITS] = problem->target_is_rows ? problem->target : (fl_array){0};
    plan->operand[OUT].data = plan->operand[RESULTS].data = NULL;
    plan_loss(plan, problem);
}

static fl_status cross_entropy_weight(const fl_cross_entropy_problem *problem, double *total) {
    categorical_plan plan;
    double totals[FL_MAX_SUMS];
    plan_total_weight(&plan, problem);
    fl_status status = check_weights(&plan);
    if (status == FL_OK) status = run(&plan, totals);
    if (status == FL_OK) *total = totals[WEIGHT_SUM] / plan.weight_factor;
    return status;
}

static fl_status run_after_checking_target(categorical_plan *plan, double *totals) {
    categorical_plan survey;
    plan_total_weight(&survey, plan->loss);
    survey.weight_factor = plan->weight_factor;
    survey.mean_class_weight = plan->mean_class_weight;
    fl_status status = run(&survey, totals);
    if (status != FL_OK) return status;
    plan->assumes_no_skips = false;
    plan->gradient_factor = gradient_factor(&plan->loss->batch, totals[WEIGHT_SUM]);
    return run(plan, totals);
}

static fl_status cross_entropy(const fl_cross_entropy_problem *problem, double *loss) {
    const fl_batch *batch = &problem->batch;
    categorical_plan plan;
    plan.goal = LOSS;
    plan.operand[LOGITS] = problem->logits;
    plan.operand[OUT] = problem->gradient;
    plan.operand[RESULTS] = batch->losses;
    plan_loss(&plan, problem);
    fl_status status = check_weights(&plan);
    if (status != FL_OK) return status;

    /* A mean's gradient needs the total weight first, and the logits may be overwritten only once
     * all is known to be valid. Either takes a pass over the target. Without weights, guess instead
     * that no record is skipped, and start again at the first that is. */
    bool needs_total = problem->gradient.data && batch->mean;
    bool checks_first = problem->gradient.data == problem->logits.data ||
                        (needs_total && (batch->sample_weight.data || problem->class_weight));
    double totals[FL_MAX_SUMS];
    if (!checks_first) {
        plan.assumes_no_skips = needs_total;
        plan.gradient_factor = gradient_factor(batch, (double)plan.records.elements);
        status = run(&plan, totals);
    }
    if (checks_first || status == GUESS_WAS_WRONG)
        status = run_after_checking_target(&plan, totals);
    if (status == FL_OK) *loss = reduced_loss(batch, totals[LOSS_SUM], totals[WEIGHT_SUM]);
    return status;
}

static fl_status normalize(const fl_normalize_problem *problem) {
    static const categorical_goal goals[] = {
        [FL_SOFTMAX] = SOFTMAX, [FL_LOG_SOFTMAX] = LOG_SOFTMAX, [FL_LOGSUMEXP] = LOGSUMEXP};
    categorical_plan plan;
    plan.goal = goals[problem->function];
    plan.loss = NULL;
    for (int k = 0; k < OPERAND_COUNT; k++) plan.operand[k].data = NULL;
    plan.operand[LOGITS] = problem->x;
    plan.operand[plan.goal == LOGSUMEXP ? RESULTS : OUT] = problem->out;
    double unused[FL_MAX_SUMS];
    plan_blocks(&plan, problem->rank, problem->shape, problem->class_axes);
    return run(&plan, unused);
}

const fl_categorical_table FL_VARIANT(fl_categorical) = {cross_entropy, cross_entropy_weight,
                                                         normalize};
