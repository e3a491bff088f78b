#include "train/kernels/clip.h"

#include "simd/simd.h"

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

const fl_clip_kernels FL_VARIANT(clip_kernels) = {clip_gradient};
