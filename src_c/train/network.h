/* A dense network, and predictions from one or several. */
#ifndef FL_TRAIN_NETWORK_H
#define FL_TRAIN_NETWORK_H

#include "train/records.h"

typedef enum { FL_RELU, FL_TANH } fl_activation;

/* `parameters` is 64-byte aligned and holds the layers in turn. A layer is one row for each input
 * and then the row of biases, each of fl_row_length(dtype, outputs) numbers, padded with zeros. */
typedef struct {
    fl_dtype dtype;
    fl_activation activation;
    int depth;
    const int64_t *widths; /* depth + 1 of them: the inputs first, the outputs last */
    void *parameters;
    fl_scaling scaling; /* of the first layer's inputs */
} fl_network;

int64_t fl_row_length(fl_dtype dtype, int64_t width);

/* Whether passes over this many records call `fl_gemm`, which must then be ready. */
bool fl_needs_blas(const fl_network *network, int64_t records);

typedef enum {
    FL_TRAIN_OK,
    FL_TRAIN_NO_MEMORY,
    FL_TRAIN_BAD_INPUT, /* not finite, before or after scaling */
    FL_TRAIN_LOSS_FAILED,
} fl_train_status;

/* ---- Prediction ---- */

/* The weights as a backward pass reads them. `transposed` holds zeros at first. */
int64_t fl_transposed_length(const fl_network *network);
void fl_transpose_weights(const fl_network *network, void *transposed);

/* Networks that differ only in their parameters, and are applied together. */
typedef struct {
    fl_network network; /* any of them */
    int64_t members;
    void *const *parameters;
    void *const *transposed; /* only fl_backpropagate needs these */
    bool refuses_overflow;   /* an output that is not finite counts as bad input */
} fl_stack;

/* A tape keeps the hidden layers' outputs: so many numbers for each member and record. */
int64_t fl_tape_length(const fl_network *network);

/* `outputs` is dense, members x records x outputs, in the networks' type. `tape` is optional. */
fl_train_status fl_apply_stack(const fl_stack *stack, const fl_records *records, void *outputs,
                               void *tape, int threads);

typedef struct {
    fl_records records;
    void *tape;
    const void *d_outputs; /* laid out as the outputs are */
    const double *shares;  /* optional, members x records: they multiply d_outputs */
    double *d_x;           /* output, dense: summed over the members, and for unscaled records */
} fl_gradients;

fl_train_status fl_backpropagate(const fl_stack *stack, const fl_gradients *gradients, int threads);

#endif
