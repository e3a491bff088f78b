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

typedef enum { FOLD_SUM, FOLD_MAX } fold_operation;

/* Lane i of the result is the sum or maximum of v[i]'s lanes, for LANES vectors. Clobbers them. */
FL_INLINE vreal v_fold_each(vreal *v, fold_operation operation) {
    FL_UNROLL
    for (int level = 1; level <= 4; level++) {
        int width = LANES >> level;
        FL_UNROLL
        for (int i = 0; i < width; i++) {
            v_exchange(&v[i], &v[i + width], width);
            v[i] = operation == FOLD_SUM ? v[i] + v[i + width] : v_max(v[i], v[i + width]);
        }
    }
    return v[0];
}

/* The sum or maximum of v's lanes, in every lane. */
FL_INLINE vreal v_fold(vreal v, fold_operation operation) {
    FL_UNROLL
    for (int level = 1; level <= 4; level++) {
        if (LANES >> level == 0) break;
        vreal other = v;
        v_exchange(&v, &other, LANES >> level);
        v = operation == FOLD_SUM ? v + other : v_max(v, other);
    }
    return v;
}

#endif
