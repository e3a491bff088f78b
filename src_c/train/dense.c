/* Matrix products, a register tile at a time.
 *
 * The trainer lays out its own matrices, with rows padded to whole vectors and to strides that
 * spread over the cache's sets. So unlike BLAS this needs no packing and no tail along a row, and
 * it applies the activation before the tile leaves the registers. */
#include "train/dense.h"

#include "simd/exp.h"
#include "simd/shuffle.h"
#include "train/optimizer.h"

/* A tile's sums, one row of B and one broadcast element of A fill the registers. A narrower tile is
 * taller, since two FMA units with a latency of four need eight independent sums. */
#define TILE_VECTORS (FL_VECTOR_REGISTERS / 8)
#define TILE_ROWS 6
#define NARROW_TILE_ROWS 8
#define MAX_DEPTH 1280 /* so many rows of B, one tile wide, stay in the second-level cache */

/* With t = exp(-2|x|), tanh|x| = (1 - t) / (1 + t). The error is about one ULP of 1. */
FL_INLINE vreal v_tanh(vreal x) {
    vreal t = v_exp_nonpositive(-2 * v_abs(x)), magnitude = (1 - t) / (1 + t);
    return v_select(v_less(x, V_ZERO), -magnitude, magnitude);
}

/* Out of line: it would crowd the tile's sums out of the registers. */
FL_NOINLINE void finish_tanh(const fl_product *p, int64_t corner, int rows, int vectors) {
    for (int i = 0; i < rows; i++) {
        for (int j = 0; j < vectors; j++) {
            int64_t at = corner + i * p->c_stride + j * LANES;
            vreal x = v_load((real *)p->c + at);
            if (p->finish == FL_FINISH_TANH) {
                x = v_tanh(x);
            } else {
                vreal y = v_load((const real *)p->activations + at);
                x *= 1 - y * y;
            }
            v_store((real *)p->c + at, x);
        }
    }
}

