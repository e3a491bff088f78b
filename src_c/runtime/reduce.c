#include "runtime/reduce.h"

#include <stdatomic.h>

#include "runtime/parallel.h"

#define MAX_BLOCKS 256
#define BYTES_PER_BLOCK                                                                            \
    32768.0 /* at least, so that starting a block is a small share of its time */

typedef struct {
    const fl_reduction *reduction;
    int64_t blocks;
    atomic_int status;
    _Alignas(64) double totals[MAX_BLOCKS][FL_MAX_SUMS];
} progress;

static fl_status run_range(const fl_reduction *reduction, int64_t begin, int64_t end,
                           double *totals) {
    fl_sum sums[FL_MAX_SUMS] = {{0}};
    fl_status status = reduction->task(reduction->context, begin, end, sums);
    for (int k = 0; k < FL_MAX_SUMS; k++) totals[k] = fl_sum_value(sums[k]);
    return status;
}

static void run_block(void *context, int64_t block) {
    progress *all = context;
    if (all->status != FL_OK) return;
    int64_t units = all->reduction->units;
    fl_status status = run_range(all->reduction, fl_part_start(units, all->blocks, block),
                                 fl_part_start(units, all->blocks, block + 1), all->totals[block]);
    if (status != FL_OK) all->status = status;
}

fl_status fl_reduce(const fl_reduction *reduction, double totals[FL_MAX_SUMS]) {
    int64_t blocks = reduction->units < MAX_BLOCKS ? reduction->units : MAX_BLOCKS;
    if (reduction->bytes < (double)blocks * BYTES_PER_BLOCK)
        blocks = (int64_t)(reduction->bytes / BYTES_PER_BLOCK);
    if (blocks <= 1) return run_range(reduction, 0, reduction->units, totals);

    /* Blocks of unequal size should at least split evenly between the usual numbers of threads. */
    if (blocks < reduction->units) blocks &= blocks >= 8 ? -4 : -2;

    progress all;
    all.reduction = reduction;
    all.blocks = blocks;
    atomic_init(&all.status, FL_OK);
    fl_parallel_for(blocks, reduction->nanoseconds, run_block, &all);
    if (all.status != FL_OK) return (fl_status)all.status;
    for (int k = 0; k < FL_MAX_SUMS; k++) {
        fl_sum sum = {0};
        for (int64_t block = 0; block < blocks; block++) fl_sum_add(&sum, all.totals[block][k]);
        totals[k] = fl_sum_value(sum);
    }
    return FL_OK;
}
