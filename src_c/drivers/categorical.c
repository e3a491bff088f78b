/* Cross-entropy, softmax, log_softmax and logsumexp, which share one pipeline.
 *
 * categorical/plan.h says how the work is divided and defines the words used for it.
 * categorical/tile.h processes one tile of records. */
#include "drivers/categorical/tile.h"
#include "drivers/tables.h"
#include "runtime/reduce.h"

#define RECORD_COST 3 /* finishing a record takes about as long as this many elements */

static fl_status run_tiles(const void *context, int64_t begin, int64_t end, fl_sum *totals) {
    const categorical_plan *plan = context;
    workspace *work = fl_scratch();
    fl_status status = FL_OK;
    work->mode_before_flush = begin_flush_to_zero();
    for (int64_t index = begin; index < end && status == FL_OK; index++)
        status = run_tile(plan, index, work, totals);
    if (plan->streams) end_streaming();
    end_flush_to_zero(work->mode_before_flush);
    return status;
}

static fl_status run(categorical_plan *plan, double totals[FL_MAX_SUMS]) {
    totals[LOSS_SUM] = totals[WEIGHT_SUM] = 0;
    if (plan->records.elements == 0) return FL_OK;
    if (!fl_scratch()) return FL_NO_MEMORY;
    bool reads_blocks = plan->operand[LOGITS].data != NULL;
    /* If there are too few tiles to occupy the threads, or a tile's partial sums do not fit in
     * scratch, the threads divide each tile's classes among them instead. The bits are the same. */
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
    fl_reduction reduction = {run_tiles, plan, plan->records.tile_count, elements * sizeof(real),
                              shares_segments ? 0 : elements * NANOSECONDS_PER_ELEMENT};
    fl_status status = fl_reduce(&reduction, totals);
    if (shares_segments) free(plan->segment_sums);
    return status;
}

/* The caller has set the goal and the LOGITS, OUT and RESULTS operands. */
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
        if (!weights_are_valid(problem->class_weight, classes, REAL_MAX, false))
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

/* Validates the target and totals the weights in a first pass, then computes the loss. */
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
    plan.goal = problem->target_is_rows         ? ROWS_LOSS
                : problem->label_smoothing != 0 ? SMOOTHED_LOSS
                                                : LABEL_LOSS;
    plan.operand[LOGITS] = problem->logits;
    plan.operand[OUT] = problem->gradient;
    plan.operand[RESULTS] = batch->losses;
    plan_loss(&plan, problem);
    fl_status status = check_weights(&plan);
    if (status != FL_OK) return status;

    /* A mean's gradient needs the total weight first, and the logits may be overwritten only once
     * the target is known to be valid. Either takes an extra pass over the target. An unweighted
     * mean avoids it by assuming that no record is skipped, and starts again if one is. */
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
