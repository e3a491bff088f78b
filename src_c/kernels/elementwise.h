/* What a likelihood with one loss per element builds on.
 *
 * It writes its formula as an `element_formula`, wraps that in a kernel with `elementwise_loop`,
 * and hands the kernel to `run_elementwise`, which sees to types, strides, broadcasts, weights,
 * reductions and threads. */
#ifndef FL_KERNELS_ELEMENTWISE_H
#define FL_KERNELS_ELEMENTWISE_H

#include "fastlik.h"
#include "simd/accumulate.h"

#define LAST_PARAMETER (FL_MAX_PARAMETERS - 1)

typedef struct {
    vreal loss, gradient[FL_MAX_PARAMETERS];
    vmask invalid; /* outside the likelihood's domain */
} element_terms;

typedef element_terms element_formula(vreal target, const vreal *parameter, const void *constants);

/* Packed arrays of one length. */
typedef struct {
    int64_t length;
    const real *target, *parameter[FL_MAX_PARAMETERS];
    bool last_is_uniform; /* the last parameter has one value, so work on it alone is done once */
    const real *weight;   /* this and the outputs may be NULL */
    real *losses, *gradient[FL_MAX_PARAMETERS];
    bool totals_gradient[FL_MAX_PARAMETERS]; /* sum it rather than store it */
    real gradient_factor;
} elementwise_tile;

/* Adds the weighted loss to sums[0], and a totalled gradient p to sums[1 + p]. False if an element
 * that is not skipped is invalid. */
typedef bool elementwise_kernel(const elementwise_tile *tile, const void *options, fl_sum *sums);

#define run_elementwise FL_VARIANT(fl_run_elementwise)
fl_status run_elementwise(const fl_elementwise_problem *problem, elementwise_kernel *kernel,
                          const void *options, fl_status if_invalid, double *loss);

typedef struct {
    wide_sum loss, gradient[FL_MAX_PARAMETERS];
    vmask invalid;
} elementwise_tally;

FL_INLINE void elementwise_step(const elementwise_tile *tile, int64_t at, int count,
                                const vreal *uniform, element_formula *formula,
                                const void *constants, elementwise_tally *tally) {
    vreal parameter[FL_MAX_PARAMETERS];
    FL_UNROLL
    for (int p = 0; p < FL_MAX_PARAMETERS; p++)
        parameter[p] = uniform && p == LAST_PARAMETER
                           ? *uniform
                           : v_load_first(tile->parameter[p] + at, count);
    element_terms terms = formula(v_load_first(tile->target + at, count), parameter, constants);

    if (tile->weight || count < LANES) {
        vreal weight = tile->weight ? v_load_first(tile->weight + at, count)
                                    : v_keep(v_first_lanes(count), v_splat(1));
        vmask live = v_nonzero(weight);
        terms.invalid &= live;
        terms.loss = v_keep(live, weight * terms.loss);
        FL_UNROLL
        for (int p = 0; p < FL_MAX_PARAMETERS; p++)
            terms.gradient[p] = v_keep(live, weight * tile->gradient_factor * terms.gradient[p]);
    } else {
        FL_UNROLL
        for (int p = 0; p < FL_MAX_PARAMETERS; p++) terms.gradient[p] *= tile->gradient_factor;
    }

    tally->invalid |= terms.invalid;
    wide_sum_add(&tally->loss, terms.loss);
    if (tile->losses) v_store_first(tile->losses + at, terms.loss, count);
    FL_UNROLL
    for (int p = 0; p < FL_MAX_PARAMETERS; p++) {
        if (tile->gradient[p])
            v_store_first(tile->gradient[p] + at, terms.gradient[p], count);
        else if (tile->totals_gradient[p])
            wide_sum_add(&tally->gradient[p], terms.gradient[p]);
    }
}

FL_INLINE void elementwise_settle(const elementwise_tile *tile, elementwise_tally *tally,
                                  fl_sum *sums) {
    wide_sum_settle(&tally->loss, &sums[0]);
    FL_UNROLL
    for (int p = 0; p < FL_MAX_PARAMETERS; p++)
        if (tile->totals_gradient[p]) wide_sum_settle(&tally->gradient[p], &sums[1 + p]);
}

FL_INLINE bool elementwise_sweep(const elementwise_tile tile, const vreal *uniform,
                                 element_formula *formula, const void *constants, fl_sum *sums) {
    elementwise_tally tally = {0};
    for (int64_t start = 0; start < tile.length; start += WIDE_SUM_CHUNK * LANES) {
        int64_t length = tile.length - start;
        if (length > WIDE_SUM_CHUNK * LANES) length = WIDE_SUM_CHUNK * LANES;
        EACH_VECTOR(
            at, count, length,
            elementwise_step(&tile, start + at, count, uniform, formula, constants, &tally));
        elementwise_settle(&tile, &tally, sums);
    }
    return !v_any(tally.invalid);
}

FL_INLINE bool elementwise_loop(const elementwise_tile *tile, element_formula *formula,
                                const void *constants, fl_sum *sums) {
    if (!tile->last_is_uniform) return elementwise_sweep(*tile, NULL, formula, constants, sums);
    vreal uniform = v_splat(*tile->parameter[LAST_PARAMETER]);
    return elementwise_sweep(*tile, &uniform, formula, constants, sums);
}

#endif
