/* What each file in kernels/ exports, once per instruction set and computing type. */
#ifndef FL_BOOSTING_TABLES_H
#define FL_BOOSTING_TABLES_H

#include "boosting/boosting.h"

typedef struct {
    fl_status (*run)(const fl_boosting_round *, const fl_boosting_classes *, double *loss);
} fl_boosting_classes_table;

typedef struct {
    fl_status (*run)(const fl_boosting_round *, double offset, double unit, double *loss);
} fl_boosting_gaussian_table;

#endif
