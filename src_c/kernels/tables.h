/* The entry points that each instruction set and float type has a copy of. */
#ifndef FL_KERNELS_TABLES_H
#define FL_KERNELS_TABLES_H

#include "fastlik.h"

typedef struct {
    fl_status (*cross_entropy)(const fl_cross_entropy_problem *, double *loss);
    fl_status (*cross_entropy_weight)(const fl_cross_entropy_problem *, double *total_weight);
    fl_status (*normalize)(const fl_normalize_problem *);
} fl_categorical_table;

typedef struct {
    fl_status (*nll)(const fl_elementwise_problem *, const fl_gaussian_options *, double *loss);
} fl_gaussian_table;

typedef struct {
    fl_status (*apply)(const fl_elementwise_problem *, double *total);
} fl_chain_rule_table;

typedef struct {
    void (*apply)(fl_math_function, const void *x, void *out, int64_t count);
} fl_vector_math_table;

#endif
