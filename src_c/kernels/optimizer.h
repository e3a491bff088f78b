/* Turning gradients into steps. */
#ifndef FL_KERNELS_OPTIMIZER_H
#define FL_KERNELS_OPTIMIZER_H

#include "train/train.h"

#define FL_MOMENTUM 0.9
#define FL_SQUARES_MOMENTUM 0.999

/* One step's coefficients. With g the gradient times `gradient_scale`, and w first multiplied by
 * `shrinkage`:
 *   FL_SGD    m = 0.9 m + g;                                 w -= rate m
 *   FL_ADAM   m = 0.9 m + 0.1 g;  v = 0.999 v + 0.001 g^2;   w -= rate m / (sqrt(v) + epsilon) */
typedef struct {
    fl_optimizer optimizer;
    double gradient_scale, shrinkage, rate, epsilon;
} fl_step;

/* A block of parameters, a whole number of vectors wide. Its gradient is dense. */
typedef struct {
    int64_t rows, columns, stride;
    int64_t weight_rows; /* any row after these holds biases, which do not shrink */
    void *parameters, *first_moments, *second_moments;
    const void *gradient;
} fl_parameter_block;

typedef struct {
    void (*update)(const fl_step *step, const fl_parameter_block *block);
    /* On a heteroscedastic model's outputs, before and after the loss. */
    void (*raise_sigmas_to_floor)(const fl_outputs *outputs);
    void (*scale_gradient_by_sigma)(const fl_outputs *outputs);
} fl_optimizer_kernels;

#endif
