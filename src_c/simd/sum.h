/* A float64 sum whose error does not grow with the number of terms. */
#ifndef FL_SIMD_SUM_H
#define FL_SIMD_SUM_H

#include <math.h>

typedef struct {
    double rounded, lost;
} fl_sum;

/* Knuth's two-sum recovers each addition's rounding error exactly. */
static inline void fl_sum_add(fl_sum *sum, double term) {
    double total = sum->rounded + term, taken = total - sum->rounded;
    sum->lost += (sum->rounded - (total - taken)) + (term - taken);
    sum->rounded = total;
}

static inline double fl_sum_value(fl_sum sum) {
    return isfinite(sum.rounded) ? sum.rounded + sum.lost : sum.rounded;
}

#endif
