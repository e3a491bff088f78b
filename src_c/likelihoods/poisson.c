/* Poisson counts y, with the mean mu = exp(log_mean):
 *
 *   loss = mu - y log mu + log y!,    gradient = mu - y,    curvature = mu
 *
 * For a large count the loss's terms cancel. So with r = mu / y it is taken as
 * y (r - 1 - log r) + (log y! - y log y + y), where both parts are small and positive. */
#include "likelihoods/define.h"

enum { LOG_MEAN, MEAN };

FL_INLINE element_prologue find_mean(vreal log_mean, formula_mode mode) {
    if (mode.careful) return (element_prologue){.value = {log_mean, v_exp(log_mean)}};
    return (element_prologue){{log_mean, v_exp_normal(log_mean)},
                              v_less(v_splat(-EXP_NORMAL_LIMIT), v_abs(log_mean))};
}

FL_INLINE element_terms poisson(vreal y, const vreal *others, const vreal *prologue,
                                formula_mode mode) {
    (void)others;
    const vreal log_mean = prologue[LOG_MEAN], mean = prologue[MEAN], infinity = v_splat(INFINITY);
    const vmask is_zero = v_equal(y, V_ZERO), overflows = v_equal(mean, infinity);
    vreal ratio = mean / v_select(is_zero, mean, y), gradient = mean - y;
    if (mode.careful && v_any(overflows)) { /* a huge count may bring the results back in range */
        const vreal root = v_exp((real)0.5 * log_mean);
        ratio = v_select(overflows, root / y * root, ratio);
        gradient = v_select(overflows & v_less(ratio, infinity), y * (ratio - 1), gradient);
    }
    const vmask is_extreme = v_less(ratio, v_splat(REAL_MIN)) | v_equal(ratio, infinity);
    vreal excess = y * (ratio - 1 - v_log_normal(ratio, V_ZERO, -V_ZERO));
    if (mode.careful && v_any(is_extreme)) {
        const vreal direct = gradient - y * (log_mean - v_log(y));
        excess = v_select(is_extreme, v_select(overflows, mean, direct), excess);
    }
    const vreal loss = mode.needs_loss ? excess + v_log_factorial_remainder(y) : excess;
    return (element_terms){.loss = v_select(is_zero, mean, loss),
                           .gradient = {gradient},
                           .curvature = {mean},
                           .needs_care = is_extreme};
}

DEFINE_LIKELIHOOD(poisson, FL_COUNT, 5,
                  (.prologue = find_mean, .prologue_values = 2, .terms = poisson),
                  PARAMETER(log_mean));
