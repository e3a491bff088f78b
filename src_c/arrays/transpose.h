/* Transposing between a row-major matrix and vectors that each hold LANES rows of one column. */
#ifndef FL_ARRAYS_TRANSPOSE_H
#define FL_ARRAYS_TRANSPOSE_H

#include "simd/simd.h"

typedef struct {
    real *data;
    int64_t pitch; /* elements from one row to the next */
    int64_t rows, columns;
} matrix;

/* Column k's vector for rows i LANES, i LANES + 1, ... is at data + k column_step + i vector_step.
 */
typedef struct {
    real *data;
    int64_t column_step, vector_step;
    bool is_padded; /* a column's last vector has room for all its lanes; the spare ones become 0 */
} column_vectors;

#define rows_to_columns FL_VARIANT(fl_rows_to_columns)
#define columns_to_rows FL_VARIANT(fl_columns_to_rows)

void rows_to_columns(const matrix *from, const column_vectors *to);
void columns_to_rows(const column_vectors *from, const matrix *to);

#endif
