/* Copying and converting between an array of any type and strides, and a packed tile of `real`. */
#ifndef FL_ARRAYS_TRANSFER_H
#define FL_ARRAYS_TRANSFER_H

#include "arrays/grid.h"
#include "simd/simd.h"

#define load_box FL_VARIANT(fl_load_box)
#define store_box FL_VARIANT(fl_store_box)
#define load_box_as_double FL_FLOAT64_VARIANT(fl_load_box)
#define store_box_from_double FL_FLOAT64_VARIANT(fl_store_box)

void load_box(const fl_box *box, real *tile);
void store_box(const fl_box *box, const real *tile); /* to a float type */
void load_box_as_double(const fl_box *box, double *tile);
void store_box_from_double(const fl_box *box, const double *tile);

/* The array's own memory if that is already packed `real`, and otherwise a copy in `buffer`. */
static inline const real *view_box(const fl_box *box, real *buffer) {
    if (fl_box_is_packed(box, REAL_DTYPE)) return (const real *)box->data;
    load_box(box, buffer);
    return buffer;
}

#endif
