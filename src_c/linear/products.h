/* A panel's matrix products, for one task's range of the classes. With G the logits' gradient:
 *
 *   logits = hidden weight' + bias      d_hidden = G weight      d_weight = G' hidden
 *
 * Both gradients are computed for one tile of G before the next, so G is read from memory once. */
#ifndef FL_LINEAR_PRODUCTS_H
#define FL_LINEAR_PRODUCTS_H

#include <limits.h>
#include <stdlib.h>

#include "linear/panel.h"
#include "runtime/blas.h"
#include "runtime/parallel.h"
#include "runtime/system.h"

#define TILE_FEATURES (FL_SCRATCH_BYTES / (int64_t)sizeof(real) / MAX_TILE_CLASSES)
_Static_assert(TILE_FEATURES <= MAX_TILE_CLASSES, "a tile's row must fit load_misaligned");

typedef struct {
    const real *data;
    int64_t step;
    bool is_transposed;
} matrix;

typedef struct {
    int64_t first, count;
} span;

static inline matrix transposed(matrix m) { return (matrix){m.data, m.step, !m.is_transposed}; }

/* c (m x n) = a (m x k) b (k x n), or c += that. */
static inline void multiply(matrix a, matrix b, real *c, int64_t c_step, int64_t m, int64_t n,
                            int64_t k, bool adds) {
    fl_gemm(&(fl_gemm_args){.is_double = FL_REAL_BITS == 64,
                            .transpose_a = a.is_transposed,
                            .transpose_b = b.is_transposed,
                            .m = m,
                            .n = n,
                            .k = k,
                            .alpha = 1,
                            .beta = adds,
                            .a = a.data,
                            .b = b.data,
                            .c = c,
                            .lda = a.step,
                            .ldb = b.step,
                            .ldc = c_step});
}

/* sum = the sum of `count` rows, or sum += that. `sum` may be the first row. */
static inline void sum_rows(real *sum, const real *rows, int64_t count, int64_t step,
                            int64_t length, bool adds) {
    EACH_VECTOR(at, lanes, length, {
        vreal total = V_ZERO;
        for (int64_t i = 0; i < count; i++) total += v_load_first(rows + i * step + at, lanes);
        v_store_first(sum + at, adds ? total + v_load_first(sum + at, lanes) : total, lanes);
    });
}

/* A weight mapped from a checkpoint file can start at any byte, so each of its rows goes through an
 * aligned buffer. */
static inline void load_misaligned(const char *data, fl_dtype dtype, int64_t rows,
                                   int64_t row_stride, int64_t length, int64_t stride, real *tile) {
    const int64_t size = fl_itemsize(dtype), piece = stride == size ? length : 1;
    FL_ALIGNED char buffer[MAX_TILE_CLASSES * sizeof(double)];
    for (int64_t row = 0; row < rows; row++, data += row_stride, tile += length) {
        char *bytes = dtype == REAL_DTYPE ? (char *)tile : buffer;
        for (int64_t i = 0; i < length; i += piece)
            memcpy(bytes + i * size, data + i * stride, (size_t)(piece * size));
        fl_box box;
        if (bytes == buffer) load_box(matrix_box(&box, buffer, dtype, length, size, 1, 0, 1), tile);
    }
}

/* The weight matrix in place, if BLAS can read it there, and otherwise a copy in scratch. */
static inline matrix weight_tile(const fl_array *weight, span classes, span features) {
    const int64_t *strides = weight->strides, size = sizeof(real);
    const char *data = (char *)weight->data + classes.first * strides[0];
    data += features.first * strides[1];
    const int inner = llabs(strides[0]) < llabs(strides[1]) ? 0 : 1;
    const int64_t length = inner ? features.count : classes.count, step = strides[!inner] / size;
    const int64_t rows = inner ? classes.count : features.count;
    fl_box box;
    if ((uintptr_t)data % (uintptr_t)fl_itemsize(weight->dtype))
        load_misaligned(data, weight->dtype, rows, strides[!inner], length, strides[inner],
                        fl_scratch());
    else if (weight->dtype == REAL_DTYPE && strides[inner] == size && step >= length &&
             step <= INT_MAX)
        return (matrix){(const real *)data, step, !inner};
    else
        load_box(matrix_box(&box, data, weight->dtype, rows, strides[!inner], length,
                            strides[inner], length),
                 fl_scratch());
    return (matrix){fl_scratch(), length, !inner};
}

/* Cuts first .. end - 1 into as few nearly equal pieces of at most `most` as possible, and returns
 * the first piece. */
static inline span next_piece(int64_t first, int64_t end, int64_t most) {
    int64_t left = end - first;
    if (left <= most) return (span){first, left};
    return (span){first, round_up_to_lanes(fl_ceil_div(left, fl_ceil_div(left, most)))};
}

#define EACH_PIECE(piece, begin, end, most)                                                        \
    for (span piece = next_piece(begin, end, most); piece.count > 0;                               \
         piece = next_piece(piece.first + piece.count, end, most))

/* Each task's classes start on a cache line, to avoid false sharing. */
static inline int64_t part_start(const linear_plan *plan, int64_t part) {
    int64_t start = fl_part_start(plan->classes, plan->parts, part);
    return part == plan->parts ? start : start & -(64 / (int64_t)sizeof(real));
}

static void make_logits(void *context, int64_t part) {
    const panel *p = context;
    const linear_plan *plan = p->plan;
    const fl_array *bias = &plan->problem->bias;
    EACH_PIECE(classes, part_start(plan, part), part_start(plan, part + 1), plan->tile_classes) {
        real *logits = p->logits + classes.first;
        if (bias->data) {
            fl_box box;
            matrix_box(&box, (char *)bias->data + classes.first * bias->strides[0], bias->dtype,
                       p->rows, 0, classes.count, bias->strides[0], plan->logits_step);
            load_box(&box, logits);
        } else if (plan->features == 0) {
            for (int64_t i = 0; i < p->rows; i++)
                memset(logits + i * plan->logits_step, 0, (size_t)classes.count * sizeof(real));
        }
        EACH_PIECE(features, 0, plan->features, TILE_FEATURES) {
            matrix hidden = {p->hidden + features.first, plan->features, false};
            if (plan->transposes_hidden)
                hidden = (matrix){p->hidden_columns + features.first * p->rows, p->rows, true};
            multiply(hidden, transposed(weight_tile(&plan->problem->weight, classes, features)),
                     logits, plan->logits_step, p->rows, classes.count, features.count,
                     bias->data || features.first > 0);
        }
    }
}

static void propagate_gradient(void *context, int64_t part) {
    const panel *p = context;
    const linear_plan *plan = p->plan;
    const int64_t width = plan->features, begin = part_start(plan, part);
    EACH_PIECE(classes, begin, part_start(plan, part + 1), plan->tile_classes) {
        matrix gradient = {p->logits + classes.first, plan->logits_step, false};
        EACH_PIECE(features, 0, p->d_hidden ? width : 0, TILE_FEATURES) {
            multiply(gradient, weight_tile(&plan->problem->weight, classes, features),
                     p->d_hidden + part * p->rows * width + features.first, width, p->rows,
                     features.count, classes.count, classes.first > begin);
        }
        if (p->d_weight)
            multiply(transposed(gradient), (matrix){p->hidden, width, false},
                     p->d_weight + classes.first * width, width, classes.count, width, p->rows,
                     !p->is_first);
        if (p->d_bias)
            sum_rows(p->d_bias + classes.first, gradient.data, p->rows, gradient.step,
                     classes.count, !p->is_first);
    }
}

#endif
