/* The Gaussian negative log likelihood. With z = (mean - target) / sigma:
 *
 *   loss = log sigma + z^2 / 2 + log(2 pi) / 2
 *   d loss / d mean = z / sigma
 *   d loss / d log sigma = 1 - z^2
 *
 * 1 / sigma can overflow where z does not (a subnormal sigma, log_sigma = -100), so the careful
 * formula holds it as a product of two factors that are applied in turn. */
#include "kernels/elementwise.h"
#include "kernels/tables.h"
#include "simd/exp.h"
#include "simd/log.h"

#define HALF_LOG_2_PI ((real)0.9189385332046728)

enum { MEAN, SCALE };

typedef struct {
    fl_scale_form form;
    real constant, floor;
    real forbidden; /* the scale 0, or NaN when 0 is allowed */
} gaussian_constants;

FL_INLINE vreal times(vreal x, vproduct factor) { return x * factor.power_of_two * factor.rounded; }

FL_INLINE element_terms gaussian(vreal target, const vreal *parameter, const void *context,
                                 bool careful) {
    const gaussian_constants *constants = context;
    const fl_scale_form form = constants->form;
    const bool is_log = form == FL_LOG_SIGMA || form == FL_LOG_VAR;
    const real half_if_variance = form == FL_VAR || form == FL_LOG_VAR ? (real)0.5 : 1;
    vreal residual = parameter[MEAN] - target, scale = parameter[SCALE];

    element_terms terms = {.refused = v_first_lanes(0)};
    vreal log_sigma;
    vproduct inverse; /* 1 / var for FL_VAR, and otherwise 1 / sigma */
    if (is_log && careful) {
        log_sigma = half_if_variance * scale;
        inverse = v_exp_product(-log_sigma);
    } else if (is_log) {
        log_sigma = half_if_variance * scale;
        terms.refused = v_less(v_splat(-EXP_NORMAL_LIMIT), v_abs(log_sigma));
        inverse = (vproduct){v_exp_normal(-log_sigma), v_splat(1)};
    } else if (careful) {
        terms.refused = v_less(scale, V_ZERO) | v_equal(scale, v_splat(constants->forbidden));
        scale = v_max(v_splat(constants->floor), scale);
        log_sigma = half_if_variance * v_log(scale);
        vreal lift = v_lifting_factor(scale);
        inverse = (vproduct){1 / (scale * lift), lift};
    } else {
        real least = constants->floor > REAL_MIN ? constants->floor : REAL_MIN;
        terms.refused = v_less(scale, v_splat(least)) | v_equal(scale, v_splat(INFINITY));
        log_sigma = half_if_variance * v_log_normal(scale, V_ZERO, -V_ZERO);
        inverse = (vproduct){1 / scale, v_splat(1)};
    }

    vreal z_squared;
    if (form == FL_VAR) {
        z_squared = (residual * inverse.rounded) * (residual * inverse.power_of_two);
        terms.gradient[MEAN] = times(residual, inverse);
    } else {
        vreal z = times(residual, inverse);
        z_squared = z * z;
        terms.gradient[MEAN] = times(z, inverse);
    }
    terms.loss = (real)0.5 * z_squared + (log_sigma + constants->constant);
    vreal d_log_scale = half_if_variance - half_if_variance * z_squared;
    terms.gradient[SCALE] = is_log ? d_log_scale : times(d_log_scale, inverse);
    return terms;
}

FL_INLINE bool sweep_in_form(fl_scale_form form, const elementwise_tile *tile,
                             const fl_gaussian_options *options, fl_sum *sums) {
    const gaussian_constants constants = {
        .form = form,
        .constant = options->omits_constant ? 0 : HALF_LOG_2_PI,
        .floor = options->has_floor ? (real)options->floor : 0,
        .forbidden = options->has_floor ? NAN : 0,
    };
    return elementwise_loop(tile, gaussian, &constants, sums);
}

static bool kernel(const elementwise_tile *tile, const void *context, fl_sum *sums) {
    const fl_gaussian_options *options = context;
    switch (options->form) {
    case FL_SIGMA: return sweep_in_form(FL_SIGMA, tile, options, sums);
    case FL_VAR: return sweep_in_form(FL_VAR, tile, options, sums);
    case FL_LOG_SIGMA: return sweep_in_form(FL_LOG_SIGMA, tile, options, sums);
    default: return sweep_in_form(FL_LOG_VAR, tile, options, sums);
    }
}

static fl_status nll(const fl_elementwise_problem *problem, const fl_gaussian_options *options,
                     double *loss) {
    return run_elementwise(problem, kernel, options, FL_BAD_SCALE, loss);
}

const fl_gaussian_table FL_VARIANT(fl_gaussian) = {nll};
