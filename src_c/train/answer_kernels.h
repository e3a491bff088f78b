#ifndef FL_TRAIN_ANSWER_KERNELS_H
#define FL_TRAIN_ANSWER_KERNELS_H

#include "arrays/grid.h"
#include "runtime/parallel.h"
#include "train/answers.h"

typedef struct {
    void (*find_largest)(const void *, int64_t, int64_t, int64_t *);
    void (*take_moment)(const void *, int64_t, int64_t, fl_moment, void *);
} fl_reduction_kernels;

/* Only the float64 copy is used: it reads outputs of either type. */
typedef struct {
    bool (*summarize)(const fl_gaussians *, fl_mixture_summary, double, double *);
    void (*score)(const fl_gaussians *, const double *, double *, void *);
} fl_mixture_kernels;

#define SPAN_NANOSECONDS 8000.0
#define SPAN_UNIT 64 /* whole vectors and tiles */

typedef void span_task(void *context, int64_t begin, int64_t end);

typedef struct {
    span_task *task;
    void *context;
    int64_t count, size;
} span_loop;

static inline void run_span(void *context, int64_t index) {
    const span_loop *loop = context;
    loop->task(loop->context, index * loop->size, fl_min((index + 1) * loop->size, loop->count));
}

/* Shares the items 0 to `count` among the threads, given a rough time for one. */
static inline void for_spans(int64_t count, double nanoseconds, span_task *task, void *context) {
    const int64_t units = 1 + (int64_t)(SPAN_NANOSECONDS / SPAN_UNIT / nanoseconds);
    span_loop loop = {task, context, count, units * SPAN_UNIT};
    fl_parallel_for(fl_ceil_div(count, loop.size), nanoseconds * (double)count, run_span, &loop);
}

#endif
