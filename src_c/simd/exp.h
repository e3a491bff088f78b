/* exp(x) = 2^n exp(r), where n = round(x / ln 2) and r = x - n ln 2. */
#ifndef FL_SIMD_EXP_H
#define FL_SIMD_EXP_H

#include "polynomial.h"

#define LOG2_E ((real)1.4426950408889634)
/* The least x whose exp is a normal number. */
#define EXP_NORMAL_LIMIT BY_PRECISION(-0x1.5d589ep6f, -0x1.6232bdd7abcd2p9)

/* exp(r) = 1 + r + r^2 q(r) for |r| <= ln(2) / 2. The fit is within 0.2 ULP. */
FL_INLINE vreal v_exp_reduced(vreal x, vreal n) {
#if FL_REAL_BITS == 32
    static const real q[] = {0.001392625f, 0.008363233f, 0.041666552f, 0.16666576f, 0.5f};
#else
    static const real q[] = {2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06,
                             2.4801521057868204e-05, 0.00019841269863171557, 0.0013888888917367081,
                             0.008333333333330039,   0.041666666666623824,   0.16666666666666669,
                             0.5000000000000001};
#endif
    vreal r = x - n * LN2_HIGH - n * LN2_LOW;
    return (V_POLYNOMIAL(r, q) * r + 1) * r + 1;
}

#if defined(FL_HAS_EXP_TABLE)
/* With n a multiple of 1/16 and its fraction's power from a table, |r| <= ln(2) / 32 needs half the
 * polynomial. The fit is within 0.3 ULP. */
FL_INLINE vreal v_exp_where(vmask in_range, vreal x) {
    static const real q[] = {0.0013889034639665864, 0.008333449934107185, 0.04166666666495362,
                             0.16666666665296223, 0.5};
    static const real powers[16] = {1.0,
                                    1.0442737824274138,
                                    1.0905077326652577,
                                    1.1387886347566916,
                                    1.189207115002721,
                                    1.241857812073484,
                                    1.2968395546510096,
                                    1.3542555469368927,
                                    1.4142135623730951,
                                    1.4768261459394993,
                                    1.5422108254079407,
                                    1.6104903319492543,
                                    1.681792830507429,
                                    1.7562521603732995,
                                    1.8340080864093424,
                                    1.9152065613971474};
    const real shift = ROUNDING_SHIFT / 16;
    vreal shifted = x * LOG2_E + shift, n = shifted - shift;
    vreal r = x - n * LN2_HIGH - n * LN2_LOW, power = v_look_up_16(powers, (vbits)shifted);
    return v_ldexp_where(in_range, (V_POLYNOMIAL(r, q) * r + 1) * (power * r) + power, n, shifted);
}
#else
FL_INLINE vreal v_exp_where(vmask in_range, vreal x) {
    const real shift = ROUNDING_SHIFT + EXPONENT_BIAS;
    vreal biased_n = x * LOG2_E + shift, n = biased_n - shift;
    return v_ldexp_where(in_range, v_exp_reduced(x, n), n, biased_n);
}
#endif

/* exp(x) for x <= 0. At most 1.3 ULP; exactly 0 below the normal range and at -inf; NaN stays NaN.
 */
FL_INLINE vreal v_exp_nonpositive(vreal x) {
    return v_exp_where(v_not_less(x, v_splat(EXP_NORMAL_LIMIT)), x);
}

/* exp(x) for |x| <= -EXP_NORMAL_LIMIT. At most 1.3 ULP; NaN stays NaN. */
FL_INLINE vreal v_exp_normal(vreal x) { return v_exp_where(v_first_lanes(LANES), x); }

/* A number that may lie outside real's range, as a product of two that do not. */
typedef struct {
    vreal rounded, power_of_two;
} vproduct;

/* exp(x), with x clamped to nearly twice the normal range's limits. At most 1.3 ULP; NaN stays NaN.
 */
FL_INLINE vproduct v_exp_product(vreal x) {
    const real limit = BY_PRECISION(173, 1414), shift = ROUNDING_SHIFT + 2 * EXPONENT_BIAS;
    x = v_min(v_splat(limit), v_max(v_splat(-limit), x));
    vreal biased_n = x * LOG2_E + shift;
    vbits first = (vbits)biased_n >> 1, second = (vbits)biased_n - first;
    return (vproduct){v_exp_reduced(x, biased_n - shift) * (vreal)(first << MANTISSA_BITS),
                      (vreal)(second << MANTISSA_BITS)};
}

/* exp(x) for any x. At most 1.3 ULP. */
FL_INLINE vreal v_exp(vreal x) {
    vproduct product = v_exp_product(x);
    return product.rounded * product.power_of_two;
}

#endif
