#include "arrays/transpose.h"

#include "arrays/grid.h"
#include "simd/shuffle.h"

typedef enum { TO_COLUMNS, TO_ROWS } direction;

/* With few columns, one vector carries `rows` packed rows. This permutation takes it from row order
 * to column order, or back. */
FL_INLINE vbits regrouping(int columns, int rows, direction way) {
    if (way == TO_COLUMNS) return (LANE_NUMBERS % rows * columns + LANE_NUMBERS / rows) % LANES;
    vbits row = LANE_NUMBERS * (real_bits)(256 / columns + 1) >> 8; /* lane / columns */
    return ((LANE_NUMBERS - row * columns) * rows + row) % LANES;
}

/* Whether a vector may extend past the end of a row into the next. A small gap between rows may be
 * read, but not written. */
FL_INLINE bool is_dense(matrix m, direction way) {
    return m.pitch == m.columns || (way == TO_COLUMNS && m.pitch > m.columns && m.pitch <= LANES);
}

/* Returns *p and advances it. */
FL_INLINE real *take(real **p, int64_t step) {
    real *taken = as_base(*p);
    *p = taken + step;
    return taken;
}

/* Transposes up to LANES rows by LANES columns, using `size` vectors. Unless `exact`, there are
 * LANES rows, and loads and stores are whole vectors, which may extend into later rows. */
FL_INLINE void move_square(matrix m, column_vectors c, int size, vbits regroup, bool exact,
                           direction way) {
    const int rows = LANES / size, width = (int)m.columns;
    const int height = exact && !c.is_padded ? (int)m.rows : LANES;
    vreal v[LANES];
    if (way == TO_ROWS) {
        FL_UNROLL
        for (int k = 0; k < size; k++)
            v[k] = k < width ? v_load_first(take(&c.data, c.column_step), height) : V_ZERO;
        v_transpose(v, size);
    }
    FL_UNROLL
    for (int j = 0; j < size; j++) {
        int present = (int)fl_min(m.rows - j * rows, rows);
        int count = !exact ? LANES : present > 0 ? (present - 1) * (int)m.pitch + width : 0;
        real *at = take(&m.data, rows * m.pitch);
        if (way == TO_COLUMNS) {
            v[j] = count > 0 ? v_load_first(at, count) : V_ZERO;
            if (rows > 1) v[j] = v_permute(v[j], regroup);
        } else if (count > 0) {
            v_store_first(at, rows > 1 ? v_permute(v[j], regroup) : v[j], count);
        }
    }
    if (way == TO_COLUMNS) {
        v_transpose(v, size);
        FL_UNROLL
        for (int k = 0; k < size; k++)
            if (k < width) v_store_first(take(&c.data, c.column_step), v[k], height);
    }
}

FL_INLINE void move_squares(const matrix m, const column_vectors c, int size, direction way) {
    vbits regroup = size < LANES ? regrouping((int)m.pitch, LANES / size, way) : LANE_NUMBERS;
    /* Whole vectors reach `overrun` elements past a square's last row. They are used for the first
     * `with_slack` rows, where that stays inside the matrix. */
    const int64_t overrun =
        (m.columns - 1) / LANES * LANES + LANES - (LANES / size - 1) * m.pitch - m.columns;
    int64_t with_slack = is_dense(m, way) ? m.rows & -LANES : 0;
    while (with_slack > 0 && (m.rows - with_slack) * m.pitch < overrun) with_slack -= LANES;
    /* Last columns first, so that whatever a store spills into the next row is overwritten
     * later. */
    for (int64_t k = size < LANES ? 0 : (m.columns - 1) & -LANES; k >= 0; k -= LANES) {
        matrix square = {m.data + k, m.pitch, LANES, fl_min(m.columns - k, LANES)};
        column_vectors vectors = c;
        vectors.data += k * c.column_step;
        const int64_t whole = square.columns == LANES ? m.rows & -LANES : with_slack;
        int64_t first = 0;
        for (; first < whole; first += LANES) {
            move_square(square, vectors, size, regroup, false, way);
            square.data += LANES * m.pitch;
            vectors.data += c.vector_step;
        }
        for (; first < m.rows; first += LANES) {
            square.rows = fl_min(m.rows - first, LANES);
            square.data = m.data + first * m.pitch + k;
            move_square(square, vectors, size, regroup, true, way);
            vectors.data += c.vector_step;
        }
    }
}

FL_INLINE void move_matrix(const matrix *m, const column_vectors *c, direction way) {
    int64_t width = is_dense(*m, way) ? m->pitch : LANES;
    if (LANES > 2 && width <= 2)
        move_squares(*m, *c, 2, way);
    else if (LANES > 4 && width <= 4)
        move_squares(*m, *c, 4, way);
    else if (LANES > 8 && width <= 8)
        move_squares(*m, *c, 8, way);
    else
        move_squares(*m, *c, LANES, way);
}

void rows_to_columns(const matrix *from, const column_vectors *to) {
    move_matrix(from, to, TO_COLUMNS);
}

void columns_to_rows(const column_vectors *from, const matrix *to) {
    move_matrix(to, from, TO_ROWS);
}
