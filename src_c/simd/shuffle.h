/* Moving values between lanes: transposes and reductions, both built on one butterfly step. */
#ifndef FL_SIMD_SHUFFLE_H
#define FL_SIMD_SHUFFLE_H

#include "simd.h"

#if defined(__clang__)
#define SHUFFLE(a, b, F, x) __builtin_shufflevector(a, b, EACH_LANE(F, x))
#else
#define SHUFFLE(a, b, F, x) __builtin_shuffle(a, b, (vbits){EACH_LANE(F, x)})
#endif

#define LOWER_BLOCKS(lane, d) (lane & d ? LANES + lane - d : lane)
#define UPPER_BLOCKS(lane, d) (lane & d ? LANES + lane : lane + d)
#define EXCHANGE_CASE(d)                                                                           \
    case d:                                                                                        \
        *a = SHUFFLE(first, second, LOWER_BLOCKS, d % LANES);                                      \
        *b = SHUFFLE(first, second, UPPER_BLOCKS, d % LANES);                                      \
        break

/* Sees a and b as blocks of `width` lanes, and swaps a's odd blocks with b's even ones. */
FL_INLINE void v_exchange(vreal *a, vreal *b, int width) {
    vreal first = *a, second = *b;
    switch (width) {
        EXCHANGE_CASE(1);
        EXCHANGE_CASE(2);
        EXCHANGE_CASE(4);
        EXCHANGE_CASE(8);
    }
}

/* Transposes `size` vectors as a square matrix of blocks of LANES / size lanes. `size` is a
 * constant power of two. */
FL_INLINE void v_transpose(vreal *v, int size) {
    FL_UNROLL
    for (int level = 0; level < 4; level++) {
        int distance = 1 << level;
        FL_UNROLL
        for (int i = 0; i < LANES; i++)
            if (i < size && distance < size && !(i & distance))
                v_exchange(&v[i], &v[i + distance], distance * (LANES / size));
    }
}

/* A fold of LANES vectors, after which lane i of the first stands for all the lanes of vector i.
 * Each step is v_exchange(&v[i], &v[other], width), and then v[other] is merged into v[i]. */
#define EACH_FOLD_STEP(i, other, width)                                                            \
    FL_UNROLL                                                                                      \
    for (int level_ = 0; level_ < 4; level_++) FL_UNROLL                                           \
    for (int width = 1 << level_, i = 0, other = width; other < LANES;                             \
         i += 2 * width, other += 2 * width)

typedef enum { FOLD_SUM, FOLD_MAX } fold_operation;

FL_INLINE vreal v_fold_each(const vreal *vectors, fold_operation operation) {
    vreal v[LANES];
    EACH_IN_GROUP(i, LANES) v[i] = vectors[i];
    EACH_FOLD_STEP(i, other, width) {
        v_exchange(&v[i], &v[other], width);
        v[i] = operation == FOLD_SUM ? v[i] + v[other] : v_max(v[i], v[other]);
    }
    return v[0];
}

#endif
