/* Between the caller's arrays, in whatever type and strides they have, and a network's matrices. */
#ifndef FL_TRAIN_FEATURES_H
#define FL_TRAIN_FEATURES_H

#include "train/records.h"

typedef struct {
    /* Writes the scaled and squashed inputs for `count` records from `first` on, in rows `stride`
     * numbers apart. False if any is not finite. */
    bool (*load)(const fl_scaling *scaling, const fl_records *records, int64_t first, int64_t count,
                 void *inputs, int64_t stride);
    /* Takes the gradient of those inputs to that of the records, which is dense. With
     * fences it reads `inputs`, and overwrites `d_inputs`. */
    void (*unscale_gradient)(const fl_scaling *scaling, const void *inputs, void *d_inputs,
                             int64_t stride, int64_t count, double *d_x);
    /* `factors` is optional, and has one entry per row. False if a number is not finite. */
    bool (*copy_rows)(const void *from, int64_t from_stride, const double *factors, void *to,
                      int64_t to_stride, int64_t rows, int64_t width);
    /* Columns `begin` to `end`. The same in both float types: the statistics are float64. */
    void (*add_statistics)(const fl_records *records, int64_t begin, int64_t end,
                           const double *weight, double *table, int64_t columns);
} fl_feature_kernels;

#endif
