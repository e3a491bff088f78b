/* Prefetching a block during a compute-bound pass, to overlap memory traffic with arithmetic. */
#ifndef FL_CATEGORICAL_PREFETCH_H
#define FL_CATEGORICAL_PREFETCH_H

#include "drivers/categorical/block.h"

typedef struct {
    uintptr_t block, vector; /* not pointers: they may leave the array */
    int64_t strip_step, vector_step;
} prefetcher;

enum { THIS_BLOCK, NEXT_BLOCK };

/* If there is nothing to prefetch, the result stays on the plan's address, which is cached. That
 * spares the loops a branch. */
FL_INLINE prefetcher start_prefetch(const block *b, int operand, int blocks_ahead) {
    const categorical_plan *plan = b->plan;
    bool is_written_later = plan->goal == LOG_SOFTMAX && plan->classes.tile_count > 1;
    if (!plan->prefetches || !plan->operand[operand].data ||
        (operand == OUT && (plan->streams || is_written_later)))
        return (prefetcher){.block = (uintptr_t)plan};
    prefetch_steps steps = plan->prefetch[operand];
    int64_t offset = b->record_tile->offset[operand] + b->class_tile->offset[operand] +
                     blocks_ahead * steps.block;
    return (prefetcher){(uintptr_t)plan->operand[operand].data + (uintptr_t)offset, 0, steps.strip,
                        steps.vector};
}

/* Swaps the steps, for a pass whose outer loop is over classes and whose inner is over strips. */
FL_INLINE void prefetch_by_class(prefetcher *p) {
    *p = (prefetcher){p->block, 0, p->vector_step, p->strip_step};
}

FL_INLINE void prefetch_strip(prefetcher *p, int64_t strip) {
    p->vector = p->block + (uintptr_t)(strip * p->strip_step);
}

FL_INLINE void prefetch_next_vector(prefetcher *p) {
    __builtin_prefetch((const void *)p->vector, 0, 3);
    p->vector += (uintptr_t)p->vector_step;
}

#endif
