/* Training steps, each two parallel loops.
 *
 * In the first, threads take records: forward through every layer, the loss, and back. In the
 * second they take blocks of weights: a block's gradient is summed over the whole batch, and each
 * tile of it is spent by the optimiser at once. So there are no per-thread gradients to add up, and
 * the gradient is never stored. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/dispatch.h"
#include "runtime/parallel.h"
#include "runtime/system.h"
#include "train/output_rules.h"
#include "train/workspace.h"

FL_DEFINE_DISPATCH(fl_output_rules, output_rules)

#define MIN_WEIGHT_ROWS 48 /* of a block: a whole number of register tiles, and of vectors */
#define MAX_WEIGHT_ROWS 192
#define BLOCKS_PER_THREAD 16
#define BLOCK_ROW_BYTES 256
#define ADAM_EPSILON 1e-8
#define UPDATE_COST 20 /* the optimiser's pass, in forward passes of one record */
/* In nanoseconds of forward passes. Every step moves activations and weights between the cores,
 * which costs a shorter step more than threads gain. */
#define SHORT_STEP 8e3

typedef struct {
    const fl_layer *layer;
    int64_t row, column;
} weight_block;

struct fl_trainer {
    fl_training_options options;
    fl_workspace *work;
    double nanoseconds_per_record;
    double momentum_power, squares_momentum_power; /* to the number of steps taken */
    int64_t block_rows, block_count;
    weight_block blocks[];
};

static int64_t block_columns(const fl_workspace *work) { return BLOCK_ROW_BYTES / work->itemsize; }

static int64_t list_blocks(const fl_workspace *work, int64_t rows, weight_block *blocks) {
    int64_t count = 0;
    for (const fl_layer *layer = work->layers; layer <= work->last; layer++)
        for (int64_t row = 0; row <= layer->inputs; row += rows)
            for (int64_t column = 0; column < layer->outputs;
                 column += block_columns(work), count++)
                if (blocks) blocks[count] = (weight_block){layer, row, column};
    return count;
}

/* One block, which also holds the transposed weights. */
static fl_workspace *new_workspace(const fl_network *network, int64_t rows) {
    const fl_network upper = fl_upper_layers(network);
    const int64_t bytes = fl_workspace_bytes(network, rows, FL_GRADIENT_OF_WEIGHTS);
    const int64_t transposed_bytes = fl_transposed_length(&upper) * fl_itemsize(network->dtype);
    char *memory = fl_allocate_pages(bytes + transposed_bytes);
    if (!memory) return NULL;
    fl_workspace *work = fl_start_workspace(memory, network, rows, FL_GRADIENT_OF_WEIGHTS);
    work->uses_blas = fl_needs_blas(network, rows);
    fl_transpose_weights(&upper, memset(memory + bytes, 0, transposed_bytes));
    fl_use_weights(work, network->parameters, memory + bytes);
    return work;
}

fl_trainer *fl_new_trainer(const fl_network *network, const fl_training_options *options) {
    fl_workspace *work = new_workspace(network, options->batch_size);
    if (!work) return NULL;
    /* Tall blocks read the outputs' gradient fewer times, and short ones share out more evenly. */
    int64_t rows = MAX_WEIGHT_ROWS;
    while (rows > MIN_WEIGHT_ROWS &&
           list_blocks(work, rows, NULL) < BLOCKS_PER_THREAD * options->threads)
        rows /= 2;
    const int64_t block_count = list_blocks(work, rows, NULL);
    fl_trainer *trainer = malloc(sizeof(fl_trainer) + block_count * sizeof(weight_block));
    if (!trainer) {
        free(work);
        return NULL;
    }
    *trainer =
        (fl_trainer){*options, work, fl_nanoseconds_per_record(network), 1, 1, rows, block_count};
    list_blocks(work, rows, trainer->blocks);
    return trainer;
}

void fl_free_trainer(fl_trainer *trainer) {
    if (trainer) free(trainer->work);
    free(trainer);
}

/* ---- One batch ---- */

enum { FORWARD = 1, LOSS = 2, BACKWARD = 4 };

typedef struct {
    const fl_trainer *trainer;
    const fl_run *run;
    int64_t first, count; /* among the run's records */
    int64_t parts;
    bool is_alone;
    int column_threads, stages;
    fl_update update;
    _Atomic fl_train_status status;
} batch;

static void spread(const batch *b, int64_t count, double passes, fl_task *task) {
    double nanoseconds = passes * b->trainer->nanoseconds_per_record;
    fl_parallel_for(count, b->is_alone ? 0 : nanoseconds, task, (void *)b);
}

static void take_loss(batch *b, int64_t first, int64_t count) {
    const fl_workspace *work = b->trainer->work;
    const fl_layer *last = work->last;
    const fl_outputs outputs = {
        .dtype = work->network.dtype,
        .first = b->first + first,
        .count = count,
        .width = last->outputs,
        .stride = last->output_stride,
        .output = fl_element(work, last->output, last->output_stride, first, 0),
        .gradient = fl_element(work, last->d_output, last->output_stride, first, 0),
    };
    fl_train_status status = b->run->loss(b->run->context, &outputs);
    if (status != FL_TRAIN_OK) b->status = status;
    if (b->run->gradient_limit < INFINITY)
        output_rules(outputs.dtype)
            ->clip_gradient(&outputs, b->run->gradient_limit, b->run->weight);
}

