/* The entry points that each instruction set and float type has a copy of. */
#ifndef FL_DRIVERS_TABLES_H
#define FL_DRIVERS_TABLES_H

#include "fastlik.h"

typedef struct {
    fl_status (*cross_entropy)(const fl_cross_entropy_problem *, double *loss);
    fl_status (*cross_entropy_weight)(const fl_cross_entropy_problem *, double *total_weight);
    fl_status (*normalize)(const fl_normalize_problem *);
} fl_categorical_table;

typedef struct {
    fl_status (*boost)(const fl_boosting_round *, double *loss);
} fl_categorical_curvature_table;

/* A kernel is NULL if the likelihood does not have it. */
typedef struct {
    fl_likelihood description;
    fl_status (*nll)(const fl_elementwise_problem *, double *loss);
    fl_status (*boost)(const fl_boosting_round *, double *loss);
} fl_compiled_likelihood;

typedef struct {
    void (*apply)(fl_math_function, const void *x, void *out, int64_t count);
} fl_vector_math_table;

#endif
