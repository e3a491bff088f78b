/* Iterating over several strided arrays of one shape together, a tile at a time.
 *
 * A grid is the shape with its axes sorted into memory order, and merged where every operand's
 * strides allow. A tile is a rectangular piece of the grid. A box is one operand's view of a tile:
 * a pointer, a type, and a size and stride per axis. A packed tile is contiguous, axis 0
 * fastest. */
#ifndef FL_ARRAYS_GRID_H
#define FL_ARRAYS_GRID_H

#include <stddef.h>

#include "fastlik.h"

#define FL_MAX_OPERANDS (3 + 2 * FL_MAX_PARAMETERS)
#define FL_ALL_AXES UINT64_MAX

static inline int64_t fl_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fl_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t fl_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

typedef struct {
    int64_t size, tile_size, tile_count;
    int64_t stride[FL_MAX_OPERANDS];
} fl_axis;

typedef struct {
    int rank; /* at least 1; axis 0 is the innermost */
    int64_t elements, tile_count, tile_elements;
    uint64_t first_axes; /* tiles are numbered along these axes before the others */
    fl_axis axis[FL_MAX_RANK];
} fl_grid;

typedef struct {
    int64_t elements;
    int64_t start; /* along axis 0 */
    int64_t offset[FL_MAX_OPERANDS];
    int64_t extent[FL_MAX_RANK];
} fl_tile;

/* A grid over the axes in the bit set `axes`, in the memory order of the first operand that is not
 * broadcast along them. */
void fl_grid_init(fl_grid *grid, int rank, const int64_t *shape, uint64_t axes,
                  const fl_array *operands, int operand_count);

/* Cuts a non-empty grid into tiles of at most `capacity` elements. Inner axes are taken whole for
 * as long as they fit. If `also_along` is not 0, a tile also spans a cache line's worth of that
 * axis, for the sake of an operand that is contiguous along it. */
void fl_grid_cut(fl_grid *grid, int64_t capacity, int also_along);

/* The axis of the operand's smallest nonzero stride. */
int fl_grid_fastest_axis(const fl_grid *grid, int operand);

/* Bytes from one tile to the next, except where the tile index wraps round an axis. */
int64_t fl_grid_tile_stride(const fl_grid *grid, int operand);

void fl_grid_locate(const fl_grid *grid, int64_t index, fl_tile *tile);

typedef struct {
    int64_t size;
    int64_t stride; /* in the array, in bytes */
    int64_t step;   /* in the packed tile, in elements */
} fl_box_axis;

typedef struct {
    char *data;
    fl_dtype dtype;
    int rank; /* axis 0 is the innermost; 0 for a single element */
    int64_t elements;
    fl_box_axis axis[FL_MAX_RANK];
} fl_box;

static inline void fl_box_start(fl_box *box, void *data, fl_dtype dtype) {
    box->data = data;
    box->dtype = dtype;
    box->rank = 0;
    box->elements = 1;
}

/* Adds an outermost axis, or merges it into the last one if the strides allow. */
static inline void fl_box_add_axis(fl_box *box, int64_t size, int64_t stride) {
    if (size == 1) return;
    int last = box->rank - 1;
    if (last >= 0 && stride == box->axis[last].size * box->axis[last].stride)
        box->axis[last].size *= size;
    else
        box->axis[box->rank++] = (fl_box_axis){size, stride, box->elements};
    box->elements *= size;
}

static inline void fl_box_extend(fl_box *box, const fl_grid *grid, const fl_tile *tile,
                                 int operand) {
    box->data += tile->offset[operand];
    for (int i = 0; i < grid->rank; i++)
        fl_box_add_axis(box, tile->extent[i], grid->axis[i].stride[operand]);
}

static inline void fl_box_init(fl_box *box, const fl_array *operands, const fl_grid *grid,
                               const fl_tile *tile, int operand) {
    fl_box_start(box, operands[operand].data, operands[operand].dtype);
    fl_box_extend(box, grid, tile, operand);
}

/* Whether the array already holds the packed tile, in `dtype`. */
static inline bool fl_box_is_packed(const fl_box *box, fl_dtype dtype) {
    return box->dtype == dtype &&
           (box->rank == 0 || (box->rank == 1 && box->axis[0].stride == fl_itemsize(dtype)));
}

#endif
