/* The weight's gradient from its two factors: d_weight = G' hidden, by ranges of the classes. */
#include <string.h>

#include "linear/plan.h"
#include "runtime/blas.h"
#include "runtime/parallel.h"
#include "runtime/system.h"

typedef struct {
    const fl_linear_factors *factors;
    int64_t rows, tiles;
    double scale;
    char *d_weight;
} product;

static void multiply_tile(void *context, int64_t tile) {
    const product *job = context;
    const fl_linear_factors *f = job->factors;
    const int64_t size = fl_itemsize(f->dtype), pitch = f->classes + f->features;
    const int64_t first = fl_part_start(f->classes, job->tiles, tile);
    fl_gemm(&(fl_gemm_args){.is_double = f->dtype == FL_FLOAT64,
                            .transpose_a = true,
                            .m = fl_part_start(f->classes, job->tiles, tile + 1) - first,
                            .n = f->features,
                            .k = job->rows,
                            .alpha = job->scale,
                            .a = (char *)f->data + first * size,
                            .b = (char *)f->data + f->classes * size,
                            .c = job->d_weight + first * f->features * size,
                            .lda = pitch,
                            .ldb = pitch,
                            .ldc = f->features});
}

/* The number of rows, without the trailing ones whose `hidden` is all zeros, as skipped records'
 * are. At least 1. */
static int64_t count_rows(const fl_linear_factors *f) {
    const int64_t size = fl_itemsize(f->dtype), bytes = f->features * size;
    for (int64_t rows = f->rows; rows > 1; rows--) {
        const char *hidden = (char *)f->data + rows * (f->classes + f->features) * size - bytes;
        if (hidden[0] || memcmp(hidden, hidden + 1, (size_t)bytes - 1)) return rows;
    }
    return 1;
}

static fl_status multiply(const void *job, double *unused) {
    (void)unused;
    const product *p = job;
    const fl_linear_factors *f = p->factors;
    fl_parallel_for(p->tiles, product_nanoseconds(p->rows, f->classes, f->features), multiply_tile,
                    (void *)p);
    return FL_OK;
}

fl_status fl_multiply_factors(const fl_linear_factors *factors, double scale, void *d_weight) {
    const int64_t rows = count_rows(factors), classes = factors->classes;
    const int64_t thin_tile = SMALL_PRODUCT / (rows * factors->features);
    const int64_t tile = thin_tile < THIN_CLASSES ? MAX_TILE_CLASSES : thin_tile;
    const int64_t tiles = fl_min(classes, 2 * fl_ceil_div(classes, 2 * tile));
    return fl_call_with_stack(FL_KERNEL_STACK, multiply,
                              &(product){factors, rows, tiles, scale, d_weight}, NULL);
}
