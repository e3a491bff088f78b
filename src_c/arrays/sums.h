/* Float64 sums of a tile: of all of it, or along some of its axes. */
#ifndef FL_ARRAYS_SUMS_H
#define FL_ARRAYS_SUMS_H

#include "arrays/grid.h"
#include "simd/simd.h"
#include "simd/sum.h"

#define sum_reals FL_VARIANT(fl_sum_reals)
#define sum_along_axes FL_FLOAT64_VARIANT(fl_sum_along_axes)

double sum_reals(const real *values, int64_t length);

/* Sums a packed tile over the axes in the bit set, in place, and sets their extents to 1. */
void sum_along_axes(double *values, fl_tile *tile, int rank, uint64_t axes);

#endif
