#include "train/kernels/heteroscedastic.h"

#include "simd/exp.h"

static void raise_sigmas_to_floor(const fl_outputs *outputs) {
    const int64_t width = outputs->width;
    for (int64_t row = 0; row < outputs->count; row++) {
        real *output = (real *)outputs->output + row * outputs->stride;
        for (int64_t i = width / 2; i < width; i++)
            if (output[i] < (real)FL_MIN_LOG_SIGMA) output[i] = FL_MIN_LOG_SIGMA;
    }
}

/* The mean's gradient is residual / sigma^2, so a badly fitted region can inflate its sigma and
 * stop learning. One factor of sigma back is beta-NLL with beta = 1/2 (Seitzer et al. 2022). */
static void scale_gradient_by_sigma(const fl_outputs *outputs) {
    const int64_t targets = outputs->width / 2;
    for (int64_t row = 0; row < outputs->count; row++) {
        const real *log_sigma = (real *)outputs->output + row * outputs->stride + targets;
        real *d_mean = (real *)outputs->gradient + row * outputs->stride;
        real *d_log_sigma = d_mean + targets;
        EACH_VECTOR(at, count, targets, {
            vreal sigma = v_exp(v_load_first(log_sigma + at, count));
            vreal of_mean = v_load_first(d_mean + at, count);
            vreal of_log_sigma = v_load_first(d_log_sigma + at, count);
            v_store_first(d_mean + at, of_mean * sigma, count);
            v_store_first(d_log_sigma + at, of_log_sigma * sigma, count);
        });
    }
}

const fl_heteroscedastic_kernels FL_VARIANT(heteroscedastic_kernels) = {raise_sigmas_to_floor,
                                                                        scale_gradient_by_sigma};
