/* Runs of training steps. */
#ifndef FL_TRAIN_STEPS_H
#define FL_TRAIN_STEPS_H

#include "train/losses.h"

/* FL_SUM_GRADIENTS adds each step's gradient to the first moments and changes nothing else. */
typedef enum { FL_ADAM, FL_SGD, FL_SUM_GRADIENTS } fl_optimizer;

typedef struct {
    fl_optimizer optimizer;
    int64_t batch_size;
    int threads;
    int64_t bias_only; /* so many of the last outputs keep their weights at 0 */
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
