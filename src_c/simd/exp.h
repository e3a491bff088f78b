/* exp(x) = 2^n exp(r), where n is x / ln 2 rounded to a step, and r = x - n ln 2.
 *
 * The step is 1, unless the instruction set can look up 2^(n's fraction) in a register. A step of
 * 1/8 or 1/16 then halves the polynomial. */
#ifndef FL_SIMD_EXP_H
#define FL_SIMD_EXP_H

#include "polynomial.h"

#define LOG2_E ((real)1.4426950408889634)
/* The least x whose exp is a normal number. */
#define EXP_NORMAL_LIMIT BY_PRECISION(-0x1.5d589ep6f, -0x1.6232bdd7abcd2p9)

/* exp(r) = 1 + r + r^2 q(r) for |r| <= ln(2) step / 2. Each fit is within 0.45 ULP. */
#if FL_REAL_BITS == 32 && LOOK_UP_BITS == 0
static const real exp_q[] = {0.001392625f, 0.008363233f, 0.041666552f, 0.16666576f, 0.5f};
#elif FL_REAL_BITS == 32 && LOOK_UP_BITS == 3
static const real exp_q[] = {0.16667971f, 0.5000652f};
#elif FL_REAL_BITS == 32
static const real exp_q[] = {0.16666992f, 0.5000163f};
#elif LOOK_UP_BITS == 0
static const real exp_q[] = {2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06,
                             2.4801521057868204e-05, 0.00019841269863171557, 0.0013888888917367081,
                             0.008333333333330039,   0.041666666666623824,   0.16666666666666669,
                             0.5000000000000001};
#elif LOOK_UP_BITS == 3
static const real exp_q[] = {0.00019842047189636849, 0.0013889588505409305, 0.008333333327851467,
                             0.0416666666173296,     0.16666666666666724,   0.5000000000000051};
#else
static const real exp_q[] = {0.0013889034639665864, 0.008333449934107185, 0.04166666666495362,
                             0.16666666665296223, 0.5};
#endif

#if LOOK_UP_BITS > 0
#if LOOK_UP_BITS == 4
#define EIGHTH(power, and_a_sixteenth) (real) power, (real)and_a_sixteenth
#else
#define EIGHTH(power, and_a_sixteenth) (real) power
#endif
static const real roots_of_two[] = {
    EIGHTH(1.0, 1.0442737824274138),
    EIGHTH(1.0905077326652577, 1.1387886347566916),
    EIGHTH(1.189207115002721, 1.241857812073484),
    EIGHTH(1.2968395546510096, 1.3542555469368927),
    EIGHTH(1.4142135623730951, 1.4768261459394993),
    EIGHTH(1.5422108254079407, 1.6104903319492543),
    EIGHTH(1.681792830507429, 1.7562521603732995),
    EIGHTH(1.8340080864093424, 1.9152065613971474),
};
#endif

/* exp(x) = mantissa 2^floor(n). The low bits of `exponent` hold floor(n) + bias. */
typedef struct {
    vreal mantissa, n;
    vbits exponent;
} exp_parts;

/* If `rounds_ln2`, ln 2 is one number, not two. The mantissa is times `factor`, a power of two. */
FL_INLINE exp_parts v_exp_parts(vreal x, int bias, bool rounds_ln2, real factor) {
    const real shift = ROUNDING_SHIFT / (1 << LOOK_UP_BITS) + (real)bias;
    vreal shifted = x * LOG2_E + shift, n = shifted - shift;
    /* Unfused, this product is exact only for a whole n and LN2_HIGH. */
    vreal r = v_fused(n, v_splat(rounds_ln2 ? -LN2 : -LN2_HIGH), x);
    if (!rounds_ln2) r -= n * LN2_LOW;
    vreal slope = V_POLYNOMIAL(r, exp_q) * r + 1;
#if LOOK_UP_BITS > 0
    vreal root = v_look_up(roots_of_two, factor, (vbits)shifted);
    return (exp_parts){slope * (root * r) + root, n, (vbits)shifted >> LOOK_UP_BITS};
#else
    return (exp_parts){(slope * r + 1) * factor, n, (vbits)shifted};
#endif
}

/* exp(x) for |x| <= -EXP_NORMAL_LIMIT. At most 1.5 ULP; NaN stays NaN. */
FL_INLINE vreal v_exp_normal(vreal x) {
    exp_parts parts = v_exp_parts(x, EXPONENT_BIAS, false, 1);
    return v_ldexp(parts.mantissa, parts.n, parts.exponent);
}

/* exp(x) for x <= 0. At most 1.5 ULP; exactly 0 below the normal range and at -inf; NaN stays NaN.
 */
FL_INLINE vreal v_exp_nonpositive(vreal x) {
    return v_keep(v_not_less(x, v_splat(EXP_NORMAL_LIMIT)), v_exp_normal(x));
}

#define EXP_LIFT BY_PRECISION(32, 256)

/* 2^EXP_LIFT exp(x), for use in ratios, and after begin_flush_to_zero. It is 0 below the normal
 * range and infinite above it; NaN stays NaN. At most 1.5 ULP, except that float32 may scale x by
 * 1 - 2.8e-9, which costs a ratio of two results 0.05 ULP per unit between their arguments. */
FL_INLINE vreal v_exp_lifted(vreal x) {
    const real least = -(EXPONENT_BIAS + EXP_LIFT) * LN2;
    const real most = (EXPONENT_BIAS - EXP_LIFT + (real)1.25) * LN2;
    /* v_ldexp reads either n or the exponent bits, and only the bits have the lift in them. */
    const real factor = LDEXP_READS_N ? BY_PRECISION(0x1p32f, 0x1p256) : 1;
    exp_parts parts = v_exp_parts(v_min(v_splat(most), v_max(v_splat(least), x)),
                                  EXPONENT_BIAS + EXP_LIFT, HAS_FMA && FL_REAL_BITS == 32, factor);
    return v_ldexp(parts.mantissa, parts.n, parts.exponent);
}

/* A number that may lie outside real's range, as a product of two that do not. */
typedef struct {
    vreal rounded, power_of_two;
} vproduct;

/* exp(x), with x clamped to nearly twice the normal range's limits. At most 1.5 ULP; NaN stays NaN.
 */
FL_INLINE vproduct v_exp_product(vreal x) {
    const real limit = BY_PRECISION(173, 1414);
    x = v_min(v_splat(limit), v_max(v_splat(-limit), x));
    exp_parts parts = v_exp_parts(x, 2 * EXPONENT_BIAS, false, 1);
    vbits first = parts.exponent >> 1, second = parts.exponent - first;
    return (vproduct){parts.mantissa * (vreal)(first << MANTISSA_BITS),
                      (vreal)(second << MANTISSA_BITS)};
}

/* exp(x) for any x. At most 1.5 ULP. */
FL_INLINE vreal v_exp(vreal x) {
    vproduct product = v_exp_product(x);
    return product.rounded * product.power_of_two;
}

#endif
