/* A booster's gradient and diagonal Hessian. The likelihood's kernel makes the gradient for a block
 * of records, and the Hessian is derived from it while that block is in cache.
 *
 * Labels, weights and derivatives are float32, as both boosters keep them. Losses are sums. */
#ifndef FL_BOOSTING_H
#define FL_BOOSTING_H

#include "fastlik.h"

typedef struct {
    int64_t records, outputs;
    fl_dtype dtype; /* of the scores: float32 or float64 */
    bool by_record; /* the scores are in C order, and otherwise in Fortran order */
    const void *scores;
    const float *target;
    const float *weight; /* optional */
    float *gradient, *hessian;
} fl_boosting_round;

typedef struct {
    const void *class_weight; /* optional; in the scores' type */
    double label_smoothing;
    const float *on_label;       /* class_weight (1 - label_smoothing) */
    const float *on_every_class; /* class_weight label_smoothing / classes */
    float hessian_factor;        /* on p (1 - p) */
} fl_boosting_classes;

/* One output z stands for the logits [0, z]. The derivatives are laid out as the scores are. */
fl_status fl_boost_cross_entropy(const fl_boosting_round *round, const fl_boosting_classes *classes,
                                 double *loss);

/* The two outputs are the mean and log sigma of (target - offset) / unit. The Hessian is the Fisher
 * information. The derivatives are in Fortran order. */
fl_status fl_boost_gaussian(const fl_boosting_round *round, float offset, float unit, double *loss);

typedef struct {
    fl_status (*cross_entropy)(const fl_boosting_round *, const fl_boosting_classes *, double *);
    fl_status (*gaussian)(const fl_boosting_round *, float, float, double *);
} fl_boosting_table;

#endif