static void pass_records(void *context, int64_t part) {
    batch *b = context;
    const fl_workspace *work = b->trainer->work;
    const int64_t first = fl_part_start(b->count, b->parts, part);
    const fl_rows rows = {first, fl_part_start(b->count, b->parts, part + 1) - first,
                          b->column_threads};
    if (b->stages & FORWARD) {
        if (!fl_load_inputs(work, rows, &b->run->records, b->first + first))
            b->status = FL_TRAIN_BAD_INPUT;
        fl_forward(work, rows);
    }
    if (b->stages & LOSS) take_loss(b, first, rows.count);
    if (b->stages & BACKWARD) fl_backward(work, rows, false);
}

static void run_stages(batch *b, int stages) {
    b->stages = stages;
    spread(b, b->parts, (double)b->count, pass_records);
}

static void update_block(void *context, int64_t index) {
    const batch *b = context;
    const fl_trainer *trainer = b->trainer;
    const fl_workspace *work = trainer->work;
    const fl_layer *layer = trainer->blocks[index].layer;
    const int64_t row = trainer->blocks[index].row, column = trainer->blocks[index].column;
    const int64_t rows = fl_min(trainer->block_rows, layer->inputs + 1 - row);
    const int64_t columns =
        fl_round_up(fl_min(block_columns(work), layer->outputs - column), work->dense->lanes);

    fl_update update = b->update;
    update.parameters = fl_element(work, layer->weights, layer->output_stride, row, column);
    const int64_t offset = (char *)update.parameters - (char *)work->network.parameters;
    update.first_moments = (char *)trainer->options.first_moments + offset;
    update.second_moments = update.optimizer == FL_ADAM
                                ? (char *)trainer->options.second_moments + offset
                                : update.first_moments;
    update.stride = layer->output_stride;
    update.weight_rows = fl_min(rows, layer->inputs - row);
    update.decay = b->run->weight_decay;
    if (layer == work->layers && b->run->input_decays)
        update.row_decays = b->run->input_decays + row;
    const fl_product gradient = {
        .m = rows,
        .n = columns,
        .k = b->count,
        .a = fl_element(work, layer->input, 0, 0, row),
        .b = fl_element(work, layer->d_output, 0, 0, column),
        .c = fl_scratch(),
        .a_row_stride = 1,
        .a_column_stride = layer->input_stride,
        .b_stride = layer->output_stride,
        .c_stride = columns,
        .finish = FL_FINISH_UPDATE,
        .update = &update,
    };
    fl_multiply(work, gradient, 1);
    if (layer == work->last && trainer->options.bias_only) {
        const int64_t first = fl_max(0, layer->outputs - trainer->options.bias_only - column);
        for (int64_t i = 0; i < update.weight_rows && first < columns; i++)
            memset(fl_element(work, update.parameters, update.stride, i, first), 0,
                   (size_t)((columns - first) * work->itemsize));
    }
    if (layer->transposed)
        work->dense->transpose(
            update.parameters, layer->output_stride,
            fl_element(work, layer->transposed, layer->input_stride, column, row),
            layer->input_stride, update.weight_rows, columns);
}

static fl_update next_update(fl_trainer *trainer, double learning_rate) {
    const fl_training_options *options = &trainer->options;
    /* A short batch is divided by the full size too, so that every record counts the same. */
    fl_update step = {.optimizer = options->optimizer,
                      .gradient_scale = 1.0 / (double)options->batch_size,
                      .learning_rate = learning_rate,
                      .rate = learning_rate};
    if (options->optimizer != FL_ADAM) return step;
    /* The moments start at 0. Correcting for that is folded into the rate and epsilon. */
    if (trainer->squares_momentum_power > 1e-20) {
        trainer->momentum_power = fmax(trainer->momentum_power * FL_MOMENTUM, 1e-20);
        trainer->squares_momentum_power *= FL_SQUARES_MOMENTUM;
    }
    const double root_correction = sqrt(1 - trainer->squares_momentum_power);
    step.rate *= root_correction / (1 - trainer->momentum_power);
    step.epsilon = ADAM_EPSILON * root_correction;
    return step;
}

static fl_train_status take_step(fl_trainer *trainer, batch *b, double learning_rate) {
    if (b->run->loss_needs_caller) {
        run_stages(b, FORWARD);
        take_loss(b, 0, b->count);
        run_stages(b, BACKWARD);
    } else {
        run_stages(b, FORWARD | LOSS | BACKWARD);
    }
    if (b->status != FL_TRAIN_OK) return b->status;
    b->update = next_update(trainer, learning_rate);
    spread(b, trainer->block_count, (double)(b->count + UPDATE_COST), update_block);
    return FL_TRAIN_OK;
}

fl_train_status fl_train(fl_trainer *trainer, const fl_run *run) {
    if (!fl_scratch()) return FL_TRAIN_NO_MEMORY;
    const fl_workspace *work = trainer->work;
    const int64_t batch_size = trainer->options.batch_size, total = run->records.count;
    const double nanoseconds = trainer->nanoseconds_per_record * (double)(batch_size + UPDATE_COST);
    const int threads = nanoseconds < SHORT_STEP ? 1 : trainer->options.threads;
    const int row_threads = fl_row_threads(&work->network, batch_size, threads);
    const int64_t parts = fl_count_blocks(&work->network, batch_size, row_threads);

    const double *learning_rate = run->learning_rates;
    for (int64_t first = 0; first < total; first += batch_size) {
        const int64_t count = fl_min(batch_size, total - first);
        batch b = {.trainer = trainer,
                   .run = run,
                   .first = first,
                   .count = count,
                   .parts = fl_min(parts, count),
                   .is_alone = threads == 1,
                   .column_threads = row_threads > 1 ? 1 : threads};
        const fl_train_status status = take_step(trainer, &b, *learning_rate++);
        if (status != FL_TRAIN_OK) return status;
    }
    return FL_TRAIN_OK;
}
