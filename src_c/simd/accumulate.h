/* Long sums whose error does not grow with their length: a few vectors are added plainly, and then
 * their total is added with compensation. */
#ifndef FL_SIMD_ACCUMULATE_H
#define FL_SIMD_ACCUMULATE_H

#include "runtime/sum.h"
#include "simd.h"

/* As EACH_VECTOR, and runs `settle` after every whole chunk of `vectors`. */
#define EACH_VECTOR_IN_CHUNKS(at, count, length, vectors, settle, ...)                             \
    do {                                                                                           \
        int64_t chunk = 0;                                                                         \
        for (; chunk + (vectors) * LANES <= (length); chunk += (vectors) * LANES) {                \
            for (int i_ = 0; i_ < (vectors); i_++) {                                               \
                const int64_t at = chunk + i_ * LANES;                                             \
                const int count = LANES;                                                           \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
            settle;                                                                                \
        }                                                                                          \
        EACH_VECTOR(rest_, count, (length) - chunk, {                                              \
            const int64_t at = chunk + rest_;                                                      \
            __VA_ARGS__;                                                                           \
        });                                                                                        \
    } while (0)

/* ---- A sum per lane, in `real`. Add to `recent`. ---- */

#define LANE_SUM_CHUNK 8

typedef struct {
    vreal recent, rounded, lost;
} lane_sum;

FL_INLINE void lane_sum_settle(lane_sum *sum) {
    vreal total = sum->rounded + sum->recent, taken = total - sum->rounded;
    vreal error = (sum->rounded - (total - taken)) + (sum->recent - taken);
    /* An infinite total makes the error NaN. */
    *sum = (lane_sum){V_ZERO, total, v_add_where(v_equal(error, error), sum->lost, error)};
}

FL_INLINE vreal lane_sum_value(lane_sum sum) { return sum.rounded + (sum.lost + sum.recent); }

/* ---- One sum over all lanes, in float64. ---- */

#define WIDE_SUM_CHUNK BY_PRECISION(256, 64)

typedef struct {
    vdouble low, high; /* float64 uses only the first */
} wide_sum;

#define WIDE_ZERO ((wide_sum){{0}, {0}})

FL_INLINE void wide_sum_add_times(wide_sum *sum, vreal terms, double factor) {
    sum->low += v_widen(terms, 0) * factor;
    if (LANES > DOUBLE_LANES) sum->high += v_widen(terms, 1) * factor;
}

FL_INLINE void wide_sum_add(wide_sum *sum, vreal terms) { wide_sum_add_times(sum, terms, 1); }

/* Widening costs more than a Gaussian's formula, so four vectors share it. That rounds twice in
 * `real`, however long the sum. Quarters cannot overflow. */
FL_INLINE void wide_sum_add_four(wide_sum *sum, const vreal *v) {
    const real part = BY_PRECISION(0.25f, 1);
    vreal mean = (v[0] * part + v[1] * part) + (v[2] * part + v[3] * part);
    wide_sum_add_times(sum, mean, 1 / part);
}

FL_INLINE void wide_sum_settle(wide_sum *sum, fl_sum *total) {
    vdouble lanes = BY_PRECISION(sum->low + sum->high, sum->low);
    double lane[DOUBLE_LANES];
    memcpy(lane, &lanes, sizeof lane);
    FL_UNROLL
    for (int level = 1; level <= 3; level++) {
        FL_UNROLL
        for (int i = 0; i < DOUBLE_LANES >> level; i++)
            lane[i] += lane[i + (DOUBLE_LANES >> level)];
    }
    fl_sum_add(total, lane[0]);
    *sum = WIDE_ZERO;
}

#endif
