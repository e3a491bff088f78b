/* Applying a network to many records: each thread takes a block at a time through all the layers,
 * in its own rows of one workspace. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/parallel.h"
#include "train/workspace.h"

typedef struct {
    const fl_workspace *work;
    const fl_records *records;
    const fl_results *results;
    int64_t block_rows;
    int column_threads;
    _Atomic int64_t next_record;
    atomic_bool has_bad_input;
} prediction;

/* Strides and the width are in bytes. Rows are often a few numbers, too short to repay a call. */
static void copy_rows(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t rows, int64_t width) {
    if (width >= 64) {
        for (int64_t row = 0; row < rows; row++)
            memcpy(to + row * to_stride, from + row * from_stride, width);
        return;
    }
    for (int64_t at = 0; at < width; at += 4)
        for (int64_t row = 0; row < rows; row++)
            memcpy(to + row * to_stride + at, from + row * from_stride + at, 4);
}

static void deliver(const prediction *job, fl_rows rows, int64_t record) {
    const fl_workspace *work = job->work;
    const fl_results *results = job->results;
    const int64_t width = work->last->outputs * work->itemsize;
    const int64_t stride = work->last->output_stride * work->itemsize;
    if (results->output) {
        copy_rows((char *)results->output + record * width, width,
                  work->last->output + rows.first * stride, stride, rows.count, width);
        return;
    }
    copy_rows(work->last->d_output + rows.first * stride, stride,
              (const char *)results->d_output + record * width, width, rows.count, width);
    fl_backward(work, rows);
    const int64_t input_width = work->layers->inputs * work->itemsize;
    const int64_t input_stride = work->layers->input_stride * work->itemsize;
    copy_rows((char *)results->d_input + record * input_width, input_width,
              work->layers->d_input + rows.first * input_stride, input_stride, rows.count,
              input_width);
}

static void apply_to_blocks(void *context, int64_t worker) {
    prediction *job = context;
    const int64_t total = job->records->count, block = job->block_rows;
    for (int64_t record; (record = atomic_fetch_add(&job->next_record, block)) < total;) {
        fl_rows rows = {worker * block, fl_min(block, total - record), job->column_threads};
        if (!fl_forward(job->work, rows, job->records, record)) job->has_bad_input = true;
        deliver(job, rows, record);
    }
}

fl_train_status fl_apply_network(const fl_network *network, const fl_records *records,
                                 const fl_results *results, int threads) {
    if (records->count == 0) return FL_TRAIN_OK;
    const int workers = fl_row_threads(network, records->count, threads);
    const int64_t block =
        fl_ceil_div(records->count, fl_count_blocks(network, records->count, workers));
    const int64_t rows = block * workers;
    fl_workspace *work =
        fl_new_workspace(network, rows, results->output ? FL_NO_GRADIENT : FL_GRADIENT_OF_INPUTS);
    if (!work) return FL_TRAIN_NO_MEMORY;
    work->uses_blas = fl_needs_blas(network, records->count);

    prediction job = {work, records, results, block, workers == 1 ? threads : 1, 0, false};
    fl_parallel_for(workers, work->nanoseconds_per_record * (double)records->count, apply_to_blocks,
                    &job);
    free(work);
    return job.has_bad_input ? FL_TRAIN_BAD_INPUT : FL_TRAIN_OK;
}
