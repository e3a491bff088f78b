/* What a booster asks of a likelihood in each round: the gradient and diagonal Hessian of its
 * summed loss, or its mean loss. */
#ifndef FL_BOOSTING_H
#define FL_BOOSTING_H

#include "fastlik.h"

typedef struct {
    int64_t records, outputs;
    fl_dtype computing_type;
    fl_dtype scores_type; /* float32 or float64, and no narrower than the computing type */
    bool by_record;       /* the scores are in C order, and otherwise in Fortran order */
    const void *scores;
    const float *target;        /* float32, as both boosters keep them */
    const float *sample_weight; /* optional */
    /* In the computing type. If these are NULL, `loss` receives the mean loss. If not, it receives
     * only some number that is finite when the loss is. */
    void *gradient, *hessian;
} fl_boosting_round;

typedef struct {
    const void *class_weight; /* optional; valid, and in the computing type */
    double label_smoothing;
    double hessian_factor; /* on p (1 - p) */
} fl_boosting_classes;

/* One output z stands for the logits [0, z]. The derivatives are laid out as the scores are. */
fl_status fl_boost_cross_entropy(const fl_boosting_round *round, const fl_boosting_classes *classes,
                                 double *loss);

/* The two outputs are the mean and log sigma of (target - offset) / unit, and the loss is in the
 * target's own units. The Hessian is the Fisher information. The derivatives are in Fortran order.
 */
fl_status fl_boost_gaussian_nll(const fl_boosting_round *round, double offset, double unit,
                                double *loss);

#endif
