/* Student's t. With z = (location - y) / scale, h = df / 2, w = z^2 / df and f = w / (1 + w):
 *
 *   loss = log scale + log(2 pi) / 2 + K(h) + (h + 1/2) log1p(w)
 *   d loss / d location = (df + 1) f / (location - y)
 *   d loss / d log scale = 1 - (df + 1) f
 *   d loss / d log df = h K'(h) + h (log1p(w) - f) - f / 2
 *
 * K(h) = lgamma(h) - lgamma(h + 1/2) + log(h) / 2 falls like 1 / (8 h). Where f is small, the
 * remainder log1p(w) - f is f times a series. Then df appears only in df f = z^2 / (1 + w), so it
 * may be infinite. */
#include "likelihoods/define.h"

enum { LOCATION, LOG_SCALE };
enum { LOG_DF, HALF_DF, INVERSE_DF, NORMALIZER, D_NORMALIZER };

/* Within these, no product in the quick form leaves the type's range. */
#define ORDINARY_LOG BY_PRECISION(20, 160)
#define ORDINARY_SQUARE BY_PRECISION(1e20f, 1e160)

/* By the duplication formula K(x) = 2 delta(x) - delta(2 x), with Stirling's remainder delta. A
 * small h is first raised to x = h + 4 by Gamma's recurrence. */
FL_INLINE element_prologue prepare_df(vreal log_df, formula_mode mode) {
    (void)mode;
    const vreal h = (real)0.5 * v_exp(log_df), half = v_splat((real)0.5);
    const vmask is_small = v_less(h, v_splat(STIRLING_LEAST));
    const vreal x = v_add_where(is_small, h, v_splat(STIRLING_LEAST)), inverse = 1 / x;
    vreal k = 2 * v_stirling_remainder(inverse) - v_stirling_remainder(half * inverse);
    vreal slope = 2 * v_stirling_slope(inverse) - v_stirling_slope(half * inverse);
    if (v_any(is_small)) {
        vreal ratio = h + half, sum = 1 / ratio;
        for (int i = 1; i < STIRLING_LEAST; i++) {
            const vreal raised = h + (real)i, reciprocal = 1 / (raised * (raised + half));
            ratio *= (raised + half) * (raised + half) * reciprocal;
            sum += h * reciprocal;
        }
        const vreal log_ratio = v_log_normal(ratio * ratio * (2 * inverse), V_ZERO, -V_ZERO);
        k = v_add_where(is_small, k, half * (log_ratio - log_df));
        slope = v_select(is_small, h * inverse * (slope - half) + half * (1 - sum), slope);
    }
    return (element_prologue){.value = {log_df, h, v_exp(-log_df), k + HALF_LOG_2_PI, slope}};
}

typedef struct {
    vreal f, df_f;
    vreal share; /* 1 - f */
    vreal log1p_w;
    vreal log_width; /* log scale + log1p(w) / 2 */
    vreal d_location;
} tail;

/* The same by way of logarithms, for where z^2, w or the scale's inverse would overflow. */
FL_INLINE tail find_tail_carefully(vreal y, vreal location, vreal log_scale, vreal log_df) {
    const vreal residual = location - y, size = v_abs(residual);
    const vmask is_exact = v_equal(residual, V_ZERO);
    const vreal halved = v_log(v_abs((real)0.5 * location - (real)0.5 * y)) + LN2;
    const vreal log_size = v_select(v_equal(size, v_splat(INFINITY)), halved, v_log(size));
    const vreal log_z_squared = v_select(is_exact, v_splat(-INFINITY), 2 * (log_size - log_scale));
    const vreal log_w = v_select(is_exact, log_z_squared, log_z_squared - log_df);
    const vreal log1p_w = v_softplus(log_w), log_f = -v_softplus(-log_w);
    const vmask is_far = v_less(V_ZERO, log_w);
    const vreal log_df_f = v_select(is_far, log_df + log_f, log_z_squared - log1p_w);
    const vreal pull = v_exp(log_df_f - log_size) + v_exp(log_f - log_size);
    return (tail){
        v_exp(log_f),
        v_exp(log_df_f),
        v_exp(-log1p_w),
        log1p_w,
        v_select(is_far, log_size - (real)0.5 * (log_df + log_f), log_scale + (real)0.5 * log1p_w),
        v_keep(v_nonzero(residual), v_select(v_less(residual, V_ZERO), -pull, pull))};
}

FL_INLINE element_terms student_t(vreal y, const vreal *given, const vreal *df, formula_mode mode) {
    const vreal log_scale = given[LOG_SCALE], h = df[HALF_DF], inverse_df = df[INVERSE_DF];
    const vreal inverse_scale = mode.careful ? v_exp(-log_scale) : v_exp_normal(-log_scale);
    const vreal z = (given[LOCATION] - y) * inverse_scale, square = z * z, w = square * inverse_df;
    const vreal share = 1 / (1 + w), log1p_w = v_log1p_given(w, share);
    tail t = {w * share,
              square * share,
              share,
              log1p_w,
              log_scale + (real)0.5 * log1p_w,
              z * share * (1 + inverse_df) * inverse_scale};

    const vmask is_extreme = v_less(v_splat(ORDINARY_LOG), v_abs(log_scale)) |
                             v_less(df[LOG_DF], v_splat(-ORDINARY_LOG)) |
                             v_less(v_splat(ORDINARY_SQUARE), square);
    if (mode.careful && v_any(is_extreme)) {
        const tail other = find_tail_carefully(y, given[LOCATION], log_scale, df[LOG_DF]);
#define CHOOSE(field) v_select(is_extreme, other.field, t.field)
        t = (tail){CHOOSE(f),       CHOOSE(df_f),      CHOOSE(share),
                   CHOOSE(log1p_w), CHOOSE(log_width), CHOOSE(d_location)};
    }

    const vreal half_df_f = (real)0.5 * t.df_f;
    const vreal remainder = v_select(v_less(t.f, v_splat(LOG1P_REMAINDER_REACH)),
                                     -half_df_f * v_log1p_remainder_ratio(-t.f),
                                     v_times_unless_zero(h, t.log1p_w - t.f));
    /* The curvature of log df needs the trigamma function. This fit to it is within 3%. */
    const vreal heaviness = 3 / (2 * h + 3);
    return (element_terms){
        .loss = t.log_width + df[NORMALIZER] + (half_df_f + remainder),
        .gradient = {t.d_location, t.share - t.df_f,
                     df[D_NORMALIZER] + (remainder - (real)0.5 * t.f)},
        .curvature = {(1 - (real)(2.0 / 3) * heaviness) * inverse_scale * inverse_scale,
                      2 * (1 - heaviness), 1 / (1 + h * (2 + (real)(8.0 / 7) * h))},
        .needs_care = is_extreme};
}

DEFINE_LIKELIHOOD(student_t, FL_ANY_NUMBER, 8,
                  (.prologue = prepare_df, .prologue_values = 5, .terms = student_t),
                  PARAMETER(location), PARAMETER(log_scale), PARAMETER(log_df));
