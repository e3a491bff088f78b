/* One tile of records, from start to finish:
 *
 *   read labels and weights -> sum over each block -> finish each record -> write each block
 *
 * With a single segment (see plan.h), the block stays in cache from its first pass to its last, so
 * each element is read once, exponentiated once and written once. With several, each is visited
 * twice: for the sums, and then for the output. */
#ifndef FL_CATEGORICAL_TILE_H
#define FL_CATEGORICAL_TILE_H

#include "drivers/categorical/block_transfer.h"
#include "drivers/categorical/finish.h"
#include "drivers/categorical/segments.h"
#include "runtime/parallel.h"
#include "runtime/system.h"

/* Internal status: a record was skipped although the plan has assumes_no_skips. */
#define GUESS_WAS_WRONG ((fl_status)(-1))

enum { LOSS_SUM, WEIGHT_SUM };

/* Whether this thread's last block needed its maximum, so that the next one finds that first. This
 * changes the speed, and no result. */
static _Thread_local bool expects_shifts;

typedef struct {
    unsigned mode_before_flush;
    record_tile tile;
    record_sums segment; /* a thread may work on a segment of another thread's tile */
    block_buffers buffers;
    block_buffer segment_sums;
    FL_ALIGNED real row_exps[LONGEST_BUFFERED_ROW];
} workspace;
_Static_assert(sizeof(workspace) <= FL_SCRATCH_BYTES, "the scratch block is too small");

static void load_rows(block *b) {
    if (b->plan->operand[ROWS].data) load_strips(b, ROWS, &b->rows);
}

/* If only their exps are needed, column-major logits are not rearranged into strips: the exp pass
 * does that as it stores. */
static void load_logits(block *b, bool only_for_exps) {
    bool as_they_lie = only_for_exps && !b->logits_by_record && b->records >= 4 * LANES;
    b->logits = (strips){0};
    b->logit_matrix = as_they_lie ? load_matrix(b, LOGITS) : load_strips(b, LOGITS, &b->logits);
}

/* The exps overwrite the logits' copy, if there is one, unless log_softmax will need that. */
static strips buffered_exps(const block *b) {
    bool keeps_logits = b->plan->goal == LOG_SOFTMAX;
    return (strips){keeps_logits ? b->buffers->staging : b->buffers->values, b->strip_length};
}

/* The fast path, which assumes a shift of 0 and so needs no pass for the maximum. Returns false if
 * some record needs sum_after_max. */
static bool try_unshifted(block *b, strips exps, record_sums *sums) {
    const bool is_segment = b->plan->classes.tile_count > 1, directly = sums_logits_directly(b);
    load_logits(b, true);
    if (is_segment || directly) fill_records(sums->of[SHIFT], b->records, 0);
    if (directly) {
        sum_logits(b, sums);
        return !choose_shifts(b, sums);
    }
    if (is_segment && b->label) pick_label_logits(b, sums);
    exponentiate(b, NULL, exps);
    sum_exps(b, exps, sums);
    return sums_are_ordinary(b, sums);
}

/* The general path, which finds the maximum first. Returns whether any record is shifted. */
static bool sum_after_max(block *b, strips exps, record_sums *sums) {
    const categorical_plan *plan = b->plan;
    load_rows(b);
    load_logits(b, false);
    find_max(b, sums);
    if (has_sum(plan, LABEL_LOGIT)) pick_label_logits(b, sums);
    if (has_sum(plan, MASS)) sum_target_rows(b, sums);
    if (has_sum(plan, UNIFORM_GAP)) sum_uniform_gaps(b, sums);
    const bool shifts = choose_shifts(b, sums);
    if (sums_logits_directly(b)) {
        sum_logits(b, sums);
    } else {
        exponentiate(b, shifts ? sums->of[SHIFT] : NULL, exps);
        sum_exps(b, exps, sums);
    }
    return shifts;
}

/* Returns true if the fast path succeeded. A record's sums are the same on either path. */
static bool sum_block(block *b, strips exps, record_sums *sums) {
    const categorical_plan *plan = b->plan;
    if (plan->goal == TOTAL_WEIGHT) {
        load_rows(b);
        b->logits = b->rows; /* the one sum that reads the logits is not used here */
        sum_target_rows(b, sums);
        return false;
    }
    const bool overwrites_logits =
        plan->segment_exps == KEPT_IN_OUT && plan->operand[OUT].data == plan->operand[LOGITS].data;
    const bool may_try =
        plan->pivot == LARGEST_PIVOT ? !plan->loss && sums_logits_directly(b) : !overwrites_logits;
    if (may_try && !expects_shifts && try_unshifted(b, exps, sums)) return true;
    const bool shifts = sum_after_max(b, exps, sums);
    expects_shifts = may_try && (shifts || !sums_are_ordinary(b, sums));
    return false;
}

static fl_status finish_records(const categorical_plan *plan, record_tile *t, bool ordinary,
                                fl_sum *totals) {
    if (!plan->loss) {
        finish_normalizer(plan, t);
        return FL_OK;
    }
    fl_status status = plan->loss->target_is_rows ? check_rows(plan, t) : FL_OK;
    if (status != FL_OK) return status;
    if (plan->loss->batch.mean || plan->goal == TOTAL_WEIGHT) {
        double weight = weight_in_mean(plan, t);
        if (plan->assumes_no_skips && weight != t->set.count) return GUESS_WAS_WRONG;
        fl_sum_add(&totals[WEIGHT_SUM], weight);
    }
    if (plan->goal != TOTAL_WEIGHT) fl_sum_add(&totals[LOSS_SUM], finish_loss(plan, t, ordinary));
    return FL_OK;
}

