/* What a stack's outputs say about each record. NumPy is slow at this, since the rows are short.
 *
 * All arrays are dense. A stack of one network is a mixture of one. */
#ifndef FL_TRAIN_ANSWERS_H
#define FL_TRAIN_ANSWERS_H

#include "fastlik.h"

/* The position of each row's first largest number. */
void fl_find_largest(fl_dtype dtype, const void *rows, int64_t count, int64_t width,
                     int64_t *positions);

/* Over the first axis of a members x length array. */
typedef enum { FL_MEAN, FL_DEVIATION } fl_moment;
void fl_take_moment(fl_dtype dtype, const void *stack, int64_t members, int64_t length,
                    fl_moment moment, void *result);

/* Each member's Gaussians, for standardised targets. */
typedef struct {
    fl_dtype dtype;
    const void *outputs; /* members x records x (the means, and then any log sigmas) */
    int64_t members, records, targets;
    bool has_log_sigmas;
    const double *low, *high; /* members x targets: the bounds of an output that is a log sigma */
    const double *shift;      /* members x targets: added to log sigma, after those bounds */
    const double *centre, *scale; /* one per target: y = standardised scale + centre */
} fl_gaussians;

typedef enum {
    FL_MIXTURE_MEAN,
    FL_MIXTURE_SPREAD, /* the standard deviation of the members' means */
    FL_MIXTURE_SIGMA,
    FL_MIXTURE_QUANTILE,
} fl_mixture_summary;

/* `result` is records x targets, in y's units. The quantile is the one that a standard normal
 * variable has at `z`. False if out of memory. */
bool fl_summarize_gaussians(const fl_gaussians *gaussians, fl_mixture_summary summary, double z,
                            double *result);

/* `target` is records x targets, standardised; `log_likelihoods` is members x records, in y's
 * units. `d_outputs`, the gradient of their negatives, is optional. */
void fl_score_gaussians(const fl_gaussians *gaussians, const double *target,
                        double *log_likelihoods, void *d_outputs);

#endif
