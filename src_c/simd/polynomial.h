/* What exp.h, log.h and gamma.h share. Their coefficients come from fit_polynomials.py. */
#ifndef FL_SIMD_POLYNOMIAL_H
#define FL_SIMD_POLYNOMIAL_H

#include "simd.h"

#define LN2 ((real)0.6931471805599453)
/* ln 2 in two parts; the first times any exponent is exact, even without FMA. */
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1f, 0x1.62e42fee00000p-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)

/* Adding this rounds a small number to a whole one, and leaves that in the sum's low bits. */
#define ROUNDING_SHIFT BY_PRECISION(0x1.8p23f, 0x1.8p52)

/* Highest power first. */
FL_INLINE vreal v_horner(vreal x, const real *coefficients, int count) {
    vreal sum = v_splat(coefficients[0]);
    FL_UNROLL
    for (int i = 1; i < count; i++) sum = sum * x + coefficients[i];
    return sum;
}

#define V_POLYNOMIAL(x, coefficients) v_horner(x, coefficients, sizeof coefficients / sizeof(real))

#endif
