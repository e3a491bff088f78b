/* The caller's records: their statistics, and their scaling. */
#ifndef FL_TRAIN_RECORDS_H
#define FL_TRAIN_RECORDS_H

#include "fastlik.h"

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

#endif
