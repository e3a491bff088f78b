/* Bounding each record's gradient, whatever the likelihood. */
#ifndef FL_KERNELS_CLIP_H
#define FL_KERNELS_CLIP_H

#include "train/train.h"

typedef struct {
    /* To `limit` times the record's weight. `weight` is optional, and covers the whole run. */
    void (*clip_gradient)(const fl_outputs *outputs, double limit, const void *weight);
} fl_clip_kernels;

#endif
