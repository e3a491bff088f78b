/* The driver for a likelihood with one loss per element. It sees to types, strides, broadcasts,
 * weights, reductions and threads, and hands the likelihood's kernel a tile at a time. */
#ifndef FL_DRIVERS_ELEMENTWISE_H
#define FL_DRIVERS_ELEMENTWISE_H

#include "arrays/access.h"
#include "arrays/weights.h"
#include "drivers/formula.h"
#include "runtime/reduce.h"
#include "simd/accumulate.h"

enum {
    PARAMETERS, /* first, so that the grid follows it: its gradient usually lies the same way */
    TARGET = PARAMETERS + FL_MAX_PARAMETERS,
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
    FL_ALIGNED real values[MAX_PROLOGUE_VALUES * CACHE_PITCH];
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

/* Adds a totalled loss to sums[0], and a totalled gradient p to sums[1 + p]. FL_BAD_PARAMETER may
 * also stand for a weight that is not finite. */
typedef fl_status elementwise_kernel(const elementwise_tile *tile, const double *option,
                                     fl_sum *sums);

#define run_elementwise FL_VARIANT(fl_run_elementwise)
fl_status run_elementwise(const fl_elementwise_problem *problem, elementwise_kernel *kernel,
                          int parameters, double cost, double *loss);

#include "drivers/elementwise/loop.h"

#endif
