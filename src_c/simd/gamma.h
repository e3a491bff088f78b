/* What is left of the gamma function once its large terms are taken out. Likelihoods are written
 * in these, since subtracting one large lgamma from another would lose the result's digits.
 *
 * Stirling's remainder is delta(x) = lgamma(x) - (x - 1/2) log x + x - log(2 pi) / 2. It falls like
 * 1 / (12 x). A smaller argument than STIRLING_LEAST is first raised by Gamma's recurrence. */
#ifndef FL_SIMD_GAMMA_H
#define FL_SIMD_GAMMA_H

#include "exp.h"
#include "log.h"

#define HALF_LOG_2_PI ((real)0.9189385332046728)
#define STIRLING_LEAST 4

/* delta(x), given 1 / x. The fit is within 0.2 ULP. */
FL_INLINE vreal v_stirling_remainder(vreal inverse) {
#if FL_REAL_BITS == 32
    static const real q[] = {-0.0005066983f, 0.0007903749f, -0.0027777378f, 0.083333336f};
#else
    static const real q[] = {0.9481136930893833,     -0.4716172505351697,    0.12576373504392327,
                             -0.027260833476075257,  0.00634259636792375,    -0.0019161853098188927,
                             0.0008417338075277033,  -0.0005952379667981216, 0.0007936507931476311,
                             -0.0027777777777770007, 0.08333333333333333};
#endif
    return inverse * V_POLYNOMIAL(inverse * inverse, q);
}

/* x delta'(x), which is x (digamma(x) - log x) + 1/2, given 1 / x. The fit is within 0.4 ULP. */
FL_INLINE vreal v_stirling_slope(vreal inverse) {
#if FL_REAL_BITS == 32
    static const real q[] = {0.003397054f, -0.003940102f, 0.00833299f, -0.083333336f};
#else
    static const real q[] = {-16.272492444252475,   7.874672567242462,    -2.0004758503978333,
                             0.3992958066655563,    -0.08204835156459736, 0.021067490343790643,
                             -0.007575437694477858, 0.004166664261695412, -0.003968253958849537,
                             0.008333333333318827,  -0.08333333333333333};
#endif
    return inverse * V_POLYNOMIAL(inverse * inverse, q);
}

/* log y! - y log y + y, for a finite y > 0, whole or not. It is log(2 pi y) / 2 + delta(y). The
 * error is a few eps times the greater of that and 1. */
FL_INLINE vreal v_log_factorial_remainder(vreal y) {
    const vmask is_small = v_less(y, v_splat(STIRLING_LEAST));
    const vreal x = v_add_where(is_small, y, v_splat(STIRLING_LEAST));
    /* For a small y, y! = Gamma(x) / ((y + 1) (y + 2) (y + 3)). */
    const vreal ratio = x * x * x / ((y + 1) * (y + 2) * (y + 3));
    const vreal growth = x / v_max(v_splat(16 * REAL_MIN), y);
    const vreal rest = y * v_log_normal(growth, V_ZERO, -V_ZERO) - STIRLING_LEAST;
    const vreal log_x = v_log_normal(v_select(is_small, x * ratio * ratio, y), V_ZERO, -V_ZERO);
    return v_add_where(is_small, (real)0.5 * log_x + HALF_LOG_2_PI, rest) +
           v_stirling_remainder(1 / x);
}

#define LOG1P_REMAINDER_REACH ((real)0.29)

/* (t - log1p(t)) / t, which is near t / 2, to a few ULP for |t| <= LOG1P_REMAINDER_REACH. */
FL_INLINE vreal v_log1p_remainder_ratio(vreal t) {
    const vreal inverse = 1 / (2 + t), s = t * inverse;
    return s - s * s * inverse * V_POLYNOMIAL(s * s, log_q);
}

/* log(1 + exp(x)), for any x. */
FL_INLINE vreal v_softplus(vreal x) {
    return v_max(V_ZERO, x) + v_log1p(v_exp_nonpositive(-v_abs(x)));
}

#endif
