/* Applying a stack of networks to many records, and going back to the inputs' gradient.
 *
 * Each thread has a workspace of its own, and takes a block of records at a time through all the
 * layers of each member in turn. */
#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/parallel.h"
#include "runtime/system.h"
#include "train/workspace.h"

typedef struct pass pass;
typedef void block_task(pass *job, fl_workspace *work, fl_rows rows, int64_t record);

struct pass {
    const fl_stack *stack;
    int64_t count;
    char *tape;
    fl_gradient_reach reach;
    block_task *take_block;
    const void *arguments; /* for take_block */
    int64_t block_rows;
    int column_threads;
    _Atomic int64_t next_record;
    _Atomic fl_train_status status;
};

static void take_blocks(void *context, int64_t worker) {
    (void)worker;
    pass *job = context;
    const fl_network *network = &job->stack->network;
    const int64_t total = job->count, block = job->block_rows;
    const int64_t bytes = fl_workspace_bytes(network, block, job->reach);
    const bool fits = bytes <= FL_SCRATCH_BYTES;
    void *memory = fits ? fl_scratch() : fl_allocate_pages(bytes);
    if (!memory) {
        job->status = FL_TRAIN_NO_MEMORY;
        return;
    }
    fl_workspace *work = fl_start_workspace(memory, network, block, job->reach);
    work->uses_blas = fl_needs_blas(network, total);
    for (int64_t record; (record = atomic_fetch_add(&job->next_record, block)) < total;)
        job->take_block(job, work, (fl_rows){0, fl_min(block, total - record), job->column_threads},
                        record);
    if (!fits) free(memory);
}

static fl_train_status run(pass *job, int threads) {
    if (job->count == 0) return FL_TRAIN_OK;
    const fl_network *network = &job->stack->network;
    const int workers = fl_row_threads(network, job->count, threads);
    job->block_rows = fl_ceil_div(job->count, fl_count_blocks(network, job->count, workers));
    job->column_threads = workers == 1 ? threads : 1;
    const double passes = (double)(job->count * job->stack->members);
    fl_parallel_for(workers, fl_nanoseconds_per_record(network) * passes, take_blocks, job);
    return job->status;
}

int64_t fl_tape_length(const fl_network *network) {
    int64_t length = 0;
    for (int i = 1; i < network->depth; i++)
        length += fl_row_length(network->dtype, network->widths[i]);
    return length;
}

/* Points the workspace at a member's weights and, from `record` on, at its part of the tape. That
 * is a matrix for each hidden layer. */
static void use_member(const pass *job, fl_workspace *work, int64_t member, int64_t record) {
    const fl_stack *stack = job->stack;
    fl_use_weights(work, stack->parameters[member],
                   stack->transposed ? stack->transposed[member] : NULL);
    if (!job->tape) return;
    char *matrix =
        fl_element(work, job->tape, fl_tape_length(&stack->network), member * job->count, 0);
    for (fl_layer *layer = work->layers; layer < work->last; layer++) {
        layer->output = layer[1].input = fl_element(work, matrix, layer->output_stride, record, 0);
        matrix = fl_element(work, matrix, layer->output_stride, job->count, 0);
    }
}

typedef struct {
    const fl_records *records;
    void *outputs;
} forward_arguments;

static void forward_block(pass *job, fl_workspace *work, fl_rows rows, int64_t record) {
    const forward_arguments *given = job->arguments;
    const fl_layer *last = work->last;
    if (!fl_load_inputs(work, rows, given->records, record)) job->status = FL_TRAIN_BAD_INPUT;
    for (int64_t member = 0; member < job->stack->members; member++) {
        use_member(job, work, member, record);
        fl_forward(work, rows);
        char *to = fl_element(work, given->outputs, last->outputs, member * job->count + record, 0);
        const bool is_finite = work->features->copy_rows(
            last->output, last->output_stride, NULL, to, last->outputs, rows.count, last->outputs);
        if (!is_finite && job->stack->refuses_overflow) job->status = FL_TRAIN_BAD_INPUT;
    }
}

fl_train_status fl_apply_stack(const fl_stack *stack, const fl_records *records, void *outputs,
                               void *tape, int threads) {
    return run(&(pass){.stack = stack,
                       .count = records->count,
                       .tape = tape,
                       .reach = FL_NO_GRADIENT,
                       .take_block = forward_block,
                       .arguments = &(forward_arguments){records, outputs}},
               threads);
}

static void backward_block(pass *job, fl_workspace *work, fl_rows rows, int64_t record) {
    const fl_gradients *given = job->arguments;
    const fl_layer *first = work->layers, *last = work->last;
    for (int64_t member = 0; member < job->stack->members; member++) {
        const int64_t at = member * job->count + record;
        use_member(job, work, member, record);
        work->features->copy_rows(fl_element(work, given->d_outputs, last->outputs, at, 0),
                                  last->outputs, given->shares ? given->shares + at : NULL,
                                  last->d_output, last->output_stride, rows.count, last->outputs);
        fl_backward(work, rows, member > 0);
    }
    if (work->network.scaling.low) fl_load_inputs(work, rows, &given->records, record);
    work->features->unscale_gradient(&work->network.scaling, first->input, first->d_input,
                                     first->input_stride, rows.count,
                                     given->d_x + record * first->inputs);
}

fl_train_status fl_backpropagate(const fl_stack *stack, const fl_gradients *gradients,
                                 int threads) {
    return run(&(pass){.stack = stack,
                       .count = gradients->records.count,
                       .tape = gradients->tape,
                       .reach = FL_GRADIENT_OF_INPUTS,
                       .take_block = backward_block,
                       .arguments = gradients},
               threads);
}
