#include "train/output_rules.h"

#include "simd/exp.h"

static void raise_to_floor(const fl_outputs *outputs, int64_t columns) {
    const int64_t width = outputs->width;
    for (int64_t row = 0; row < outputs->count; row++) {
        real *output = (real *)outputs->output + row * outputs->stride;
        for (int64_t i = columns; i < width; i++)
            if (output[i] < (real)FL_MIN_LOG_SCALE) output[i] = FL_MIN_LOG_SCALE;
    }
}

static void weigh_by_scale(const fl_outputs *outputs, int64_t columns) {
    const int64_t width = outputs->width;
    for (int64_t row = 0; row < outputs->count; row++) {
        const real *log_scale = (real *)outputs->output + row * outputs->stride + columns;
        real *gradient = (real *)outputs->gradient + row * outputs->stride;
        EACH_VECTOR(at, count, columns, {
            const vreal scale = v_exp(v_load_first(log_scale + at, count));
            /* Every load comes first: one that overlaps a masked store has to wait for it. */
            vreal of[FL_MAX_PARAMETERS] = {0};
            EACH_IN_GROUP(p, FL_MAX_PARAMETERS) {
                if (p * columns < width) of[p] = v_load_first(gradient + p * columns + at, count);
            }
            EACH_IN_GROUP(p, FL_MAX_PARAMETERS) {
                if (p * columns < width)
                    v_store_first(gradient + p * columns + at, of[p] * scale, count);
            }
        });
    }
}

/* The rows are padded with zeros to whole vectors. NaN stays NaN, so that divergence is seen. */
static void clip_gradient(const fl_outputs *outputs, double limit, const void *weight) {
    const fl_outputs o = *outputs;
    for (int64_t row = 0; row < o.count; row++) {
        const vreal high =
            v_splat((real)limit * (weight ? ((const real *)weight)[o.first + row] : 1));
        real *gradient = (real *)o.gradient + row * o.stride;
        for (int64_t at = 0; at < o.width; at += LANES)
            v_store(gradient + at, v_max(-high, v_min(high, v_load(gradient + at))));
    }
}

const fl_output_rules FL_VARIANT(output_rules) = {raise_to_floor, weigh_by_scale, clip_gradient};
