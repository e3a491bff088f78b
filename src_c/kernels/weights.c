#include "kernels/weights.h"

#include "kernels/sums.h"
#include "runtime/reduce.h"
#include "runtime/scratch.h"

#define TILE_ELEMENTS (16384 / (int)sizeof(real))

bool weights_are_valid(const real *weights, int64_t length, real most, bool may_be_negative) {
    /* As integers, NaN and infinity are above `most`. Adding 0 clears the sign of -0. */
    const real_bits sign = (real_bits)1 << (FL_REAL_BITS - 1),
                    kept = may_be_negative ? ~sign : ~(real_bits)0;
    vbits signs = {0};
    EACH_VECTOR(at, count, length, {
        vbits bits = (vbits)(v_load_first(weights + at, count) + 0) & kept;
        signs |= bits | ((vbits)v_splat(most) - bits);
    });
    return !v_any(v_nonzero((vreal)((signs & sign) >> 1)));
}

typedef struct {
    const fl_batch *batch;
    fl_grid grid;
} weight_plan;

static fl_status sum_tiles(const void *context, int64_t begin, int64_t end, fl_sum *sums) {
    const weight_plan *plan = context;
    /* Only a mean, which rescales them, takes weights beyond the computing type's range. */
    const bool mean = plan->batch->mean;
    const real most = mean || plan->batch->computing_type == FL_FLOAT64 ? REAL_MAX : FLT_MAX;
    for (int64_t index = begin; index < end; index++) {
        fl_tile tile;
        fl_box box;
        fl_grid_locate(&plan->grid, index, &tile);
        fl_box_init(&box, &plan->batch->sample_weight, &plan->grid, &tile, 0);
        const real *weights = view_box(&box, fl_scratch());
        if (!weights_are_valid(weights, tile.elements, most, !mean)) return FL_BAD_SAMPLE_WEIGHT;
        if (mean) fl_sum_add(sums, sum_reals(weights, tile.elements));
    }
    return FL_OK;
}

fl_status survey_as_real(const fl_batch *batch, uint64_t record_axes, weight_survey *survey) {
    if (!fl_scratch()) return FL_NO_MEMORY;
    uint64_t own_axes = 0;
    double repeats = 1;
    for (int i = 0; i < batch->rank; i++) {
        if (!(record_axes >> i & 1)) continue;
        if (batch->sample_weight.strides[i] == 0)
            repeats *= (double)batch->shape[i];
        else
            own_axes |= (uint64_t)1 << i;
    }
    weight_plan plan;
    plan.batch = batch;
    fl_grid_init(&plan.grid, batch->rank, batch->shape, own_axes, &batch->sample_weight, 1);
    fl_grid_cut(&plan.grid, TILE_ELEMENTS, 0);

    double totals[FL_MAX_SUMS];
    double nanoseconds = (double)plan.grid.elements * NANOSECONDS_PER_ELEMENT / 2;
    fl_status status = fl_reduce(
        &(fl_reduction){sum_tiles, &plan, plan.grid.tile_count, nanoseconds, false}, totals);
    if (status != FL_OK) return status;
    double typical = totals[0] / (double)plan.grid.elements;
    bool rescales = batch->mean && isnormal(typical) && (typical < 0x1p-8 || typical > 0x1p8);
    survey->factor = rescales ? ldexp(1, -ilogb(typical)) : 1;
    survey->total = totals[0] * survey->factor * repeats;
    return FL_OK;
}
