#include "arrays/grid.h"

#include <stdlib.h>

#define LINE_ELEMENTS 16 /* a cache line of float32, and the widest vector */

/* A sort key. A stride of 0 wraps round to the largest value, so broadcast axes sort last. */
static uint64_t closeness(int64_t stride) { return (uint64_t)llabs(stride) - 1; }

static bool continues(const fl_axis *inner, const fl_axis *outer, int operand_count) {
    for (int k = 0; k < operand_count; k++)
        if (outer->stride[k] != inner->stride[k] * inner->size) return false;
    return true;
}

static const int64_t *leading_strides(int rank, const int64_t *shape, uint64_t axes,
                                      const fl_array *operands, int operand_count) {
    for (int k = 0; k < operand_count && rank > 1; k++) {
        bool is_whole = operands[k].data;
        for (int i = 0; i < rank && is_whole; i++)
            is_whole = operands[k].strides[i] != 0 || shape[i] == 1 || !(axes >> i & 1);
        if (is_whole) return operands[k].strides;
    }
    return NULL;
}

void fl_grid_init(fl_grid *grid, int rank, const int64_t *shape, uint64_t axes,
                  const fl_array *operands, int operand_count) {
    int order[FL_MAX_RANK], count = 0;
    const int64_t *leading = leading_strides(rank, shape, axes, operands, operand_count);
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1) || shape[axis] == 1) continue;
        int place = count++;
        for (; leading && place > 0 &&
               closeness(leading[order[place - 1]]) > closeness(leading[axis]);
             place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }

    grid->rank = 0;
    grid->elements = 1;
    grid->first_axes = 0;
    for (int i = 0; i < count; i++) {
        fl_axis *axis = &grid->axis[grid->rank];
        axis->size = shape[order[i]];
        for (int k = 0; k < FL_MAX_OPERANDS; k++) axis->stride[k] = 0;
        for (int k = 0; k < operand_count; k++)
            if (operands[k].data) axis->stride[k] = operands[k].strides[order[i]];
        grid->elements *= axis->size;
        if (grid->rank > 0 && continues(axis - 1, axis, operand_count))
            axis[-1].size *= axis->size;
        else
            grid->rank++;
    }
    if (grid->rank == 0) grid->axis[grid->rank++] = (fl_axis){.size = 1};
}

/* Cuts the axis into nearly equal tiles of at most `most`, in whole vectors if possible. A count
 * above 4 is rounded up to a multiple of 4, so that two or four threads get equal shares. */
static void cut_axis(fl_axis *axis, int64_t most) {
    axis->tile_size = axis->size;
    axis->tile_count = 1;
    if (axis->size <= most) return;
    int64_t unit = most >= LINE_ELEMENTS ? LINE_ELEMENTS : 1;
    int64_t count = fl_ceil_div(axis->size, most & -unit);
    if (count > 4) count = (count + 3) & -4;
    int64_t even = fl_ceil_div(axis->size, count);
    axis->tile_size = (even + unit - 1) & -unit;
    axis->tile_count = fl_ceil_div(axis->size, axis->tile_size);
}

void fl_grid_cut(fl_grid *grid, int64_t capacity, int also_along) {
    int64_t reserved = also_along ? fl_min(grid->axis[also_along].size, LINE_ELEMENTS) : 1;
    int64_t room = also_along ? capacity / reserved : capacity;
    grid->tile_count = grid->tile_elements = 1;
    for (int i = 0; i < grid->rank; i++) {
        fl_axis *axis = &grid->axis[i];
        cut_axis(axis, i == also_along ? room * reserved : room);
        grid->tile_count *= axis->tile_count;
        grid->tile_elements *= axis->tile_size;
        if (i + 1 == grid->rank) break;
        int64_t taken = grid->tile_elements * (i < also_along ? reserved : 1);
        room = axis->tile_count > 1 ? 1 : capacity / taken;
    }
}

int fl_grid_fastest_axis(const fl_grid *grid, int operand) {
    int best = 0;
    for (int i = 1; i < grid->rank; i++)
        if (closeness(grid->axis[i].stride[operand]) < closeness(grid->axis[best].stride[operand]))
            best = i;
    return best;
}

int64_t fl_grid_tile_stride(const fl_grid *grid, int operand) {
    const fl_axis *advancing = NULL;
    for (int i = 0; i < grid->rank; i++) {
        if (grid->axis[i].tile_count == 1) continue;
        bool is_first = grid->first_axes >> i & 1;
        if (is_first || !advancing) advancing = &grid->axis[i];
        if (is_first) break;
    }
    return advancing ? advancing->tile_size * advancing->stride[operand] : 0;
}

/* `index` is a mixed-radix number with a digit per axis. Removes axis i's digit from it, and
 * positions the tile along that axis. */
static inline void locate_along(const fl_grid *grid, int i, int64_t *index, fl_tile *tile) {
    const fl_axis *axis = &grid->axis[i];
    int64_t digit = *index;
    *index = digit < axis->tile_count ? 0 : digit / axis->tile_count;
    int64_t start = (digit - *index * axis->tile_count) * axis->tile_size;
    if (i == 0) tile->start = start;
    tile->extent[i] = fl_min(axis->tile_size, axis->size - start);
    tile->elements *= tile->extent[i];
    if (start == 0) return;
    for (int k = 0; k < FL_MAX_OPERANDS; k++) tile->offset[k] += start * axis->stride[k];
}

void fl_grid_locate(const fl_grid *grid, int64_t index, fl_tile *tile) {
    tile->elements = 1;
    for (int k = 0; k < FL_MAX_OPERANDS; k++) tile->offset[k] = 0;
    for (int i = 0; i < grid->rank; i++)
        if (grid->first_axes >> i & 1) locate_along(grid, i, &index, tile);
    for (int i = 0; i < grid->rank; i++)
        if (!(grid->first_axes >> i & 1)) locate_along(grid, i, &index, tile);
}
