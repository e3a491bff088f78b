#include "kernels/transpose.h"

#include "runtime/grid.h"
#include "simd/shuffle.h"

typedef enum { TO_STRIPS, TO_MATRIX } direction;

FL_INLINE void move_columns(const matrix m, real *strips, direction way) {
    for (int64_t k = 0; k < m.classes; k++) {
        real *column = m.data + k * m.pitch;
        EACH_VECTOR(at, count, m.records, {
            real *vector = strips + at * m.classes + k * LANES;
            if (way == TO_STRIPS)
                v_store(vector, v_load_first(column + at, count));
            else
                v_store_first(column + at, v_load(vector), count);
        });
    }
}

/* With few classes, one vector carries `rows` packed rows. This permutation takes it from row order
 * to class order, or back. */
FL_INLINE vbits regrouping(int classes, int rows, direction way) {
    if (way == TO_STRIPS) return (LANE_NUMBERS % rows * classes + LANE_NUMBERS / rows) % LANES;
    vbits row = LANE_NUMBERS * (real_bits)(256 / classes + 1) >> 8; /* lane / classes */
    return ((LANE_NUMBERS - row * classes) * rows + row) % LANES;
}

/* Moves `width` classes of one strip, by way of `size` vectors. If `exact`, no element outside
 * those classes and the first `records` rows is touched; otherwise each vector may run on into
 * later rows. */
FL_INLINE void move_block(real *first_row, int64_t pitch, int64_t records, real *strip, int width,
                          int size, vbits regroup, bool exact, direction way) {
    const int rows = LANES / size;
    vreal v[LANES];
    if (way == TO_MATRIX) {
        FL_UNROLL
        for (int k = 0; k < size; k++) v[k] = v_load(strip + k * LANES);
        v_transpose(v, size);
    }
    FL_UNROLL
    for (int j = 0; j < size; j++) {
        int count = exact ? (int)fl_min(records - j * rows, rows) * width : LANES;
        real *at = first_row + j * rows * pitch;
        if (way == TO_STRIPS) {
            v[j] = count > 0 ? v_load_first(at, count) : V_ZERO;
            if (rows > 1) v[j] = v_permute(v[j], regroup);
        } else if (count > 0) {
            v_store_first(at, rows > 1 ? v_permute(v[j], regroup) : v[j], count);
        }
    }
    if (way == TO_STRIPS) {
        v_transpose(v, size);
        FL_UNROLL
        for (int k = 0; k < size; k++)
            if (k < width) v_store(strip + k * LANES, v[k]);
    }
}

FL_INLINE void move_rows_in_blocks(const matrix m, real *strips, int size, direction way) {
    vbits regroup = size < LANES ? regrouping((int)m.classes, LANES / size, way) : LANE_NUMBERS;
    for (int64_t first = 0; first < m.records; first += LANES) {
        int64_t left = m.records - first;
        bool has_slack = m.pitch == m.classes && (left - LANES) * m.classes >= LANES;
        /* Last classes first: what a store runs on into is then always written again. */
        for (int64_t k = size < LANES ? 0 : (m.classes - 1) & -LANES; k >= 0; k -= LANES) {
            int width = (int)fl_min(m.classes - k, LANES);
            real *row = m.data + first * m.pitch + k,
                 *strip = strips + first * m.classes + k * LANES;
            if (has_slack || (width == LANES && left >= LANES))
                move_block(row, m.pitch, left, strip, width, size, regroup, false, way);
            else
                move_block(row, m.pitch, left, strip, width, size, regroup, true, way);
        }
    }
}

FL_INLINE void move_matrix(const matrix *m, real *strips, direction way) {
    int64_t width = m->pitch == m->classes ? m->classes : LANES;
    if (!m->by_record)
        move_columns(*m, strips, way);
    else if (LANES > 2 && width <= 2)
        move_rows_in_blocks(*m, strips, 2, way);
    else if (LANES > 4 && width <= 4)
        move_rows_in_blocks(*m, strips, 4, way);
    else if (LANES > 8 && width <= 8)
        move_rows_in_blocks(*m, strips, 8, way);
    else
        move_rows_in_blocks(*m, strips, LANES, way);
}

void matrix_to_strips(const matrix *from, real *strips) { move_matrix(from, strips, TO_STRIPS); }

void strips_to_matrix(const matrix *to, const real *strips) {
    move_matrix(to, (real *)strips, TO_MATRIX);
}
