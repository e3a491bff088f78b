/* How a linear cross-entropy is divided up, and the words that this folder uses for it. The
 * division depends on the sizes alone, so the number of threads cannot change a result's bits.
 *
 * A record's gradient needs the logsumexp over all its classes, so the logits are computed for a
 * panel at a time: a group of records, one per row, with every class. Threads share the work in one
 * of two ways:
 *   parts    are ranges of a panel's classes. Each writes its own rows of d_weight, and has its
 *            own partial sum of d_hidden.
 *   stripes  are ranges of the records, used when the weight matrix is small. Each has its own
 *            panel and its own partial sum of d_weight.
 * A tile here is the range of classes that one BLAS call covers. */
#ifndef FL_LINEAR_PLAN_H
#define FL_LINEAR_PLAN_H

#include "arrays/grid.h"
#include "linear/linear.h"

#define MAX_TASKS 16 /* parts or stripes */
#define MAX_TILE_CLASSES 1024

/* BLAS repacks its operands, which does not pay for a product with a small dimension ("thin").
 * OpenBLAS skips the repacking for products of up to SMALL_PRODUCT multiplications, so thin
 * problems are cut into tiles that small. It is then slow unless one operand is contiguous along
 * the output's rows or columns. In `hidden weight'` both are contiguous along the features, so
 * `hidden` is transposed first. */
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
    int64_t row_copies;     /* rows x features buffers: hidden, its transpose, d_hidden sums */
    int64_t logits_step;    /* elements between a panel's rows */
    int products;           /* how many of logits, d_hidden and d_weight are computed */
    double weight_factor; /* a power of two for every sample weight, which keeps a mean in range */
    double total_weight;
    bool skips_all; /* a mean whose total weight is 0 */
} linear_plan;

/* A rough time for one product, on one thread. */
static inline double product_nanoseconds(int64_t rows, int64_t classes, int64_t features) {
    return (double)(rows + 8) * (double)classes * (double)(features + 8) / 100;
}

typedef struct {
    fl_status (*run)(const linear_plan *, double *loss);
} fl_linear_table;

#endif
