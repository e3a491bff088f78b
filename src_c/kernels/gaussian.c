/* The Gaussian's kernels: gaussian.h's formula in the elementwise loop, once per form of scale. */
#include "kernels/gaussian.h"
#include "kernels/tables.h"

FL_INLINE bool run_in_form(fl_scale_form form, const elementwise_tile *tile,
                           const fl_gaussian_options *options, fl_sum *sums) {
    const gaussian_constants constants = {
        .form = form,
        .constant = options->omits_constant ? 0 : HALF_LOG_2_PI,
        .floor = options->has_floor ? (real)options->floor : 0,
        .forbidden = options->has_floor ? NAN : 0,
    };
    const elementwise_likelihood likelihood = {prepare_scale, gaussian, &constants,
                                               prepare_scales_jointly};
    return elementwise_loop(tile, likelihood, sums);
}

#define DEFINE_KERNEL(name, form)                                                                  \
    static bool name(const elementwise_tile *tile, const void *options, fl_sum *sums) {            \
        return run_in_form(form, tile, options, sums);                                             \
    }
DEFINE_KERNEL(sigma_kernel, FL_SIGMA)
DEFINE_KERNEL(var_kernel, FL_VAR)
DEFINE_KERNEL(log_sigma_kernel, FL_LOG_SIGMA)
DEFINE_KERNEL(log_var_kernel, FL_LOG_VAR)

static fl_status nll(const fl_elementwise_problem *problem, const fl_gaussian_options *options,
                     double *loss) {
    static elementwise_kernel *const kernels[] = {[FL_SIGMA] = sigma_kernel,
                                                  [FL_VAR] = var_kernel,
                                                  [FL_LOG_SIGMA] = log_sigma_kernel,
                                                  [FL_LOG_VAR] = log_var_kernel};
    return run_elementwise(problem, kernels[options->form], options, FL_BAD_SCALE, loss);
}

const fl_gaussian_table FL_VARIANT(fl_gaussian) = {nll};
