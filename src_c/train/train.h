/* The C interface of the trainer: a dense network, its predictions, and runs of training steps. */
#ifndef FL_TRAIN_H
#define FL_TRAIN_H

#include "fastlik.h"

/* ---- Inputs ---- */

/* Records of a matrix of aligned, native numbers of any type but the 16-bit floats. */
typedef struct {
    const char *data;
    fl_dtype dtype;
    int64_t row_stride, column_stride; /* in bytes */
    const int64_t *rows;               /* which rows, in order; NULL for the first `count` */
    int64_t count;
} fl_records;

/* The rows of a table of running, weighted column statistics, of x clipped to FLOOR and CEILING.
 * The sums are of x - origin. AT_LOW and AT_HIGH are the total weights at each extreme. */
enum {
    FL_FLOOR,
    FL_CEILING,
    FL_ORIGIN,
    FL_SUM,
    FL_SUM_OF_SQUARES,
    FL_LOW,
    FL_AT_LOW,
    FL_HIGH,
    FL_AT_HIGH,
    FL_STATISTICS
};

/* `weight` is optional, and has one entry per record. */
void fl_add_statistics(const fl_records *records, const double *weight, double *table,
                       int64_t columns);

/* What takes a record of `width` numbers to z = (x - centre) scale. Past a fence, z is squashed: it
 * becomes high + log(1 + z - high), or low - log(1 + low - z). */
typedef struct {
    int64_t width;
    const double *centre, *scale;
    const void *low, *high; /* the fences: optional, finite, and in the type of the result */
} fl_scaling;

/* Into a dense float64 matrix. False if a result is not finite. */
bool fl_scale_records(const fl_scaling *scaling, const fl_records *records, double *result);

/* ---- The network ---- */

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

/* ---- Likelihoods ---- */

/* The network's outputs for records `first` to `first + count` of a run, and room for the gradient
 * of their summed loss. In both, rows start `stride` numbers apart. */
typedef struct {
    fl_dtype dtype;
    int64_t first, count, width, stride;
    void *output, *gradient;
} fl_outputs;

typedef fl_train_status fl_loss_function(void *context, const fl_outputs *outputs);

/* The built-in losses' context: dense arrays with a row per record of the run. All have the
 * network's type, except that labels are int64. */
typedef struct {
    void *target;
    void *weight; /* optional */
    void *losses; /* output: weighted, one for each number in `target` */
} fl_targets;

/* Sigma never falls below exp of this, about a millionth of the target's spread, which is as much
 * as float32 resolves. Without a floor, a target that is fitted exactly has no maximum. */
#define FL_MIN_LOG_SIGMA (-14.0)

fl_loss_function fl_categorical_loss;
fl_loss_function fl_squared_error_loss;   /* half of it */
fl_loss_function fl_heteroscedastic_loss; /* the outputs are the means, then the log sigmas */
fl_loss_function fl_beta_nll_loss;        /* the same, with each gradient multiplied by its sigma */

/* ---- Training ---- */

/* FL_SUM_GRADIENTS adds each step's gradient to the first moments and changes nothing else. */
typedef enum { FL_ADAM, FL_SGD, FL_SUM_GRADIENTS } fl_optimizer;

typedef struct {
    fl_optimizer optimizer;
    int64_t batch_size;
    int threads;
    /* Laid out as the parameters are, and zero at first. Only Adam has second moments. */
    void *first_moments, *second_moments;
} fl_training_options;

typedef struct fl_trainer fl_trainer;

/* NULL if out of memory. The arrays are borrowed. The trainer keeps transposed copies of the layers
 * after the first, so nothing else may change those while it is in use. */
fl_trainer *fl_new_trainer(const fl_network *network, const fl_training_options *options);
void fl_free_trainer(fl_trainer *trainer);

typedef struct {
    fl_records records;           /* cut into batches, of which the last may be short */
    const double *learning_rates; /* one per batch */
    double weight_decay;          /* decoupled; spares the biases */
    const double *input_decays;   /* optional: one for each input's weights, in its place */
    fl_loss_function *loss;
    void *context;
    /* No output's gradient exceeds this times the record's weight, which is optional. */
    double gradient_limit;
    const void *weight;
    /* Call `loss` once per batch on the calling thread, not on parts of it from any thread. */
    bool loss_needs_caller;
} fl_run;

fl_train_status fl_train(fl_trainer *trainer, const fl_run *run);

#endif
