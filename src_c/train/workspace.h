/* A network's scratch, and the passes through it that prediction and training share.
 *
 * Every matrix has a row per record, and rows do not interact, so threads take different rows. A
 * layer's input is followed by a column of ones, and its weights by the row of biases: the products
 * then add the bias, and find its gradient, unasked. */
#ifndef FL_TRAIN_WORKSPACE_H
#define FL_TRAIN_WORKSPACE_H

#include "runtime/grid.h"
#include "train/kernels/dense.h"
#include "train/kernels/features.h"
#include "train/train.h"

typedef struct {
    int64_t inputs, outputs;
    int64_t input_stride, output_stride; /* row lengths, of `transposed` and `weights` too */
    char *weights, *input, *output;
    char *transposed, *d_input, *d_output; /* NULL where the gradient does not reach */
} fl_layer;

typedef struct {
    fl_network network;
    const fl_dense_kernels *dense;
    const fl_feature_kernels *features;
    int itemsize;
    bool uses_blas;                /* false until its owner says otherwise */
    double nanoseconds_per_record; /* a rough time for the forward pass */
    fl_layer *last;
    fl_layer layers[];
} fl_workspace;

typedef enum { FL_NO_GRADIENT, FL_GRADIENT_OF_WEIGHTS, FL_GRADIENT_OF_INPUTS } fl_gradient_reach;

/* One block, to be released with `free`. NULL if out of memory. */
fl_workspace *fl_new_workspace(const fl_network *network, int64_t rows, fl_gradient_reach reach);

/* Some rows of a workspace, and the threads that may share each product's columns. */
typedef struct {
    int64_t first, count;
    int threads;
} fl_rows;

/* Into how many even blocks to cut so many rows: as many for each thread, and each small enough to
 * stay in cache on its way through the layers. */
int64_t fl_count_blocks(const fl_network *network, int64_t rows, int threads);
/* Among how many threads so many rows are worth dividing. */
int fl_row_threads(const fl_network *network, int64_t rows, int threads);

/* Takes the records from `first_record` on to the last layer's `output`. False if an input is not
 * finite. */
bool fl_forward(const fl_workspace *work, fl_rows rows, const fl_records *records,
                int64_t first_record);
/* Takes the last layer's `d_output` as far back as the workspace reaches. */
void fl_backward(const fl_workspace *work, fl_rows rows);

/* Rounds `product.n` up to whole vectors. */
void fl_multiply(const fl_workspace *work, fl_product product, int threads);

static inline char *fl_element(const fl_workspace *work, const void *matrix, int64_t stride,
                               int64_t row, int64_t column) {
    return (char *)matrix + (row * stride + column) * work->itemsize;
}

/* `unit` is a power of two. */
static inline int64_t fl_round_up(int64_t a, int64_t unit) { return (a + unit - 1) & -unit; }

#endif
