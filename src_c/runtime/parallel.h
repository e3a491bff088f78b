/* The one parallel loop. */
#ifndef FL_RUNTIME_PARALLEL_H
#define FL_RUNTIME_PARALLEL_H

#include <stdint.h>

typedef void fl_task(void *context, int64_t index);

/* Runs task(context, 0 .. count - 1), each once, in any order, on any threads; so a result must not
 * depend on which. Tasks should be of like size. Each thread starts on the same share of the range
 * in every call, which keeps its cache warm, and then takes from the others.
 *
 * `nanoseconds` is a rough time for all the tasks on one thread. The loop stays on the calling
 * thread if that is short, if it is inside another parallel loop, if another caller has the
 * threads, or if threads have been losing time. */
void fl_parallel_for(int64_t count, double nanoseconds, fl_task *task, void *context);

/* The most threads that a loop would use now. Cheaper than fl_get_num_threads, which first
 * looks for a change of affinity. */
int fl_thread_limit(void);

/* Where part `index` of `parts` even parts of `total` starts. */
static inline int64_t fl_part_start(int64_t total, int64_t parts, int64_t index) {
    if (index == 0 || index == parts) return index ? total : 0;
    return total / parts * index + total % parts * index / parts;
}

void fl_initialize_threads(int cpu_limit);

#endif
