/* What the trainer does around the Gaussian loss when the outputs are means, then log sigmas. */
#ifndef FL_KERNELS_HETEROSCEDASTIC_H
#define FL_KERNELS_HETEROSCEDASTIC_H

#include "train/train.h"

typedef struct {
    void (*raise_sigmas_to_floor)(const fl_outputs *outputs);
    void (*scale_gradient_by_sigma)(const fl_outputs *outputs);
} fl_heteroscedastic_kernels;

#endif
