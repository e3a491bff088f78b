/* A parallel loop that sums. Its blocks and their order depend on the work alone, never on the
 * number of threads, and so do the sums' bits. */
#ifndef FL_RUNTIME_REDUCE_H
#define FL_RUNTIME_REDUCE_H

#include "fastlik.h"
#include "simd/sum.h"

#define FL_MAX_SUMS (1 + FL_MAX_PARAMETERS)

/* Does units begin .. end - 1, and adds to `sums`. */
typedef fl_status fl_block_task(const void *context, int64_t begin, int64_t end, fl_sum *sums);

typedef struct {
    fl_block_task *task;
    const void *context;
    int64_t units;
    double bytes;       /* of all the units' numbers. This alone decides the blocks. */
    double nanoseconds; /* for all units, roughly; 0 leaves the threads to loops inside the task */
} fl_reduction;

/* Stops soon after a block fails, and returns that block's status. */
fl_status fl_reduce(const fl_reduction *reduction, double totals[FL_MAX_SUMS]);

#endif
