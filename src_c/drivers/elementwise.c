/* The driver for elementwise likelihoods.
 *
 * A broadcast parameter's gradient is a sum over some axes. The tiles that add to the same sums
 * form a group. One thread adds up a group, so no sum is shared and the order of its terms is
 * fixed. When groups are too few to occupy the threads, each is cut into parts, whose sums are
 * added afterwards.
 */
#include <stdlib.h>

#include "arrays/sums.h"
#include "drivers/elementwise/tile.h"
#include "runtime/parallel.h"

#define BUFFERED_TILE (MAX_TILE / 4) /* several of these fit in the L1 cache */
#define LONG_RUN (MAX_TILE / 16)     /* worth a tile of its own, if that saves a copy */
#define ENOUGH_UNITS 64
#define MIN_TILES_PER_PART 8

static double *part_sums(const elementwise_plan *plan, int64_t unit, int p) {
    return plan->part_sums + (unit * FL_MAX_PARAMETERS + p) * plan->part_elements;
}

static void store_sums(const elementwise_plan *plan, const fl_tile *kept, int p,
                       const double *sums) {
    fl_box box;
    fl_box_init(&box, plan->operand, &plan->grid, kept, GRADIENT + p);
    store_box_from_double(&box, sums);
}

/* A unit is one part of one group. */
static fl_status run_grouped_unit(const elementwise_plan *plan, int64_t unit, workspace *work,
                                  fl_sum *sums) {
    const fl_grid *grid = &plan->grid;
    int64_t first = unit / plan->parts * plan->group_tiles, part = unit % plan->parts;
    work->group_elements = 0;
    fl_tile tile;
    int64_t end = fl_part_start(plan->group_tiles, plan->parts, part + 1);
    for (int64_t i = fl_part_start(plan->group_tiles, plan->parts, part); i < end; i++) {
        fl_grid_locate(grid, first + i, &tile);
        const fl_status status = run_tile(plan, &tile, work, sums);
        if (status != FL_OK) return status;
    }

    for (int p = 0; p < FL_MAX_PARAMETERS; p++) {
        if (plan->role[p] != GROUPED) continue;
        fl_grid_locate(grid, first, &tile); /* every tile of the group is a prefix of this one */
        for (int64_t i = work->group_elements; i < tile.elements; i++) work->group_sums[p][i] = 0;
        sum_along_axes(work->group_sums[p], &tile, grid->rank, grid->first_axes);
        if (plan->parts == 1)
            store_sums(plan, &tile, p, work->group_sums[p]);
        else
            memcpy(part_sums(plan, unit, p), work->group_sums[p],
                   (size_t)tile.elements * sizeof(double));
    }
    return FL_OK;
}

static fl_status run_units(const void *context, int64_t begin, int64_t end, fl_sum *sums) {
    const elementwise_plan *plan = context;
    workspace *work = fresh_workspace();
    fl_status status = FL_OK;
    for (int64_t unit = begin; unit < end && status == FL_OK; unit++) {
        if (plan->grid.first_axes) {
            status = run_grouped_unit(plan, unit, work, sums);
        } else {
            fl_tile tile;
            fl_grid_locate(&plan->grid, unit, &tile);
            status = run_tile(plan, &tile, work, sums);
        }
    }
    if (plan->streams) end_streaming();
    return status;
}

static void add_up_parts(const elementwise_plan *plan, int64_t group, int p) {
    fl_tile kept;
    fl_grid_locate(&plan->grid, group * plan->group_tiles, &kept);
    for (int i = 0; i < plan->grid.rank; i++) {
        if (!(plan->grid.first_axes >> i & 1)) continue;
        kept.elements /= kept.extent[i];
        kept.extent[i] = 1;
    }
    double *total = part_sums(plan, group * plan->parts, p);
    for (int64_t part = 1; part < plan->parts; part++) {
        const double *terms = part_sums(plan, group * plan->parts + part, p);
        for (int64_t i = 0; i < kept.elements; i++) total[i] += terms[i];
    }
    store_sums(plan, &kept, p, total);
}

static void cut_grid(elementwise_plan *plan) {
    fl_grid *grid = &plan->grid;
    const int64_t run = grid->axis[0].size;
    bool runs_are_direct = run >= LONG_RUN && grid->elements > BUFFERED_TILE;
    int also_along = 0;
    for (int k = 0; k < OPERAND_COUNT && grid->elements > BUFFERED_TILE; k++) {
        int64_t stride = grid->axis[0].stride[k];
        if (stride == 0 || access_to_operand(plan, k, stride) != NO_VECTOR_ACCESS) continue;
        runs_are_direct = false;
        if (!also_along && !grid->first_axes) also_along = fl_grid_fastest_axis(grid, k);
    }
    int64_t longest = grid->first_axes ? BUFFERED_TILE : MAX_TILE;
    fl_grid_cut(grid, runs_are_direct ? fl_min(run, longest) : BUFFERED_TILE, also_along);
    plan->last_repeats = grid->tile_count > 1 && fl_grid_tile_stride(grid, plan->last) == 0;
}

/* Returns the number of groups. */
static int64_t plan_groups(elementwise_plan *plan) {
    const fl_grid *grid = &plan->grid;
    int64_t groups = 1;
    plan->group_tiles = plan->part_elements = plan->parts = 1;
    for (int i = 0; i < grid->rank; i++) {
        if (grid->first_axes >> i & 1) {
            plan->group_tiles *= grid->axis[i].tile_count;
        } else {
            groups *= grid->axis[i].tile_count;
            plan->part_elements *= grid->axis[i].tile_size;
        }
    }
    if (plan->group_tiles > 1)
        plan->parts =
            fl_max(1, fl_min(ENOUGH_UNITS / groups, plan->group_tiles / MIN_TILES_PER_PART));
    return groups;
}

