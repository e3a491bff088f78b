/* The optimisers' rules, on one tile of a gradient that dense.c has just summed.
 *
 * Stepping tile by tile hides the memory traffic behind the next tile's arithmetic. That matters
 * most when other cores have read the weights, and each store must first take its line back. */
#ifndef FL_TRAIN_OPTIMIZER_H
#define FL_TRAIN_OPTIMIZER_H

#include "simd/simd.h"
#include "train/dense.h"

#define LINE (64 / (int)sizeof(real)) /* of the cache */

FL_INLINE real shrinkage_by(const fl_update *u, double decay) {
    const double lost = u->learning_rate * decay;
    return lost < 1 ? 1 - lost : 0;
}

FL_INLINE void update_tile_with(fl_optimizer optimizer, const fl_update *u, real *tile,
                                int64_t first_row, int64_t column, int rows, int vectors) {
    const real momentum = FL_MOMENTUM;
    const real first_gain = 1 - FL_MOMENTUM, second_gain = 1 - FL_SQUARES_MOMENTUM;
    const real scale = u->gradient_scale, rate = u->rate, epsilon = u->epsilon;
    const real usual_shrinkage = shrinkage_by(u, u->decay);
    const double *row_decays = u->row_decays;
    real *w = u->parameters, *m = u->first_moments, *v = u->second_moments;
    const int64_t stride = u->stride, corner = first_row * stride + column;

    real *entry = tile;
    for (int i = 0; i < rows; i++) {
        const int64_t row = first_row + i;
        real shrinkage = row < u->weight_rows ? usual_shrinkage : 1;
        if (__builtin_expect(row_decays != NULL, 0) && row < u->weight_rows)
            shrinkage = shrinkage_by(u, row_decays[row]);
        for (int j = 0; j < vectors; j++, entry += LANES) {
            const int64_t at = corner + i * stride + j * LANES;
            vreal g = v_load(entry) * scale, first = v_load(m + at), direction;
            if (optimizer == FL_SUM_GRADIENTS) {
                v_store(m + at, first + g);
                continue;
            }
            if (optimizer == FL_SGD) {
                direction = first = momentum * first + g;
            } else {
                vreal second = v_load(v + at);
                first += first_gain * (g - first);
                second += second_gain * (g * g - second);
                v_store(v + at, second);
                direction = first / (v_sqrt(second) + epsilon);
            }
            v_store(m + at, first);
            v_store(entry, v_load(w + at) * shrinkage - rate * direction);
        }
    }
    if (optimizer == FL_SUM_GRADIENTS) return;
    /* Last, so that these slow stores can wait in the store queue with none behind them. */
    FL_UNROLL
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < vectors; j++, tile += LANES)
            v_store(w + corner + i * stride + j * LANES, v_load(tile));
}

/* One row of a tile's parameters and moments. */
FL_INLINE void prefetch_for_update(const fl_update *u, int64_t row, int64_t column, int vectors) {
    const int64_t at = row * u->stride + column;
    FL_UNROLL
    for (int j = 0; j < vectors * LANES; j += LINE) {
        __builtin_prefetch((real *)u->parameters + at + j);
        __builtin_prefetch((real *)u->first_moments + at + j);
        __builtin_prefetch((real *)u->second_moments + at + j);
    }
}

/* `gradient` is dense, `rows` by `vectors`, and is overwritten. */
FL_NOINLINE void update_tile(const fl_update *u, real *gradient, int64_t row, int64_t column,
                             int rows, int vectors) {
    if (u->optimizer == FL_ADAM)
        update_tile_with(FL_ADAM, u, gradient, row, column, rows, vectors);
    else if (u->optimizer == FL_SGD)
        update_tile_with(FL_SGD, u, gradient, row, column, rows, vectors);
    else
        update_tile_with(FL_SUM_GRADIENTS, u, gradient, row, column, rows, vectors);
}

#endif
