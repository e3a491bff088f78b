/* What training does to a network's outputs and their gradient, around the loss. */
#ifndef FL_TRAIN_OUTPUT_RULES_H
#define FL_TRAIN_OUTPUT_RULES_H

#include "train/losses.h"

typedef struct {
    void (*raise_to_floor)(const fl_outputs *outputs, int64_t columns);
    void (*weigh_by_scale)(const fl_outputs *outputs, int64_t columns);
    /* To `limit` times each record's weight, which is optional. */
    void (*clip_gradient)(const fl_outputs *outputs, double limit, const void *weight);
} fl_output_rules;

#endif
