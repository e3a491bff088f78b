/* Whether short steps go faster on all the threads or on one.
 *
 * Every step passes activations and weights between cores. That is cheap where they share a cache,
 * and can cost more than a small step where they do not; a virtual machine may change from one to
 * the other while it runs. So now and then a few steps are timed each way. The work is cut up alike
 * either way, and the results are the same. */
#ifndef FL_TRAIN_PACER_H
#define FL_TRAIN_PACER_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define PACER_PERIOD 1024
#define PACER_TRIAL 8 /* steps; the least time counts, since the first few move the caches */

typedef struct {
    int64_t steps;
    struct timespec start;
    double least_time[2]; /* with the threads, and alone */
} fl_pacer;

static inline bool fl_pacer_is_timing(const fl_pacer *pacer) {
    return pacer->steps % PACER_PERIOD < 2 * PACER_TRIAL;
}

static inline bool fl_pacer_says_alone(const fl_pacer *pacer) {
    if (fl_pacer_is_timing(pacer)) return pacer->steps % PACER_PERIOD < PACER_TRIAL;
    return pacer->least_time[1] < pacer->least_time[0];
}

static inline void fl_pacer_begin_step(fl_pacer *pacer) {
    if (fl_pacer_is_timing(pacer)) timespec_get(&pacer->start, TIME_UTC);
}

static inline void fl_pacer_end_step(fl_pacer *pacer) {
    if (fl_pacer_is_timing(pacer)) {
        struct timespec end;
        timespec_get(&end, TIME_UTC);
        const double time = 1e9 * difftime(end.tv_sec, pacer->start.tv_sec) +
                            (double)(end.tv_nsec - pacer->start.tv_nsec);
        double *least = &pacer->least_time[fl_pacer_says_alone(pacer)];
        *least = pacer->steps % PACER_TRIAL == 0 ? time : fmin(*least, time);
    }
    pacer->steps++;
}

#endif
