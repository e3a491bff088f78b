/* A network's scratch, and the passes through it that prediction and training share.
 *
 * Every matrix has a row per record, and rows do not interact, so threads take different rows. A
 * layer's input is followed by a column of ones, and its weights by the row of biases: the products
 * then add the bias, and find its gradient, unasked. */
#ifndef FL_TRAIN_WORKSPACE_H
#define FL_TRAIN_WORKSPACE_H

#include "arrays/grid.h"
#include "train/dense.h"
#include "train/features.h"
#include "train/network.h"

typedef struct {
    int64_t inputs, outputs;
    int64_t input_stride, output_stride; /* row lengths, of `transposed` and `weights` too */
    char *weights, *input, *output;
    char *transposed, *d_input, *d_output; /* only where the gradient reaches */
} fl_layer;

typedef struct {
    fl_network network;
    const fl_dense_kernels *dense;
    const fl_feature_kernels *features;
    int itemsize;
    bool uses_blas; /* false until its owner says otherwise */
    fl_layer *last;
    fl_layer layers[];
} fl_workspace;

typedef enum { FL_NO_GRADIENT, FL_GRADIENT_OF_WEIGHTS, FL_GRADIENT_OF_INPUTS } fl_gradient_reach;

/* A workspace lies at the start of its 64-byte aligned `memory`. It has no weights until
 * fl_use_weights, which takes a network's `parameters` and what fl_transpose_weights makes. */
int64_t fl_workspace_bytes(const fl_network *network, int64_t rows, fl_gradient_reach reach);
fl_workspace *fl_start_workspace(void *memory, const fl_network *network, int64_t rows,
                                 fl_gradient_reach reach);
void fl_use_weights(fl_workspace *work, void *parameters, void *transposed);

/* The same network less its first layer: the part that training needs transposed. */
fl_network fl_upper_layers(const fl_network *network);

/* A rough time for the forward pass, on one thread. */
double fl_nanoseconds_per_record(const fl_network *network);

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

/* Scales the records from `first_record` on into the first layer's `input`. False if an input is
 * not finite. */
bool fl_load_inputs(const fl_workspace *work, fl_rows rows, const fl_records *records,
                    int64_t first_record);
/* Takes that to the last layer's `output`. */
void fl_forward(const fl_workspace *work, fl_rows rows);
/* Takes the last layer's `d_output` as far back as the workspace reaches. If `adds`, the first
 * layer's `d_input` is added to. */
void fl_backward(const fl_workspace *work, fl_rows rows, bool adds);

/* May round `product.n` up to whole vectors. */
void fl_multiply(const fl_workspace *work, fl_product product, int threads);

static inline char *fl_element(const fl_workspace *work, const void *matrix, int64_t stride,
                               int64_t row, int64_t column) {
    return (char *)matrix + (row * stride + column) * work->itemsize;
}

/* `unit` is a power of two. */
static inline int64_t fl_round_up(int64_t a, int64_t unit) { return (a + unit - 1) & -unit; }

#endif
