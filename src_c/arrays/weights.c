#include "arrays/weights.h"

#include "arrays/sums.h"
#include "runtime/reduce.h"
#include "runtime/system.h"

#define TILE_ELEMENTS (16384 / (int)sizeof(real))

bool weights_are_valid(const real *weights, int64_t length, real most, bool may_be_negative) {
    vmask bad = v_first_lanes(0);
    WITH_CONSTANT_FLAG(is_signed, may_be_negative, EACH_VECTOR(at, count, length, {
                           const vreal weight = v_load_first(weights + at, count);
                           bad |= v_bad_weights(weight, is_signed) |
                                  v_less(v_splat(most), v_abs(weight));
                       }));
    return !v_any(bad);
}

typedef struct {
    const fl_batch *batch;
    fl_grid grid;
} weight_plan;

static fl_status sum_tiles(const void *context, int64_t begin, int64_t end, fl_sum *sums) {
    const weight_plan *plan = context;
    /* Only a mean accepts weights beyond the computing type's range, because it rescales them. */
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
    const double work = (double)plan.grid.elements / 2; /* a weight is half an element's work */
    fl_status status =
        fl_reduce(&(fl_reduction){sum_tiles, &plan, plan.grid.tile_count, work * sizeof(real),
                                  work * NANOSECONDS_PER_ELEMENT},
                  totals);
    if (status != FL_OK) return status;
    double typical = totals[0] / (double)plan.grid.elements;
    bool rescales = batch->mean && isnormal(typical) && (typical < 0x1p-8 || typical > 0x1p8);
    survey->factor = rescales ? ldexp(1, -ilogb(typical)) : 1;
    survey->total = totals[0] * survey->factor * repeats;
    return FL_OK;
}