static fl_status run_whole_records(const categorical_plan *plan, workspace *work, fl_sum *totals) {
    record_tile *t = &work->tile;
    fl_tile classes;
    block b;
    locate_block(&b, plan, &t->set, 0, &classes, &work->buffers);
    const strips exps = buffered_exps(&b);
    fl_status status = finish_records(plan, t, sum_block(&b, exps, &t->sums), totals);
    if (status != FL_OK || !plan->operand[OUT].data) return status;
    block_output out;
    open_output(&b, &out);
    write_outputs(&b, exps, &t->factors, out.strips);
    close_output(&b, &out);
    return FL_OK;
}

typedef struct {
    const categorical_plan *plan;
    const record_tile *tile;
    segment_sums sums;
    real *row_exps;
} segmented_tile;

static strips segment_exps(const segmented_tile *job, const block *b) {
    if (job->plan->segment_exps == TAKEN_AGAIN) return buffered_exps(b);
    char *out_row = (char *)job->plan->operand[OUT].data + b->record_tile->offset[OUT];
    real *row = job->plan->segment_exps == KEPT_IN_OUT ? (real *)out_row : job->row_exps;
    return (strips){row + b->first_class, 0};
}

static void sum_segment(void *context, int64_t segment) {
    const segmented_tile *job = context;
    unsigned mode = begin_flush_to_zero();
    workspace *work = fl_scratch();
    fl_tile classes;
    block b;
    locate_block(&b, job->plan, &job->tile->set, segment, &classes, &work->buffers);
    sum_block(&b, segment_exps(job, &b), &work->segment);
    keep_segment_sums(&b, &work->segment, segment, job->sums);
    end_flush_to_zero(mode);
}

static bool any_shift(const block *b, const real *shift) {
    vmask any = v_first_lanes(0);
    for (int r = 0; r < b->records; r += LANES)
        any |= counted_records(b, r) & v_nonzero(v_load(shift + r));
    return v_any(any);
}

static void write_segment(void *context, int64_t segment) {
    const segmented_tile *job = context;
    const categorical_plan *plan = job->plan;
    unsigned mode = begin_flush_to_zero();
    workspace *work = fl_scratch();
    fl_tile classes;
    block b;
    locate_block(&b, plan, &job->tile->set, segment, &classes, &work->buffers);
    const strips exps = segment_exps(job, &b);
    const real *shift = job->tile->sums.of[SHIFT];
    load_rows(&b);
    if (plan->segment_exps != TAKEN_AGAIN) {
        rebase_exps(exps.data, b.classes, *segment_values(job->sums, segment, SHIFT), *shift);
    } else {
        bool shifts = any_shift(&b, shift);
        load_logits(&b, needs_exps(plan) && !shifts);
        if (needs_exps(plan)) exponentiate(&b, shifts ? shift : NULL, exps);
    }
    block_output out;
    open_output(&b, &out);
    write_outputs(&b, exps, &job->tile->factors, out.strips);
    close_output(&b, &out);
    end_flush_to_zero(mode);
}

static void for_each_segment(fl_task *task, segmented_tile *job, double nanoseconds,
                             const workspace *work) {
    /* Threads started here would inherit flush-to-zero, so restore the caller's mode first. */
    end_flush_to_zero(work->mode_before_flush);
    fl_parallel_for(job->sums.segments, nanoseconds, task, job);
    begin_flush_to_zero();
}

static fl_status run_segmented_records(const categorical_plan *plan, workspace *work,
                                       fl_sum *totals) {
    record_tile *t = &work->tile;
    bool owns_threads = plan->segment_sums != NULL;
    const segment_sums sums = {owns_threads ? plan->segment_sums : work->segment_sums,
                               plan->classes.tile_count, t->set.count};
    segmented_tile job = {plan, t, sums, work->row_exps};
    double elements = (double)(t->set.count * plan->classes.elements);
    double nanoseconds = owns_threads ? elements * NANOSECONDS_PER_ELEMENT : 0;
    for_each_segment(sum_segment, &job, nanoseconds, work);
    join_segments(plan, sums, &t->sums);
    fl_status status = finish_records(plan, t, false, totals);
    if (status == FL_OK && plan->operand[OUT].data)
        for_each_segment(write_segment, &job, nanoseconds, work);
    return status;
}

static fl_status run_tile(const categorical_plan *plan, int64_t index, workspace *work,
                          fl_sum *totals) {
    record_tile *t = &work->tile;
    fl_grid_locate(&plan->records, index, &t->set.tile);
    t->set.count = (int)t->set.tile.elements;
    t->set.weight = NULL;
    t->set.label = NULL;
    if (plan->operand[WEIGHTS].data) read_weights(plan, t);
    fl_status status = plan->operand[LABELS].data ? read_labels(plan, t) : FL_OK;
    if (status != FL_OK) return status;
    if (!plan->operand[LOGITS].data) return finish_records(plan, t, false, totals);
    return plan->classes.tile_count == 1 ? run_whole_records(plan, work, totals)
                                         : run_segmented_records(plan, work, totals);
}

#endif