/* Runs the statement for each sum of the tile, with `at` its offset in C. */
#define EACH_SUM(...)                                                                              \
    FL_UNROLL                                                                                      \
    for (int i = 0; i < rows; i++) {                                                               \
        FL_UNROLL                                                                                  \
        for (int j = 0; j < vectors; j++) {                                                        \
            const int64_t at = corner + i * c_stride + j * LANES;                                  \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    }

/* A column of cache lines, one for each step along k. */
typedef struct {
    const real *line;
    int64_t stride;
} strip;

/* What a tile fetches for those that follow. No hardware prefetcher sees a walk down the next panel
 * of B coming, nor down the next columns of a transposed A. */
FL_INLINE strip strip_ahead(const fl_product *p, int64_t tile, int64_t row, int64_t column) {
    if (tile * LINE < TILE_VECTORS * LANES)
        return (strip){(const real *)p->b + column + TILE_VECTORS * LANES + tile * LINE,
                       p->b_stride};
    if (p->a_row_stride == 1)
        return (strip){(const real *)p->a + row + TILE_ROWS + LINE - 1, p->a_column_stride};
    return (strip){p->a, 0};
}

FL_INLINE void multiply_tile(const fl_product *p, int64_t row, int64_t column, int rows,
                             int vectors) {
    const int64_t a_row_stride = p->a_row_stride, a_column_stride = p->a_column_stride;
    const int64_t b_stride = p->b_stride, c_stride = p->c_stride, corner = row * c_stride + column;
    const real *a = (const real *)p->a + row * a_row_stride, *b = (const real *)p->b + column;
    const real *activations = p->activations;
    real *c = p->c;

    vreal sums[NARROW_TILE_ROWS][TILE_VECTORS];
    if (p->adds_to_c) {
        EACH_SUM(sums[i][j] = v_load(c + at));
    } else {
        EACH_SUM((void)at, sums[i][j] = V_ZERO);
    }
    const bool is_full = rows == TILE_ROWS && vectors == TILE_VECTORS;
    strip ahead = strip_ahead(p, row / TILE_ROWS, row, column);
    /* An update's memory is fetched a row at a time, between stretches of the sum. */
    const bool fetches = is_full && p->finish == FL_FINISH_UPDATE;
    const int64_t stretch = fetches ? p->k / rows + 1 : p->k;
    for (int64_t left = p->k, fetched = row; left > 0; left -= stretch) {
        if (fetches) prefetch_for_update(p->update, fetched++, column, vectors);
        for (int64_t steps = left < stretch ? left : stretch; steps > 0; steps--) {
            if (is_full) __builtin_prefetch(ahead.line);
            EACH_SUM((void)at, sums[i][j] += a[i * a_row_stride] * v_load(b + j * LANES));
            a += a_column_stride, b += b_stride, ahead.line += ahead.stride;
        }
    }
    if (p->finish == FL_FINISH_RELU) {
        EACH_SUM(v_store(c + at, v_max(V_ZERO, sums[i][j])));
    } else if (p->finish == FL_FINISH_RELU_SLOPE) {
        EACH_SUM(v_store(c + at, v_keep(v_nonzero(v_load(activations + at)), sums[i][j])));
    } else if (p->finish == FL_FINISH_UPDATE) {
        FL_ALIGNED real gradient[TILE_ROWS * TILE_VECTORS * LANES];
        EACH_SUM((void)at, v_store(gradient + (i * vectors + j) * LANES, sums[i][j]));
        update_tile(p->update, gradient, row, column, rows, vectors);
    } else {
        EACH_SUM(v_store(c + at, sums[i][j]));
        if (p->finish != FL_FINISH_AS_IS) finish_tanh(p, corner, rows, vectors);
    }
}

/* All the rows of C, `vectors` wide. */
FL_INLINE void multiply_panel(const fl_product *p, int64_t column, int vectors) {
    const int rows = vectors == 1 ? NARROW_TILE_ROWS : TILE_ROWS;
    int64_t row = 0;
    for (; row + rows <= p->m; row += rows) multiply_tile(p, row, column, rows, vectors);
    const int64_t left = p->m - row;
    if (left & 4) multiply_tile(p, row, column, 4, vectors);
    if (left & 2) multiply_tile(p, row + (left & 4), column, 2, vectors);
    if (left & 1) multiply_tile(p, row + (left & 6), column, 1, vectors);
}

FL_INLINE vreal multiply_lanes(const real *a, const real *b, int64_t length) {
    vreal sum = V_ZERO, other = V_ZERO; /* two chains, which take turns */
    EACH_VECTOR(at, count, length, {
        const vreal next = other + v_load_first(a + at, count) * v_load_first(b + at, count);
        other = sum, sum = next;
    });
    return sum + other;
}

/* Lanes run along k, where most would be idle along a row of C. */
FL_NOINLINE void multiply_by_dots(const fl_product *p) {
    const int64_t n = p->n, k = p->k;
    FL_ALIGNED real columns[(LANES + FL_NARROW_SHARE - 1) / FL_NARROW_SHARE][MAX_DEPTH];
    for (int64_t j = 0; j < n; j++)
        for (int64_t i = 0; i < k; i++) columns[j][i] = ((const real *)p->b)[i * p->b_stride + j];
    EACH_VECTOR(row, rows, p->m, {
        const real *a = (const real *)p->a + row * p->a_row_stride;
        real *c = (real *)p->c + row * p->c_stride;
        for (int64_t j = 0; j < n; j++) {
            vreal sums[LANES];
            for (int i = 0; i < LANES; i++)
                sums[i] =
                    i < rows ? multiply_lanes(a + i * p->a_row_stride, columns[j], k) : V_ZERO;
            const vreal dots = v_fold_each(sums, FOLD_SUM);
            for (int i = 0; i < rows; i++)
                c[i * p->c_stride + j] = dots[i] + (p->adds_to_c ? c[i * p->c_stride + j] : 0);
        }
    });
}

static void multiply_panels(const fl_product *p) {
    if (p->n < LANES) {
        multiply_by_dots(p);
        return;
    }
    int64_t column = 0;
    for (; column + TILE_VECTORS * LANES <= p->n; column += TILE_VECTORS * LANES)
        multiply_panel(p, column, TILE_VECTORS);
    if (TILE_VECTORS > 2 && column + 2 * LANES <= p->n) {
        multiply_panel(p, column, 2);
        column += 2 * LANES;
    }
    if (column < p->n) multiply_panel(p, column, 1);
}

/* Subnormal results are flushed: a dead unit's moments would decay into them, and slow late epochs.
 */
static void multiply(const fl_product *product) {
    unsigned mode = begin_flush_to_zero();
    fl_product part = *product;
    for (; part.k > MAX_DEPTH; part.k -= MAX_DEPTH, part.adds_to_c = true) {
        fl_product slice = part;
        slice.k = MAX_DEPTH;
        slice.finish = FL_FINISH_AS_IS;
        multiply_panels(&slice);
        part.a = (const real *)part.a + MAX_DEPTH * part.a_column_stride;
        part.b = (const real *)part.b + MAX_DEPTH * part.b_stride;
    }
    multiply_panels(&part);
    end_flush_to_zero(mode);
}

static void transpose(const void *from, int64_t from_stride, void *to, int64_t to_stride,
                      int64_t rows, int64_t columns) {
    for (int64_t column = 0; column < columns; column += LANES) {
        for (int64_t row = 0; row < rows; row += LANES) {
            const real *source = (const real *)from + row * from_stride + column;
            real *destination = (real *)to + column * to_stride + row;
            vreal square[LANES];
            FL_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = row + i < rows ? v_load(source + i * from_stride) : V_ZERO;
            v_transpose(square, LANES);
            FL_UNROLL
            for (int i = 0; i < LANES; i++) v_store(destination + i * to_stride, square[i]);
        }
    }
}

const fl_dense_kernels FL_VARIANT(dense_kernels) = {LANES, multiply, transpose};
