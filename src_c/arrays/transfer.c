/* A box is copied by nested loops. Here `run` is the axis of the innermost loop, and `runs` that of
 * the loop around it. A `stride` is in the array, in bytes; a `step` is in the tile, in
 * elements. */
#include "arrays/transfer.h"

#include "arrays/access.h"
#include "arrays/transpose.h"

#define SHORT_RUN 8        /* in a shorter scalar loop, the setup costs more than the copying */
#define SMALLEST_PAGE 4096 /* a shorter gap between two elements is in mapped memory */
#define CONVERTED_ELEMENTS 2048

typedef enum { LOAD, STORE } direction;

FL_INLINE real read_element(const char *p, fl_dtype dtype) {
    switch (dtype) {
    case FL_FLOAT16: return float16_to_float(*(const uint16_t *)p);
    case FL_BFLOAT16: return bfloat16_to_float(*(const uint16_t *)p);
    case FL_FLOAT32: return *(const float *)p;
    case FL_FLOAT64: return (real)(*(const double *)p);
    case FL_INT8: return *(const int8_t *)p;
    case FL_INT16: return *(const int16_t *)p;
    case FL_INT32: return (real)(*(const int32_t *)p);
    case FL_INT64: return (real)(*(const int64_t *)p);
    case FL_UINT8: return *(const uint8_t *)p;
    case FL_UINT16: return *(const uint16_t *)p;
    case FL_UINT32: return (real)(*(const uint32_t *)p);
    default: return (real)(*(const uint64_t *)p);
    }
}

FL_INLINE void write_element(char *p, real value, fl_dtype dtype) {
    switch (dtype) {
    case FL_FLOAT16: *(uint16_t *)p = float_to_float16((float)value); break;
    case FL_BFLOAT16: *(uint16_t *)p = float_to_bfloat16((float)value); break;
    case FL_FLOAT32: *(float *)p = (float)value; break;
    default: *(double *)p = value;
    }
}

/* Compilers vectorise this where `stride` and `step` are constants. */
FL_INLINE void move_elements(char *restrict array, int64_t stride, real *restrict tile,
                             int64_t step, int64_t count, fl_dtype dtype, direction way) {
    for (int64_t i = 0; i < count; i++) {
        if (way == LOAD)
            tile[i * step] = read_element(array + i * stride, dtype);
        else
            write_element(array + i * stride, tile[i * step], dtype);
    }
}

/* `length` must be at least LANES, unless the access is PACKED. */
FL_INLINE void move_vectors(vector_access access, void *array, real *tile, int64_t length,
                            direction way) {
    EACH_VECTOR(next, count, length, {
        if (count < LANES && access == PACKED) {
            real *from = way == LOAD ? array : tile, *to = way == LOAD ? tile : array;
            v_store_partial(to + next, v_load_partial(from + next, count), count);
            break;
        }
        int64_t at = count < LANES ? length - LANES : next; /* overlapping the vector before */
        if (way == LOAD)
            v_store(tile + at, v_load_whole(access, array, at));
        else
            v_store_whole(access, array, at, v_load(tile + at));
    });
}

FL_INLINE void copy_halves(uint16_t *restrict to, int64_t to_step, const uint16_t *restrict from,
                           int64_t from_step, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i * to_step] = from[i * from_step];
}

/* Strided 16-bit floats are packed first, so that they are converted as vectors. */
FL_INLINE void move_strided_halves(char *array, real *tile, fl_box_axis run, fl_dtype dtype,
                                   direction way) {
    enum { CHUNK = 256 };
    FL_ALIGNED uint16_t halves[CHUNK];
    FL_ALIGNED real reals[CHUNK];
    for (int64_t next = 0; next < run.size; next += CHUNK) {
        int64_t at = fl_min(next, run.size - LANES), count = fl_min(run.size - at, CHUNK);
        uint16_t *strided = (uint16_t *)(array + at * run.stride);
        real *in_tile = tile + at * run.step, *packed = run.step == 1 ? in_tile : reals;
        if (way == LOAD && run.stride == 4) copy_halves(halves, 1, strided, 2, count);
        if (way == LOAD && run.stride != 4) copy_halves(halves, 1, strided, run.stride / 2, count);
        if (way == STORE && run.step != 1)
            move_elements((char *)reals, sizeof(real), in_tile, run.step, count, REAL_DTYPE, STORE);
        move_vectors(access_for(dtype, 2), halves, packed, count, way);
        if (way == LOAD && run.step != 1)
            move_elements((char *)reals, sizeof(real), in_tile, run.step, count, REAL_DTYPE, LOAD);
        if (way == STORE) copy_halves(strided, run.stride / 2, halves, 1, count);
    }
}

