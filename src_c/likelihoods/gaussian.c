/* The Gaussian negative log likelihood. With z = (mean - target) / sigma:
 *
 *   loss = log sigma + z^2 / 2 + log(2 pi) / 2
 *   d loss / d mean = z / sigma
 *   d loss / d log sigma = 1 - z^2
 *
 * 1 / sigma can overflow where z does not (a subnormal sigma, log_sigma = -100), so the careful
 * formula holds it as a product of two factors that are applied in turn. */
#include "likelihoods/define.h"

typedef enum { SIGMA, VAR, LOG_SIGMA, LOG_VAR } scale_form;

/* The options, which PyTorch's convention needs. With a floor above 0, a sigma or var of 0 is
 * allowed, and one below the floor is evaluated, gradient included, at the floor. */
enum { OMITS_CONSTANT, FLOOR };
enum { MEAN, SCALE };
/* The prologue's values. INVERSE times INVERSE_LIFT is 1 / var for VAR, and otherwise 1 / sigma. */
enum { LOG_NORMALIZER, INVERSE, INVERSE_LIFT };

FL_INLINE real constant(formula_mode mode) {
    return mode.option[OMITS_CONSTANT] ? 0 : HALF_LOG_2_PI;
}

FL_INLINE bool is_logarithm(scale_form form) { return form == LOG_SIGMA || form == LOG_VAR; }

/* d log sigma / d log scale */
FL_INLINE real half_if_variance(scale_form form) {
    return form == VAR || form == LOG_VAR ? (real)0.5 : 1;
}

FL_INLINE element_prologue prepare_scale(scale_form form, vreal scale, formula_mode mode) {
    const bool careful = mode.careful;
    const real floor = mode.option[FLOOR];
    const real power = half_if_variance(form);
    vreal log_scale = scale;
    vproduct inverse = {V_ZERO, v_splat(1)};
    vmask refused = v_first_lanes(0);
    if (is_logarithm(form) && careful) {
        inverse = v_exp_product(-power * scale);
    } else if (is_logarithm(form)) {
        refused = v_less(v_splat(-EXP_NORMAL_LIMIT / power), v_abs(scale));
        inverse.rounded = v_exp_normal(-power * scale);
    } else if (careful) {
        refused = v_less(scale, V_ZERO) | v_equal(scale, v_splat(floor > 0 ? NAN : 0));
        scale = v_max(v_splat(floor), scale);
        log_scale = v_log(scale);
        inverse.power_of_two = v_lifting_factor(scale);
        inverse.rounded = 1 / (scale * inverse.power_of_two);
    } else {
        real least = floor > REAL_MIN ? floor : REAL_MIN;
        refused = v_less(scale, v_splat(least)) | v_equal(scale, v_splat(INFINITY));
        log_scale = v_log_normal(scale, V_ZERO, -V_ZERO);
        inverse.rounded = 1 / scale;
    }
    vreal log_normalizer = power * log_scale + constant(mode);
    return (element_prologue){{log_normalizer, inverse.rounded, inverse.power_of_two}, refused};
}

/* A total needs only one log, that of four scales' product. The product's rounding errors are small
 * beside log(2 pi) / 2, but could exceed every term of a loss that omits it. */
FL_INLINE bool prepare_scales_jointly(scale_form form, const vreal *scale,
                                      element_prologue *prepared, formula_mode mode) {
    const real floor = mode.option[FLOOR];
    if (is_logarithm(form) || constant(mode) == 0) return false;
    const real fourth_root = BY_PRECISION(0x1p-31f, 0x1p-255); /* of the least normal number */
    const real least = floor > fourth_root ? floor : fourth_root;
    vreal product = (scale[0] * scale[1]) * (scale[2] * scale[3]);
    vreal low = v_min(v_min(scale[0], scale[1]), v_min(scale[2], scale[3]));
    /* The second test also finds NaN, which can hide a bad scale from the first. */
    if (v_any(v_less(low, v_splat(least)) | v_not_less(product, v_splat(INFINITY)))) return false;
    EACH_IN_GROUP(i, 4) {
        prepared[i].refused = v_first_lanes(0);
        prepared[i].value[LOG_NORMALIZER] = -V_ZERO;
        prepared[i].value[INVERSE] = 1 / scale[i];
        prepared[i].value[INVERSE_LIFT] = v_splat(1);
    }
    prepared[0].value[LOG_NORMALIZER] =
        half_if_variance(form) * v_log_normal(product, V_ZERO, -V_ZERO) + 4 * constant(mode);
    return true;
}

FL_INLINE element_terms gaussian(scale_form form, vreal target, const vreal *parameter,
                                 const vreal *prologue, formula_mode mode) {
    const vreal inverse = prologue[INVERSE],
                lift = mode.careful ? prologue[INVERSE_LIFT] : v_splat(1);
    vreal residual = parameter[MEAN] - target, z_squared;
    /* The curvature is that for LOG_SIGMA, the form that boosters use. */
    element_terms terms = {.curvature = {(inverse * lift) * (inverse * lift), v_splat(2)}};
    if (form == VAR) {
        z_squared = (residual * inverse) * (residual * lift);
        terms.gradient[MEAN] = residual * lift * inverse;
    } else {
        vreal z = residual * lift * inverse;
        z_squared = z * z;
        terms.gradient[MEAN] = z * lift * inverse;
    }
    terms.loss = (real)0.5 * z_squared + prologue[LOG_NORMALIZER];
    vreal d_log_scale = half_if_variance(form) - half_if_variance(form) * z_squared;
    terms.gradient[SCALE] = is_logarithm(form) ? d_log_scale : d_log_scale * lift * inverse;
    return terms;
}

#define DEFINE_FORM(uses, id, form, ...)                                                           \
    FL_INLINE element_prologue id##_prologue(vreal scale, formula_mode mode) {                     \
        return prepare_scale(form, scale, mode);                                                   \
    }                                                                                              \
    FL_INLINE bool id##_jointly(const vreal *scale, element_prologue *to, formula_mode mode) {     \
        return prepare_scales_jointly(form, scale, to, mode);                                      \
    }                                                                                              \
    FL_INLINE element_terms id##_terms(vreal y, const vreal *mean, const vreal *prologue,          \
                                       formula_mode mode) {                                        \
        return gaussian(form, y, mean, prologue, mode);                                            \
    }                                                                                              \
    DEFINE_KERNELS(uses, id, FL_ANY_NUMBER, 1,                                                     \
                   (.prologue = id##_prologue, .prologue_values = 3, .terms = id##_terms,          \
                    .joint_prologue = id##_jointly),                                               \
                   PARAMETER(mean), __VA_ARGS__)

DEFINE_FORM(FOR_LOSSES | FOR_BOOSTERS, gaussian, LOG_SIGMA, PARAMETER(log_sigma));
DEFINE_FORM(FOR_LOSSES, gaussian_log_var, LOG_VAR, PARAMETER(log_var));
DEFINE_FORM(FOR_LOSSES, gaussian_sigma, SIGMA, {"sigma", FL_ABOVE_ZERO});
DEFINE_FORM(FOR_LOSSES, gaussian_var, VAR, {"var", FL_ABOVE_ZERO});
