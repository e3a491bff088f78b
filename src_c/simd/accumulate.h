/* Long sums whose error does not grow with their length: a few vectors are added plainly, and then
 * their total is added with compensation. */
#ifndef FL_SIMD_ACCUMULATE_H
#define FL_SIMD_ACCUMULATE_H

#include "simd.h"
#include "simd/sum.h"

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

FL_INLINE void wide_sum_add(wide_sum *sum, vreal terms) {
    sum->low += v_widen(terms, 0);
    if (LANES > DOUBLE_LANES) sum->high += v_widen(terms, 1);
}

/* In pairs, so that only one addition waits for the sum. */
FL_INLINE vdouble widened_total(const vreal *v, int half) {
    return (v_widen(v[0], half) + v_widen(v[1], half)) +
           (v_widen(v[2], half) + v_widen(v[3], half));
}

FL_INLINE void wide_sum_add_four(wide_sum *sum, const vreal *terms) {
    sum->low += widened_total(terms, 0);
    if (LANES > DOUBLE_LANES) sum->high += widened_total(terms, 1);
}

/* A product of two float32 numbers cannot leave float64's range. */
FL_INLINE void wide_sum_add_product(wide_sum *sum, vreal a, vreal b) {
    sum->low += v_widen(a, 0) * v_widen(b, 0);
    if (LANES > DOUBLE_LANES) sum->high += v_widen(a, 1) * v_widen(b, 1);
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
