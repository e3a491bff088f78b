/* How a linear cross-entropy is cut up. The cuts depend on the sizes alone, and so do the bits.
 *
 * A gradient needs each row's whole logsumexp, so the logits are made a panel of whole rows at a
 * time. Threads share the work in one of two ways:
 *   parts    of a panel's classes. Each owns its rows of d_weight, and has its own sum of d_hidden.
 *   stripes  of the records, when the weight is small. Each has its own panel and its own sum of
 *            d_weight. */
#ifndef FL_LINEAR_PLAN_H
#define FL_LINEAR_PLAN_H

#include "arrays/grid.h"
#include "linear/linear.h"

#define MAX_TASKS 16 /* parts or stripes */
#define MAX_TILE_CLASSES 1024

/* BLAS repacks its operands, which a thin product never repays. OpenBLAS has kernels that read them
 * in place, for up to SMALL_PRODUCT multiplications, so thin problems are cut into tiles that
 * small. Those kernels are slow unless one operand runs along the output's rows or columns, which
 * `hidden weight'` lacks until `hidden` is transposed. */
#define SMALL_PRODUCT 1000000
#define THIN_ROWS 64         /* four vectors */
#define THIN_CLASSES 112     /* a narrower tile does worse than repacking */
#define TRANSPOSE_CLASSES 48 /* with fewer, transposing costs more than it saves */

enum { HIDDEN, LABELS, WEIGHTS, LOSSES, D_HIDDEN, OPERAND_COUNT };

typedef struct {
    const fl_linear_problem *problem;
    fl_array operand[OPERAND_COUNT];
    fl_grid records;
    int64_t classes, features;
    int64_t stripes, parts; /* one of them is 1 */
    int64_t panel_rows, tile_classes;
    bool transposes_hidden; /* for the logits' product */
    int64_t row_copies;     /* a panel's matrices of hidden's width: it, its transpose, d_hidden */
    int64_t logits_step;    /* elements between a panel's rows */
    int products;           /* 1 to 3 */
    double total_weight;
    bool skips_all; /* a mean with no weight at all */
} linear_plan;

/* A rough time for one product, on one thread. */
static inline double product_nanoseconds(int64_t rows, int64_t classes, int64_t features) {
    return (double)(rows + 8) * (double)classes * (double)(features + 8) / 100;
}

typedef struct {
    fl_status (*run)(const linear_plan *, double *loss);
} fl_linear_table;

#endif
