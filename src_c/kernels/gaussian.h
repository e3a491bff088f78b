/* The Gaussian negative log likelihood. With z = (mean - target) / sigma:
 *
 *   loss = log sigma + z^2 / 2 + log(2 pi) / 2
 *   d loss / d mean = z / sigma
 *   d loss / d log sigma = 1 - z^2
 *
 * 1 / sigma can overflow where z does not (a subnormal sigma, log_sigma = -100), so the careful
 * formula holds it as a product of two factors that are applied in turn. */
#ifndef FL_KERNELS_GAUSSIAN_H
#define FL_KERNELS_GAUSSIAN_H

#include "kernels/elementwise.h"
#include "simd/exp.h"
#include "simd/log.h"

#define HALF_LOG_2_PI ((real)0.9189385332046728)

enum { MEAN, SCALE };
/* The prologue's values. INVERSE times INVERSE_LIFT is 1 / var for FL_VAR, and otherwise 1 / sigma.
 */
enum { LOG_NORMALIZER, INVERSE, INVERSE_LIFT };

typedef struct {
    fl_scale_form form;
    real constant, floor;
    real forbidden; /* the scale 0, or NaN when 0 is allowed */
} gaussian_constants;

FL_INLINE bool is_logarithm(fl_scale_form form) {
    return form == FL_LOG_SIGMA || form == FL_LOG_VAR;
}

/* d log sigma / d log scale */
FL_INLINE real half_if_variance(fl_scale_form form) {
    return form == FL_VAR || form == FL_LOG_VAR ? (real)0.5 : 1;
}

FL_INLINE element_prologue prepare_scale(vreal scale, const void *context, bool careful) {
    const gaussian_constants *constants = context;
    const real power = half_if_variance(constants->form);
    vreal log_scale = scale;
    vproduct inverse = {V_ZERO, v_splat(1)};
    vmask refused = v_first_lanes(0);
    if (is_logarithm(constants->form) && careful) {
        inverse = v_exp_product(-power * scale);
    } else if (is_logarithm(constants->form)) {
        refused = v_less(v_splat(-EXP_NORMAL_LIMIT / power), v_abs(scale));
        inverse.rounded = v_exp_normal(-power * scale);
    } else if (careful) {
        refused = v_less(scale, V_ZERO) | v_equal(scale, v_splat(constants->forbidden));
        scale = v_max(v_splat(constants->floor), scale);
        log_scale = v_log(scale);
        inverse.power_of_two = v_lifting_factor(scale);
        inverse.rounded = 1 / (scale * inverse.power_of_two);
    } else {
        real least = constants->floor > REAL_MIN ? constants->floor : REAL_MIN;
        refused = v_less(scale, v_splat(least)) | v_equal(scale, v_splat(INFINITY));
        log_scale = v_log_normal(scale, V_ZERO, -V_ZERO);
        inverse.rounded = 1 / scale;
    }
    vreal log_normalizer = power * log_scale + constants->constant;
    return (element_prologue){{log_normalizer, inverse.rounded, inverse.power_of_two}, refused};
}

/* A total needs only the log of four scales' product. Its roundings are small beside the constant,
 * but without that they could exceed every term. */
FL_INLINE bool prepare_scales_jointly(const vreal *scale, element_prologue *prepared,
                                      const void *context) {
    const gaussian_constants *constants = context;
    if (is_logarithm(constants->form) || constants->constant == 0) return false;
    const real fourth_root = BY_PRECISION(0x1p-31f, 0x1p-255); /* of the least normal number */
    const real least = constants->floor > fourth_root ? constants->floor : fourth_root;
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
        half_if_variance(constants->form) * v_log_normal(product, V_ZERO, -V_ZERO) +
        4 * constants->constant;
    return true;
}

FL_INLINE element_terms gaussian(vreal target, const vreal *parameter, const vreal *prologue,
                                 const void *context, bool careful) {
    const fl_scale_form form = ((const gaussian_constants *)context)->form;
    const vreal inverse = prologue[INVERSE], lift = careful ? prologue[INVERSE_LIFT] : v_splat(1);
    vreal residual = parameter[MEAN] - target, z_squared;
    element_terms terms;
    if (form == FL_VAR) {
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

#endif
