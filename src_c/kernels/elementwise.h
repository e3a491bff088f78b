/* What a likelihood with one loss per element builds on.
 *
 * It writes its formula as an `elementwise_likelihood`, wraps that in a kernel with
 * `elementwise_loop`, and hands the kernel to `run_elementwise`, which sees to types, strides,
 * broadcasts, weights, reductions and threads. */
#ifndef FL_KERNELS_ELEMENTWISE_H
#define FL_KERNELS_ELEMENTWISE_H

#include "kernels/access.h"
#include "runtime/grid.h"
#include "runtime/reduce.h"
#include "simd/accumulate.h"

#define LAST_PARAMETER (FL_MAX_PARAMETERS - 1)
#define PROLOGUE_VALUES 3

typedef struct {
    vreal value[PROLOGUE_VALUES];
    vmask refused;
} element_prologue;

typedef struct {
    vreal loss, gradient[FL_MAX_PARAMETERS];
} element_terms;

typedef struct {
    /* The work on the last parameter alone, which is done once where that is broadcast.
     *
     * A tile is first tried with `careful` false. The prologue may then assume ordinary values and
     * refuse the others, which makes the tile start again. What it refuses when it is careful is
     * outside the likelihood's domain. */
    element_prologue (*prologue)(vreal last_parameter, const void *constants, bool careful);
    element_terms (*formula)(vreal target, const vreal *other_parameters, const vreal *prologue,
                             const void *constants, bool careful);
    const void *constants;
    /* Optional: a quicker prologue for ELEMENTWISE_GROUP vectors whose losses are only added up, so
     * that a term may move from one to another. It returns false to decline. */
    bool (*joint_prologue)(const vreal *last_parameter, element_prologue *results,
                           const void *constants);
} elementwise_likelihood;

enum {
    PARAMETER, /* first, so that the grid follows it: its gradient usually lies the same way */
    TARGET = PARAMETER + FL_MAX_PARAMETERS,
    WEIGHT,
    LOSSES,
    GRADIENT,
    OPERAND_COUNT = GRADIENT + FL_MAX_PARAMETERS,
};
_Static_assert(OPERAND_COUNT <= FL_MAX_OPERANDS, "the grid holds too few operands");

#define MAX_TILE (32768 / (int)sizeof(real))
#define CACHE_PITCH (MAX_TILE + 3 * LANES)
#define ELEMENTWISE_GROUP 4
#define UNIFORM_LENGTH (ELEMENTWISE_GROUP * LANES)

typedef struct {
    char *data;
    vector_access access;
    int64_t stride; /* in bytes; if 0, `data` is UNIFORM_LENGTH copies of an input's one value */
} tile_array;

typedef struct {
    enum { CACHE_EMPTY, CACHE_FILLED, CACHE_REFUSED } state;
    FL_ALIGNED real values[PROLOGUE_VALUES * CACHE_PITCH];
} prologue_cache;

/* Each kind has a loop of its own, without the branches that it does not need. */
typedef enum {
    ANY_TILE,
    PACKED_TILE,
    PACKED_TRAINING, /* unweighted, with the loss totalled and every gradient stored */
} tile_kind;

typedef struct {
    int64_t length;
    tile_array array[OPERAND_COUNT]; /* the weight and the outputs may have no data */
    bool has_gradients, totals_loss, totals_gradient[FL_MAX_PARAMETERS];
    tile_kind kind;
    real gradient_factor;
    prologue_cache *cache; /* NULL unless the last parameter repeats, and is PACKED */
} elementwise_tile;

/* Adds a totalled loss to sums[0], and a totalled gradient p to sums[1 + p]. False if an element
 * that is not skipped is invalid, or a weight is not finite. */
typedef bool elementwise_kernel(const elementwise_tile *tile, const void *options, fl_sum *sums);

#define run_elementwise FL_VARIANT(fl_run_elementwise)
fl_status run_elementwise(const fl_elementwise_problem *problem, elementwise_kernel *kernel,
                          const void *options, fl_status if_invalid, double *loss);

#include "kernels/elementwise/loop.h"

#endif