FL_INLINE void fill(real *tile, real value, int64_t length) {
    EACH_VECTOR(at, count, length, v_store_first(tile + at, v_splat(value), count));
}

#define EACH_RUN(statement)                                                                        \
    for (int64_t i = 0; i < runs.size; i++, array += runs.stride, tile += runs.step) statement

/* Whether each run, though shorter than a vector, can be copied as a whole vector. The extra lanes
 * are read from the gap before the next run, and written where later runs will overwrite them. */
static inline bool can_overrun(fl_box_axis run, fl_box_axis runs, fl_dtype dtype) {
    if (run.size >= LANES || run.step != 1 || runs.step != run.size) return false;
    return run.stride == 0 ||
           (run.stride == fl_itemsize(dtype) && access_for(dtype, run.stride) != NO_VECTOR_ACCESS &&
            runs.stride >= run.size * run.stride && runs.stride <= SMALLEST_PAGE);
}

/* Writes each of LANES values `times` <= LANES times. */
static inline void repeat_lanes(vreal values, int64_t times, real *tile) {
    const real_bits reciprocal = 65536 / (uint32_t)times + 1;
    vbits source = LANE_NUMBERS * reciprocal; /* position / times, with 16 bits of fraction */
    for (int64_t i = 0; i < times; i++, source += LANES * reciprocal)
        v_store(tile + i * LANES, v_permute(values, source >> 16));
}

FL_INLINE void move_runs(char *array, real *tile, fl_box_axis run, fl_box_axis runs, fl_dtype dtype,
                         direction way) {
    const int64_t itemsize = fl_itemsize(dtype);
    const vector_access packed = access_for(dtype, itemsize);
    const bool is_contiguous = run.step == 1 && run.stride == itemsize;
    const bool fills_a_vector = run.size >= LANES && packed != NO_VECTOR_ACCESS;
    if (way == LOAD && can_overrun(run, runs, dtype)) {
        bool repeats_packed =
            run.stride == 0 && runs.stride == itemsize && packed != NO_VECTOR_ACCESS;
        for (; repeats_packed && runs.size >= LANES; runs.size -= LANES) {
            repeat_lanes(v_load_whole(packed, array, 0), run.size, tile);
            array += LANES * itemsize;
            tile += LANES * run.size;
        }
        for (; runs.size * run.size >= LANES; runs.size--, array += runs.stride, tile += runs.step)
            v_store(tile, run.stride ? v_load_whole(packed, array, 0)
                                     : v_splat(read_element(array, dtype)));
    }
    if (is_contiguous && (packed == PACKED || fills_a_vector))
        EACH_RUN(move_vectors(packed, array, tile, run.size, way));
    else if (is_contiguous)
        EACH_RUN(move_elements(array, itemsize, tile, 1, run.size, dtype, way));
    else if (run.step == 1 && run.stride == 0 && way == LOAD)
        EACH_RUN(fill(tile, read_element(array, dtype), run.size));
    else if (fills_a_vector && packed != PACKED)
        EACH_RUN(move_strided_halves(array, tile, run, dtype, way));
    else if (fills_a_vector && run.step == 1 && run.stride == 2 * itemsize)
        EACH_RUN(move_vectors(ALTERNATE, array, tile, run.size, way));
    else
        EACH_RUN(move_elements(array, run.stride, tile, run.step, run.size, dtype, way));
}

#define MOVE_CASE(dtype)                                                                           \
    case dtype:                                                                                    \
        if (way == LOAD || dtype <= FL_FLOAT64) move_runs(array, tile, run, runs, dtype, way);     \
        break

FL_INLINE void move_runs_of_any_type(char *array, real *tile, fl_box_axis run, fl_box_axis runs,
                                     fl_dtype dtype, direction way) {
    switch (dtype) {
        MOVE_CASE(FL_FLOAT16);
        MOVE_CASE(FL_BFLOAT16);
        MOVE_CASE(FL_FLOAT32);
        MOVE_CASE(FL_FLOAT64);
        MOVE_CASE(FL_INT8);
        MOVE_CASE(FL_INT16);
        MOVE_CASE(FL_INT32);
        MOVE_CASE(FL_INT64);
        MOVE_CASE(FL_UINT8);
        MOVE_CASE(FL_UINT16);
        MOVE_CASE(FL_UINT32);
        MOVE_CASE(FL_UINT64);
    }
}

/* The axis for the inner loop: axis 0, unless that would make short scalar loops, in which case the
 * longest axis. */
