#include "kernels/transfer.h"

#define SHORT_RUN 8 /* scalar loops below this length spend more on starting than on moving */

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

FL_INLINE void move_contiguous(char *array, real *tile, int64_t length, fl_dtype dtype,
                               direction way) {
    if (dtype == REAL_DTYPE) {
        real *from = way == LOAD ? (real *)array : tile, *to = way == LOAD ? tile : (real *)array;
        EACH_VECTOR(at, count, length,
                    v_store_first(to + at, v_load_first(from + at, count), count));
        return;
    }
#if FL_REAL_BITS == 32
    if ((dtype == FL_FLOAT16 || dtype == FL_BFLOAT16) && length >= LANES) {
        for (int64_t next = 0; next < length; next += LANES) {
            int64_t at = fl_min(next, length - LANES); /* the last vector overlaps the one before */
            uint16_t *halves = (uint16_t *)array + at;
            if (way == LOAD)
                v_store(tile + at,
                        dtype == FL_FLOAT16 ? v_load_float16(halves) : v_load_bfloat16(halves));
            else if (dtype == FL_FLOAT16)
                v_store_float16(halves, v_load(tile + at));
            else
                v_store_bfloat16(halves, v_load(tile + at));
        }
        return;
    }
#endif
    move_elements(array, fl_itemsize(dtype), tile, 1, length, dtype, way);
}

FL_INLINE void fill(real *tile, real value, int64_t length) {
    EACH_VECTOR(at, count, length, v_store_first(tile + at, v_splat(value), count));
}

#define EACH_RUN(statement)                                                                        \
    for (int64_t i = 0; i < runs.size; i++, array += runs.stride, tile += runs.step) statement

FL_INLINE void move_runs(char *array, real *tile, fl_box_axis run, fl_box_axis runs, fl_dtype dtype,
                         direction way) {
    const int64_t itemsize = fl_itemsize(dtype);
    if (run.step == 1 && run.stride == itemsize)
        EACH_RUN(move_contiguous(array, tile, run.size, dtype, way));
    else if (run.step == 1 && run.stride == 0 && way == LOAD)
        EACH_RUN(fill(tile, read_element(array, dtype), run.size));
    else if (run.step == 1 && run.stride == 2 * itemsize && dtype == REAL_DTYPE)
        EACH_RUN(move_elements(array, 2 * itemsize, tile, 1, run.size, dtype, way));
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

/* The axis for the inner loop: the tile's own, unless that makes short scalar runs. */
static int choose_run_axis(const fl_box *box) {
    if (box->rank <= 1 || box->axis[0].size >= SHORT_RUN) return 0;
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
    int run_axis = choose_run_axis(box), runs_axis = run_axis == 0;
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

void load_box(const fl_box *box, real *tile) { move_box(box, tile, LOAD); }
void store_box(const fl_box *box, const real *tile) { move_box(box, (real *)tile, STORE); }