static fl_status run_pass(elementwise_plan *plan, double *loss_sum) {
    cut_grid(plan);
    int64_t groups = plan_groups(plan), units = groups * plan->parts;
    plan->part_sums = NULL;
    if (plan->parts > 1) {
        plan->part_sums =
            malloc((size_t)(units * FL_MAX_PARAMETERS * plan->part_elements) * sizeof(double));
        if (!plan->part_sums) return FL_NO_MEMORY;
    }

    double totals[FL_MAX_SUMS];
    const double elements = (double)plan->grid.elements;
    fl_status status = fl_reduce(&(fl_reduction){run_units, plan, units, elements * sizeof(real),
                                                 elements * plan->cost * NANOSECONDS_PER_ELEMENT},
                                 totals);
    if (status == FL_OK) *loss_sum = totals[0];
    for (int p = 0; p < FL_MAX_PARAMETERS && status == FL_OK; p++) {
        if (plan->role[p] == TOTALLED) {
            fl_box box;
            fl_box_start(&box, plan->operand[GRADIENT + p].data, plan->operand[GRADIENT + p].dtype);
            store_box_from_double(&box, &totals[1 + p]);
        } else if (plan->role[p] == GROUPED && plan->parts > 1) {
            for (int64_t group = 0; group < groups; group++) add_up_parts(plan, group, p);
        }
    }
    if (plan->part_sums) free(plan->part_sums);
    return status;
}

/* Gives a role to as many of the pending gradients as one pass can serve: a pass has one grouping.
 * Returns those that are left. */
static unsigned assign_roles(elementwise_plan *plan, unsigned pending) {
    fl_grid *grid = &plan->grid;
    grid->first_axes = 0;
    for (int p = 0; p < FL_MAX_PARAMETERS; p++) {
        plan->role[p] = UNWANTED;
        if (!(pending >> p & 1)) continue;
        uint64_t summed = 0;
        for (int i = 0; i < grid->rank; i++)
            if (grid->axis[i].stride[GRADIENT + p] == 0 && grid->axis[i].size > 1)
                summed |= (uint64_t)1 << i;
        if (summed == 0) {
            plan->role[p] = STORED;
        } else if (summed == FL_ALL_AXES >> (64 - grid->rank)) {
            plan->role[p] = TOTALLED;
        } else if (grid->first_axes == 0 || grid->first_axes == summed) {
            plan->role[p] = GROUPED;
            grid->first_axes = summed;
        } else {
            continue;
        }
        pending &= ~(1u << p);
    }
    return pending;
}

static bool outgrows_the_cache(const elementwise_plan *plan) {
    const fl_grid *grid = &plan->grid;
    if (grid->elements < STREAMED_BYTES / OPERAND_COUNT / (int)sizeof(double)) return false;
    double bytes = 0;
    for (int k = 0; k < OPERAND_COUNT; k++) {
        double own = plan->operand[k].data ? (double)fl_itemsize(plan->operand[k].dtype) : 0;
        for (int i = 0; i < grid->rank; i++)
            if (grid->axis[i].stride[k] != 0) own *= (double)grid->axis[i].size;
        bytes += own;
    }
    return bytes > STREAMED_BYTES;
}

fl_status run_elementwise(const fl_elementwise_problem *problem, elementwise_kernel *kernel,
                          int parameters, double cost, double *loss) {
    if (!fl_scratch()) return FL_NO_MEMORY;
    const fl_batch *batch = &problem->batch;
    elementwise_plan plan;
    plan.kernel = kernel;
    plan.option = problem->option;
    plan.parameters = parameters;
    plan.last = PARAMETERS + parameters - 1;
    plan.cost = cost;
    plan.operand[TARGET] = problem->target;
    plan.operand[WEIGHT] = batch->sample_weight;
    plan.operand[LOSSES] = batch->losses;
    unsigned pending = 0;
    for (int p = 0; p < FL_MAX_PARAMETERS; p++) {
        plan.operand[PARAMETERS + p] = p < parameters ? problem->parameter[p] : (fl_array){0};
        plan.operand[GRADIENT + p] = p < parameters ? problem->gradient[p] : (fl_array){0};
        if (plan.operand[GRADIENT + p].data) pending |= 1u << p;
    }
    fl_grid_init(&plan.grid, batch->rank, batch->shape, FL_ALL_AXES, plan.operand, OPERAND_COUNT);
    plan.totals_loss = loss != NULL;
    if (loss) *loss = reduced_loss(batch, 0, 0);
    if (plan.grid.elements == 0) return FL_OK;

    plan.streams = outgrows_the_cache(&plan);
    /* Only a mean needs the weights first. The loop itself refuses any that is not finite. */
    weight_survey weights = {.factor = 1};
    fl_status status =
        batch->mean ? survey_weights(batch, FL_ALL_AXES, plan.grid.elements, &weights) : FL_OK;
    plan.weight_factor = weights.factor;
    plan.gradient_factor = gradient_factor(batch, weights.total);
    double loss_sum = 0;
    while (status == FL_OK) {
        pending = assign_roles(&plan, pending);
        status = run_pass(&plan, &loss_sum);
        if (!pending) break;
    }
    /* The loop does not say whether it refused a weight or a parameter. */
    if (status == FL_BAD_PARAMETER &&
        survey_weights(batch, FL_ALL_AXES, plan.grid.elements, &weights))
        return FL_BAD_SAMPLE_WEIGHT;
    if (loss) *loss = reduced_loss(batch, loss_sum, weights.total);
    return status;
}
