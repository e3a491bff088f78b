/* Between a matrix of records and classes, and strips whose lanes run across records.
 *
 * Strip s is `classes` vectors: vector k holds class k of records s LANES, s LANES + 1, ... Lanes
 * past the last record load as 0. The strips need LANES vectors of slack behind them. */
#ifndef FL_KERNELS_TRANSPOSE_H
#define FL_KERNELS_TRANSPOSE_H

#include "simd/simd.h"

typedef struct {
    real *data;
    int64_t pitch; /* elements from one row, or column, to the next */
    int64_t records, classes;
    bool by_record; /* a record's classes are adjacent; otherwise a class's records are */
} matrix;

#define matrix_to_strips FL_VARIANT(fl_matrix_to_strips)
#define strips_to_matrix FL_VARIANT(fl_strips_to_matrix)

void matrix_to_strips(const matrix *from, real *strips);
void strips_to_matrix(const matrix *to, const real *strips);

#endif
