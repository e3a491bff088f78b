#include "kernels/optimizer.h"

#include "simd/exp.h"

FL_INLINE void update_with(fl_optimizer optimizer, const fl_step *step,
                           const fl_parameter_block *block) {
    const real momentum = FL_MOMENTUM;
    const real first_gain = 1 - FL_MOMENTUM, second_gain = 1 - FL_SQUARES_MOMENTUM;
    const real scale = step->gradient_scale, rate = step->rate, epsilon = step->epsilon;
    const real *gradient = block->gradient;
    real *w = block->parameters, *m = block->first_moments, *v = block->second_moments;
    const int64_t rows = block->rows, columns = block->columns, stride = block->stride;

    for (int64_t row = 0; row < rows; row++) {
        const real shrinkage = row < block->weight_rows ? step->shrinkage : 1;
        for (int64_t at = row * stride; at < row * stride + columns; at += LANES) {
            vreal g = v_load(gradient) * scale, first = v_load(m + at), direction;
            gradient += LANES;
            if (optimizer == FL_SUM_GRADIENTS) {
                v_store(m + at, first + g);
                continue;
            }
            if (optimizer == FL_SGD) {
                direction = first = momentum * first + g;
            } else {
                vreal second = v_load(v + at);
                first += first_gain * (g - first);
                second += second_gain * (g * g - second);
                v_store(v + at, second);
                direction = first / (v_sqrt(second) + epsilon);
            }
            v_store(m + at, first);
            v_store(w + at, v_load(w + at) * shrinkage - rate * direction);
        }
    }
}

/* A dead unit's moments would decay into subnormal numbers, and slow every later epoch. */
static void update(const fl_step *step, const fl_parameter_block *block) {
    unsigned mode = begin_flush_to_zero();
    switch (step->optimizer) {
    case FL_ADAM: update_with(FL_ADAM, step, block); break;
    case FL_SGD: update_with(FL_SGD, step, block); break;
    case FL_SUM_GRADIENTS: update_with(FL_SUM_GRADIENTS, step, block); break;
    }
    end_flush_to_zero(mode);
}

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

const fl_optimizer_kernels FL_VARIANT(optimizer_kernels) = {update, raise_sigmas_to_floor,
                                                            scale_gradient_by_sigma};
