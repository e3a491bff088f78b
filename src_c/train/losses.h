/* What a training step asks of a likelihood. */
#ifndef FL_TRAIN_LOSSES_H
#define FL_TRAIN_LOSSES_H

#include "train/network.h"

/* The network's outputs for records `first` to `first + count` of a run, and room for the gradient
 * of their summed loss. In both, rows start `stride` numbers apart. */
typedef struct {
    fl_dtype dtype;
    int64_t first, count, width, stride;
    void *output, *gradient;
} fl_outputs;

typedef fl_train_status fl_loss_function(void *context, const fl_outputs *outputs);

/* The compiled losses' context. The arrays are dense, with a row per record of the run. All have
 * the network's type, except that labels are int64. */
typedef struct {
    void *target;
    void *weight; /* optional */
    void *losses; /* output: weighted, one for each number in `target` */

    /* For an elementwise likelihood. The outputs are its parameters in turn, each `columns` wide,
     * and any that they do not reach are 0. */
    int likelihood;
    double option[FL_MAX_OPTIONS];
    int64_t columns;
    /* Multiply each gradient by exp of the second parameter. A location's gradient is divided by
     * its scale, so a badly fitted region could inflate that scale and stop learning. For a
     * Gaussian this is beta-NLL with beta = 1/2 (Seitzer et al. 2022). */
    bool weighs_by_scale;
} fl_targets;

/* No parameter but the first falls below this. As a log scale it is about a millionth of the
 * target's spread, which is as much as float32 resolves. Without a floor, an exact fit has no
 * maximum. */
#define FL_MIN_LOG_SCALE (-14.0)

fl_loss_function fl_categorical_loss, fl_elementwise_loss;

#endif
