/* Reading the caller's records, in whatever type and strides they have. */
#ifndef FL_KERNELS_FEATURES_H
#define FL_KERNELS_FEATURES_H

#include "train/train.h"

typedef struct {
    /* Writes the network's scaled inputs for `count` records from `first` on, in rows `stride`
     * numbers apart. False if any is not finite. */
    bool (*load)(const fl_network *network, const fl_records *records, int64_t first, int64_t count,
                 void *inputs, int64_t stride);
    /* Columns `begin` to `end`. The same in both float types: the statistics are float64. */
    void (*add_statistics)(const fl_records *records, int64_t begin, int64_t end,
                           const double *weight, double *table, int64_t columns);
} fl_feature_kernels;

#endif
