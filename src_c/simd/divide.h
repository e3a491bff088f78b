/* Dividing many vectors by one, without a division for each. */
#ifndef FL_SIMD_DIVIDE_H
#define FL_SIMD_DIVIDE_H

#include "simd.h"

typedef struct {
    vreal first, second;
} vdivisor;

/* v_divide is within 0.51 ULP, and exact where the quotient is a float: x / x is 1. */
#if HAS_FMA
/* The reciprocal, and its rounding error. */
FL_INLINE vdivisor v_divisor(vreal d) {
    vreal inverse = 1 / d;
    return (vdivisor){inverse, v_fused(-d, inverse, v_splat(1)) * inverse};
}

FL_INLINE vreal v_divide(vreal x, vdivisor d) { return v_fused(x, d.first, x * d.second); }
#else
FL_INLINE vdivisor v_divisor(vreal d) { return (vdivisor){d, V_ZERO}; }
FL_INLINE vreal v_divide(vreal x, vdivisor d) { return x / d.first; }
#endif

#endif
