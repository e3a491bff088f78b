/* log(x) = k ln 2 + log(1 + f), where x = 2^k (1 + f) and 1 + f is in [sqrt(1/2), sqrt(2)). */
#ifndef FL_SIMD_LOG_H
#define FL_SIMD_LOG_H

#include "polynomial.h"

/* With s = f / (2 + f), log(1 + f) = 2 s + s^3 q(s^2). The fit is within 0.1 ULP. */
#if FL_REAL_BITS == 32
static const real log_q[] = {0.2957995f, 0.3998878f, 0.66666687f};
#else
static const real log_q[] = {0.14616449685043406, 0.15331721600556042, 0.18182889125261723,
                             0.2222221113479508,  0.28571428625975487, 0.39999999999899505,
                             0.666666666666667};
#endif

/* log(x 2^-lift) + addend, for a positive normal x and a tiny addend. */
FL_INLINE vreal v_log_normal(vreal x, vreal lift, vreal addend) {
    const vbits one = (vbits)v_splat(1), root_half = (vbits)v_splat((real)0.7071067811865476);
    vbits moved = (vbits)x + (one - root_half); /* carries into the exponent at sqrt(2) */
    vreal biased_k = (vreal)(moved >> MANTISSA_BITS | (vbits)v_splat(ROUNDING_SHIFT));
    vreal k = biased_k - (ROUNDING_SHIFT + EXPONENT_BIAS) - lift;
    vreal f = (vreal)((moved & (((real_bits)1 << MANTISSA_BITS) - 1)) + root_half) - 1;

    /* 2 s = f - s f, which keeps the division's rounding out of the leading term. */
    vreal s = f / (2 + f), z = s * s;
    /* Left to itself, a compiler could fuse `addend`'s product in one copy and not in another. */
    vreal small_terms = s * (z * V_POLYNOMIAL(z, log_q) - f) + v_fused(k, v_splat(LN2_LOW), addend);
    return k * LN2_HIGH + (f + small_terms);
}

/* x 2^SUBNORMAL_LIFT is normal for any x > 0. */
#define SUBNORMAL_LIFT MANTISSA_BITS

FL_INLINE vmask v_is_subnormal(vreal positive) { return v_less(positive, v_splat(REAL_MIN)); }

/* 2^SUBNORMAL_LIFT where x > 0 is subnormal, and 1 elsewhere. */
FL_INLINE vreal v_lifting_factor(vreal x) {
    return v_select(v_is_subnormal(x), v_splat((real)(1ull << SUBNORMAL_LIFT)), v_splat(1));
}

/* log(x) for x > 0. At most 1.3 ULP; +inf and NaN stay what they are. */
FL_INLINE vreal v_log(vreal x) {
    vreal lift = v_keep(v_is_subnormal(x), v_splat(SUBNORMAL_LIFT));
    vreal result = v_log_normal(x * v_lifting_factor(x), lift, -V_ZERO);
    return v_select(v_less(x, v_splat(INFINITY)), result, x);
}

/* log(1 + x) for finite x >= 0, given 1 / (1 + x) roughly. At most 1.6 ULP; NaN stays NaN. */
FL_INLINE vreal v_log1p_given(vreal x, vreal inverse) {
    vreal sum = 1 + x, lost = x - (sum - 1);
    return v_log_normal(sum, V_ZERO, lost * inverse);
}

FL_INLINE vreal v_log1p(vreal x) { return v_log1p_given(x, 1 / (1 + x)); }

#endif
