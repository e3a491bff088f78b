/* What a likelihood with one loss per element builds on.
 *
 * It writes its formula as an `element_formula`, wraps that in a kernel with `elementwise_loop`,
 * and hands the kernel to `run_elementwise`, which sees to types, strides, broadcasts, weights,
 * reductions and threads. */
#ifndef FL_KERNELS_ELEMENTWISE_H
#define FL_KERNELS_ELEMENTWISE_H

#include "kernels/access.h"
#include "runtime/grid.h"
#include "runtime/reduce.h"
#include "simd/accumulate.h"

#define LAST_PARAMETER (FL_MAX_PARAMETERS - 1)

typedef struct {
    vreal loss, gradient[FL_MAX_PARAMETERS];
    vmask refused;
} element_terms;

/* A tile is first tried with `careful` false. The formula may then assume ordinary values, and
 * refuse the others; if it does, the tile is done again. What it refuses when it is careful is
 * outside the likelihood's domain. */
typedef element_terms element_formula(vreal target, const vreal *parameter, const void *constants,
                                      bool careful);

typedef struct {
    void *data;
    vector_access access; /* PACKED unless the length is a multiple of LANES */
} tile_array;

typedef struct {
    int64_t length;
    tile_array target, parameter[FL_MAX_PARAMETERS];
    bool last_is_uniform; /* the last parameter is one real, so work on it alone is done once */
    const real *weight;   /* this and the outputs' data may be NULL */
    tile_array losses, gradient[FL_MAX_PARAMETERS];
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
    elementwise_tile tile;
    element_formula *formula;
    const void *constants;
    bool careful, hoists_last;
    vreal last; /* the last parameter, if it is uniform */
    wide_sum loss, gradient[FL_MAX_PARAMETERS];
    vmask refused;
} elementwise_sweep;

#define ELEMENTWISE_GROUP (GROUP / 2)
#define EACH_PARAMETER(p) EACH_IN_GROUP(p, FL_MAX_PARAMETERS)

FL_INLINE void load_group(tile_array array, int64_t at, int vectors, int count, vreal *v) {
    WITH_CONSTANT_ACCESS(array.access, access,
                         EACH_IN_GROUP(i, vectors) v[i] =
                             v_load_by(access, array.data, at + i * LANES, count));
}

FL_INLINE void store_group(tile_array array, int64_t at, int vectors, int count, const vreal *v) {
    WITH_CONSTANT_ACCESS(array.access, access,
                         EACH_IN_GROUP(i, vectors)
                             v_store_by(access, array.data, at + i * LANES, v[i], count));
}

/* `vectors` vectors of `count` lanes each. */
FL_INLINE void elementwise_step(elementwise_sweep *sweep, int64_t at, int vectors, int count) {
    const elementwise_tile *tile = &sweep->tile;
    vreal target[ELEMENTWISE_GROUP], given[FL_MAX_PARAMETERS][ELEMENTWISE_GROUP];
    load_group(tile->target, at, vectors, count, target);
    EACH_PARAMETER(p) {
        if (p == LAST_PARAMETER &&
            (sweep->hoists_last || (sweep->careful && tile->last_is_uniform)))
            EACH_IN_GROUP(i, vectors) given[p][i] = sweep->last;
        else
            load_group(tile->parameter[p], at, vectors, count, given[p]);
    }
    element_terms terms[ELEMENTWISE_GROUP];
    EACH_IN_GROUP(i, vectors) {
        vreal parameter[FL_MAX_PARAMETERS];
        EACH_PARAMETER(p) parameter[p] = given[p][i];
        terms[i] = sweep->formula(target[i], parameter, sweep->constants, sweep->careful);
    }

    if (tile->weight || count < LANES) {
        EACH_IN_GROUP(i, vectors) {
            vreal weight = tile->weight ? v_load_first(tile->weight + at + i * LANES, count)
                                        : v_fill_rest(v_splat(1), count, V_ZERO);
            vmask live = v_nonzero(weight);
            terms[i].refused &= live;
            terms[i].loss = v_keep(live, weight * terms[i].loss);
            weight *= tile->gradient_factor;
            EACH_PARAMETER(p) terms[i].gradient[p] = v_keep(live, weight * terms[i].gradient[p]);
        }
    } else {
        EACH_IN_GROUP(i, vectors) EACH_PARAMETER(p) terms[i].gradient[p] *= tile->gradient_factor;
    }
    EACH_IN_GROUP(i, vectors) {
        sweep->refused |= terms[i].refused;
        wide_sum_add(&sweep->loss, terms[i].loss);
    }
    vreal result[ELEMENTWISE_GROUP];
    if (tile->losses.data) {
        EACH_IN_GROUP(i, vectors) result[i] = terms[i].loss;
        store_group(tile->losses, at, vectors, count, result);
    }
    EACH_PARAMETER(p) {
        if (tile->gradient[p].data) {
            EACH_IN_GROUP(i, vectors) result[i] = terms[i].gradient[p];
            store_group(tile->gradient[p], at, vectors, count, result);
        } else if (tile->totals_gradient[p]) {
            EACH_IN_GROUP(i, vectors) wide_sum_add(&sweep->gradient[p], terms[i].gradient[p]);
        }
    }
}

FL_INLINE bool elementwise_try(const elementwise_tile *tile, element_formula *formula,
                               const void *constants, bool careful, bool hoists_last,
                               fl_sum *sums) {
    elementwise_sweep sweep = {*tile, formula, constants, careful, hoists_last, .last = V_ZERO};
    if (tile->last_is_uniform)
        sweep.last = v_splat(*(const real *)tile->parameter[LAST_PARAMETER].data);
    const int64_t length = tile->length, step = ELEMENTWISE_GROUP * LANES;
    fl_sum found[FL_MAX_SUMS] = {{0}};
    for (int64_t at = 0; at < length;) {
        int64_t end = fl_min(at + WIDE_SUM_CHUNK * LANES, length);
        for (; !careful && at + step <= end; at += step)
            elementwise_step(&sweep, at, ELEMENTWISE_GROUP, LANES);
        for (; at < end; at += LANES) elementwise_step(&sweep, at, 1, (int)fl_min(end - at, LANES));
        wide_sum_settle(&sweep.loss, &found[0]);
        EACH_PARAMETER(p) {
            if (sweep.tile.totals_gradient[p]) wide_sum_settle(&sweep.gradient[p], &found[1 + p]);
        }
    }
    if (v_any(sweep.refused)) return false;
    fl_sum_add(&sums[0], fl_sum_value(found[0]));
    EACH_PARAMETER(p) {
        if (sweep.tile.totals_gradient[p]) fl_sum_add(&sums[1 + p], fl_sum_value(found[1 + p]));
    }
    return true;
}

FL_INLINE bool elementwise_loop(const elementwise_tile *tile, element_formula *formula,
                                const void *constants, fl_sum *sums) {
    bool done = tile->last_is_uniform
                    ? elementwise_try(tile, formula, constants, false, true, sums)
                    : elementwise_try(tile, formula, constants, false, false, sums);
    return done || elementwise_try(tile, formula, constants, true, false, sums);
}

#endif