static int choose_run_axis(const fl_box *box, direction way) {
    bool is_half = box->dtype == FL_FLOAT16 || box->dtype == FL_BFLOAT16;
    if (box->rank <= 1 || box->axis[0].size >= (is_half ? LANES : SHORT_RUN)) return 0;
    if (way == LOAD && can_overrun(box->axis[0], box->axis[1], box->dtype)) return 0;
    int64_t stride = box->axis[0].stride;
    bool one_vector = stride == 0 || (box->dtype == REAL_DTYPE && stride == sizeof(real));
    if (one_vector && box->axis[0].size > 2) return 0;
    int longest = 0;
    for (int i = 1; i < box->rank; i++)
        if (box->axis[i].size > box->axis[longest].size) longest = i;
    return longest;
}

FL_INLINE void move_box(const fl_box *box, real *tile, direction way) {
    const fl_box_axis single = {1, 0, 0};
    int run_axis = choose_run_axis(box, way), runs_axis = run_axis == 0;
    fl_box_axis run = box->rank > 0 ? box->axis[run_axis] : single;
    fl_box_axis runs = box->rank > 1 ? box->axis[runs_axis] : single;
    int64_t position[FL_MAX_RANK];
    for (int i = 0; i < box->rank; i++) position[i] = 0;

    char *array = box->data;
    for (;;) {
        move_runs_of_any_type(array, tile, run, runs, box->dtype, way);
        int i = 0; /* an odometer over the remaining axes */
        for (; i < box->rank; i++) {
            if (i == run_axis || i == runs_axis) continue;
            int64_t change = position[i] + 1 < box->axis[i].size ? 1 : -position[i];
            position[i] += change;
            array += change * box->axis[i].stride;
            tile += change * box->axis[i].step;
            if (change == 1) break;
        }
        if (i == box->rank) return;
    }
}

/* Whether the tile is packed and the array contiguous along the tile's second axis, so that moving
 * it is a transpose. */
static bool lies_across(const fl_box *box) {
    return (box->rank == 2 || box->rank == 3) && box->axis[0].size >= LANES &&
           box->axis[0].step == 1 && box->axis[1].step == box->axis[0].size &&
           box->axis[0].stride != 0 && box->axis[1].stride == fl_itemsize(box->dtype) &&
           box->axis[0].stride != box->axis[1].stride &&
           (box->dtype == REAL_DTYPE || box->axis[1].size <= CONVERTED_ELEMENTS / LANES);
}

static void transpose(const matrix *rows, real *tile, int64_t pitch, direction way) {
    column_vectors columns = {tile, pitch, LANES, false};
    if (way == LOAD)
        rows_to_columns(rows, &columns);
    else
        columns_to_rows(&columns, rows);
}

static void move_plane(const fl_box *box, char *array, real *tile, direction way) {
    const fl_box_axis rows = box->axis[0];
    const int64_t columns = box->axis[1].size, itemsize = fl_itemsize(box->dtype);
    if (box->dtype == REAL_DTYPE) {
        transpose(&(matrix){(real *)array, rows.stride / itemsize, rows.size, columns}, tile,
                  rows.size, way);
        return;
    }
    /* Other types are converted in the array's order, a few rows at a time, and transposed as
     * real. */
    FL_ALIGNED real converted[CONVERTED_ELEMENTS];
    const int64_t chunk = CONVERTED_ELEMENTS / columns & -LANES;
    for (int64_t first = 0; first < rows.size; first += chunk) {
        matrix m = {converted, columns, fl_min(rows.size - first, chunk), columns};
        fl_box part;
        fl_box_start(&part, array + first * rows.stride, box->dtype);
        fl_box_add_axis(&part, columns, itemsize);
        fl_box_add_axis(&part, m.rows, rows.stride);
        if (way == LOAD) load_box(&part, converted);
        transpose(&m, tile + first, rows.size, way);
        if (way == STORE) store_box(&part, converted);
    }
}

static void move_across(const fl_box *box, real *tile, direction way) {
    const fl_box_axis planes = box->rank == 3 ? box->axis[2] : (fl_box_axis){1, 0, 0};
    for (int64_t i = 0; i < planes.size; i++)
        move_plane(box, box->data + i * planes.stride, tile + i * planes.step, way);
}

void load_box(const fl_box *box, real *tile) {
    if (lies_across(box))
        move_across(box, tile, LOAD);
    else
        move_box(box, tile, LOAD);
}

void store_box(const fl_box *box, const real *tile) {
    if (lies_across(box))
        move_across(box, (real *)tile, STORE);
    else
        move_box(box, (real *)tile, STORE);
}
