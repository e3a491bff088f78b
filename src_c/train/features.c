/* Every value is widened to float64 before it is centred. Equal values thus give equal bits in any
 * type, and a column of timestamps keeps its digits in a float32 network. */
#include "train/features.h"

#include <stdlib.h>

#include "arrays/grid.h"
#include "simd/exp.h"
#include "simd/log.h"
#include "simd/shuffle.h"

#define EACH_INPUT_TYPE(X)                                                                         \
    X(FL_FLOAT32, float)                                                                           \
    X(FL_FLOAT64, double)                                                                          \
    X(FL_INT8, int8_t)                                                                             \
    X(FL_INT16, int16_t)                                                                           \
    X(FL_INT32, int32_t)                                                                           \
    X(FL_INT64, int64_t)                                                                           \
    X(FL_UINT8, uint8_t)                                                                           \
    X(FL_UINT16, uint16_t)                                                                         \
    X(FL_UINT32, uint32_t)                                                                         \
    X(FL_UINT64, uint64_t)

#define CHUNK 512 /* values widened at a time */
#define CACHED_VALUES                                                                              \
    (16384 / (int64_t)sizeof(real)) /* squashed while in the first-level cache                     \
                                     */
#define PREFETCH_BYTES 4096 /* how far ahead: shuffled rows defeat the hardware's prefetcher */

static inline const char *record_at(const fl_records *records, int64_t index) {
    return records->data + (records->rows ? records->rows[index] : index) * records->row_stride;
}

#define WIDEN_CASE(dtype, type)                                                                    \
    case dtype:                                                                                    \
        if (step == sizeof(type))                                                                  \
            for (int64_t i = 0; i < count; i++) buffer[i] = (double)((const type *)from)[i];       \
        else                                                                                       \
            for (int64_t i = 0; i < count; i++) buffer[i] = (double)*(type *)(from + i * step);    \
        break;

/* Up to CHUNK values, `step` bytes apart, from a record's `column` on. */
static const double *widen(const fl_records *records, int64_t index, int64_t column, int64_t step,
                           int64_t count, double *restrict buffer) {
    const char *from = record_at(records, index) + column * records->column_stride;
    if (records->dtype == FL_FLOAT64 && step == sizeof(double)) return (const double *)from;
    switch (records->dtype) {
        EACH_INPUT_TYPE(WIDEN_CASE)
    default: break;
    }
    return buffer;
}

FL_INLINE void prefetch(const fl_records *records, int64_t index, int64_t column, int64_t count) {
    const int64_t step = records->column_stride;
    if (index >= records->count || step != fl_itemsize(records->dtype)) return;
    const char *from = record_at(records, index) + column * step;
    for (int64_t at = 0; at < count * step; at += 64) __builtin_prefetch(from + at);
}

typedef real vinput __attribute__((vector_size(DOUBLE_LANES * sizeof(real))));
typedef real_bits vcheck __attribute__((vector_size(sizeof(vinput))));

/* Sets bits of `check` if an input is not finite, for x - x is then not 0. Rows are often short, so
 * the last vector overlaps the one before, in place of a scalar tail. */
FL_INLINE void scale_values(const void *values, bool are_float32, int64_t count,
                            const double *centre, const double *scale, real *inputs,
                            vcheck *check) {
    const float *floats = values;
    const double *doubles = values;
    if (count < DOUBLE_LANES) {
        real_bits is_bad = 0;
        for (int64_t i = 0; i < count; i++) {
            inputs[i] = (real)(((are_float32 ? floats[i] : doubles[i]) - centre[i]) * scale[i]);
            is_bad |= inputs[i] - inputs[i] != 0;
        }
        *check |= is_bad;
        return;
    }
    for (int64_t next = 0; next < count; next += DOUBLE_LANES) {
        const int64_t at = next < count - DOUBLE_LANES ? next : count - DOUBLE_LANES;
        vdouble x = {0}, centres, scales;
        for (int i = 0; i < DOUBLE_LANES; i++)
            x[i] = are_float32 ? floats[at + i] : doubles[at + i];
        memcpy(&centres, centre + at, sizeof centres);
        memcpy(&scales, scale + at, sizeof scales);
        const vinput input = __builtin_convertvector((x - centres) * scales, vinput);
        memcpy(inputs + at, &input, sizeof input);
        *check |= (vcheck)(input - input);
    }
}

static bool load_by_rows(const fl_scaling *scaling, const fl_records *records, int64_t first,
                         int64_t count, real *inputs, int64_t stride) {
    const fl_records from = *records; /* so that no store can be thought to change it */
    const int64_t width = scaling->width;
    const int64_t ahead = 1 + PREFETCH_BYTES / (64 + width * fl_itemsize(from.dtype));
    const bool is_float32 = from.dtype == FL_FLOAT32 && from.column_stride == sizeof(float);
    FL_ALIGNED double buffer[CHUNK];
    vcheck check = {0};
    for (int64_t row = 0; row < count; row++) {
        for (int64_t column = 0; column < width; column += CHUNK) {
            const int64_t length = fl_min(CHUNK, width - column);
            const double *centre = scaling->centre + column, *scale = scaling->scale + column;
            real *input = inputs + row * stride + column;
            prefetch(&from, first + row + ahead, column, length);
            if (is_float32)
                scale_values((const float *)record_at(&from, first + row) + column, true, length,
                             centre, scale, input, &check);
            else
                scale_values(
                    widen(records, first + row, column, from.column_stride, length, buffer), false,
                    length, centre, scale, input, &check);
        }
    }
    real_bits any = 0;
    for (int i = 0; i < DOUBLE_LANES; i++) any |= check[i];
    return any == 0;
}

/* Up to LANES columns of up to CHUNK records. Returns bits that are set if one is not finite. */
static vbits load_columns(const fl_scaling *scaling, const fl_records *records, int64_t first,
                          int64_t count, int64_t column, real *inputs, int64_t stride) {
    const int columns = (int)fl_min(LANES, scaling->width - column);
    const int64_t step = records->row_stride;
    FL_ALIGNED double buffer[CHUNK];
    FL_ALIGNED real tile[LANES][CHUNK + LANES];
    for (int j = 0; j < columns; j++) {
        if (column + j + LANES < scaling->width && step == fl_itemsize(records->dtype)) {
            const char *ahead =
                record_at(records, first) + (column + j + LANES) * records->column_stride;
            for (int64_t at = 0; at < count * step; at += 64) __builtin_prefetch(ahead + at, 0, 2);
        }
        const double centre = scaling->centre[column + j], scale = scaling->scale[column + j];
        const double *x = widen(records, first, column + j, step, count, buffer);
        for (int64_t i = 0; i < count; i++) tile[j][i] = (real)((x[i] - centre) * scale);
    }
    vbits check = {0};
    EACH_VECTOR(row, rows, count, {
        vreal square[LANES];
        FL_UNROLL
        for (int j = 0; j < LANES; j++) {
            square[j] = j < columns ? v_load_first(tile[j] + row, rows) : V_ZERO;
            check |= (vbits)(square[j] - square[j]);
        }
        v_transpose(square, LANES);
        for (int i = 0; i < rows; i++)
            v_store_first(inputs + (row + i) * stride + column, square[i], columns);
    });
    return check;
}

static bool load_by_columns(const fl_scaling *scaling, const fl_records *records, int64_t first,
                            int64_t count, real *inputs, int64_t stride) {
    vbits check = {0};
    for (int64_t row = 0; row < count; row += CHUNK)
        for (int64_t column = 0; column < scaling->width; column += LANES)
            check |= load_columns(scaling, records, first + row, fl_min(CHUNK, count - row), column,
                                  inputs + row * stride, stride);
    return !v_any(v_nonzero((vreal)check));
}

/* Whether any of `count` vectors, `stride` apart, passes a fence. Most columns never do. */
FL_INLINE bool any_is_outside(const real *inputs, int64_t count, int64_t stride, int lanes,
                              vreal low, vreal high) {
    vreal least = low, most = high;
    /* From both ends, which halves the chains of minima and maxima. */
    for (int64_t at = 0, back = (count - 1) * stride; at <= back; at += stride, back -= stride) {
        const vreal a = v_load_first(inputs + at, lanes), b = v_load_first(inputs + back, lanes);
        least = v_min(least, v_min(a, b)), most = v_max(most, v_max(a, b));
    }
    return v_any(v_not_equal(least, low) | v_not_equal(most, high));
}

/* Runs the statement for each vector `z` of the inputs that has a lane past its fence. `clipped` is
 * z held within the fences, and the vector is `lanes` numbers at the offset `at`. */
#define EACH_VECTOR_PAST_A_FENCE(...)                                                              \
    EACH_VECTOR(column, lanes, scaling->width, {                                                   \
        const vreal low = v_load_first((const real *)scaling->low + column, lanes);                \
        const vreal high = v_load_first((const real *)scaling->high + column, lanes);              \
        if (any_is_outside((const real *)inputs + column, count, stride, lanes, low, high))        \
            for (int64_t at = column; at < count * stride; at += stride) {                         \
                const vreal z = v_load_first((const real *)inputs + at, lanes);                    \
                const vreal clipped = v_max(low, v_min(high, z));                                  \
                if (v_any(v_not_equal(z, clipped))) __VA_ARGS__                                    \
            }                                                                                      \
    })

static void squash(const fl_scaling *scaling, int64_t count, real *inputs, int64_t stride) {
    EACH_VECTOR_PAST_A_FENCE({
        const vreal tail = v_log1p(v_min(v_splat(REAL_MAX / 2), v_abs(z - clipped)));
        v_store_first(inputs + at, clipped + v_select(v_less(z, clipped), -tail, tail), lanes);
    });
}

static bool are_finite_once_centred(const fl_scaling *scaling, const fl_records *records,
                                    int64_t first, int64_t count) {
    double buffer = 0;
    for (int64_t row = first; row < first + count; row++)
        for (int64_t i = 0; i < scaling->width; i++)
            if (!isfinite(*widen(records, row, i, 0, 1, &buffer) - scaling->centre[i]))
                return false;
    return true;
}

/* Reads along whichever axis the values lie closer on: down the columns, in Fortran order. */
static bool load(const fl_scaling *scaling, const fl_records *records, int64_t first, int64_t count,
                 void *inputs, int64_t stride) {
    const bool by_rows = records->rows || count < LANES ||
                         llabs(records->row_stride) > llabs(records->column_stride);
    const int64_t group = by_rows && scaling->low ? fl_ceil_div(CACHED_VALUES, stride) : count;
    bool is_finite = true;
    for (int64_t row = 0; row < count; row += group) {
        const int64_t rows = fl_min(group, count - row);
        real *part = (real *)inputs + row * stride;
        is_finite &= (by_rows ? load_by_rows : load_by_columns)(scaling, records, first + row, rows,
                                                                part, stride);
        if (scaling->low) squash(scaling, rows, part, stride);
    }
    /* A sentinel such as -3.4e38 may overflow when scaled, and is then squashed like any other. */
    return is_finite || (scaling->low && are_finite_once_centred(scaling, records, first, count));
}

static void unscale_gradient(const fl_scaling *scaling, const void *inputs, void *d_inputs,
                             int64_t stride, int64_t count, double *restrict d_x) {
    const int64_t width = scaling->width;
    /* The slope of tail = log(1 + excess) is exp(-tail). */
    if (scaling->low)
        EACH_VECTOR_PAST_A_FENCE({
            real *d_input = (real *)d_inputs + at;
            const vreal slope = v_exp_nonpositive(-v_abs(z - clipped));
            v_store_first(d_input, v_load_first(d_input, lanes) * slope, lanes);
        });
    for (int64_t row = 0; row < count; row++)
        for (int64_t i = 0; i < width; i++)
            d_x[row * width + i] = ((const real *)d_inputs)[row * stride + i] * scaling->scale[i];
}

static bool copy_rows(const void *from, int64_t from_stride, const double *factors, void *to,
                      int64_t to_stride, int64_t rows, int64_t width) {
    vbits check = {0};
    for (int64_t row = 0; row < rows; row++) {
        const real *source = (const real *)from + row * from_stride;
        const real factor = factors ? (real)factors[row] : 1;
        real *destination = (real *)to + row * to_stride;
        EACH_VECTOR(at, count, width, {
            const vreal x = v_load_first(source + at, count);
            check |= (vbits)(x - x);
            v_store_first(destination + at, factor * x, count);
        });
    }
    return !v_any(v_nonzero((vreal)check));
}

/* A thread's own copy of its columns' statistics, since neighbours' would share cache lines. */
typedef double statistics_chunk[FL_STATISTICS][CHUNK + 8];

FL_INLINE void add_record(const double *restrict record, int64_t count, double weight,
                          statistics_chunk s) {
    for (int64_t i = 0; i < count; i++) {
        const double raised = record[i] < s[FL_FLOOR][i] ? s[FL_FLOOR][i] : record[i];
        const double x = raised > s[FL_CEILING][i] ? s[FL_CEILING][i] : raised;
        /* The last term is NaN if an infinity was clipped, and otherwise 0. */
        const double offset = x - s[FL_ORIGIN][i] + (record[i] - record[i]);
        s[FL_SUM][i] += weight * offset;
        s[FL_SUM_OF_SQUARES][i] += weight * offset * offset;
        const double low = s[FL_LOW][i], at_low = s[FL_AT_LOW][i];
        const double high = s[FL_HIGH][i], at_high = s[FL_AT_HIGH][i];
        s[FL_AT_LOW][i] = (x < low ? 0 : at_low) + (x <= low ? weight : 0);
        s[FL_AT_HIGH][i] = (x > high ? 0 : at_high) + (x >= high ? weight : 0);
        s[FL_LOW][i] = x < low ? x : low;
        s[FL_HIGH][i] = x > high ? x : high;
    }
}

static void add_statistics(const fl_records *records, int64_t begin, int64_t end,
                           const double *weight, double *table, int64_t columns) {
    FL_ALIGNED double buffer[CHUNK];
    FL_ALIGNED statistics_chunk chunk;
    for (int64_t at = begin; at < end; at += CHUNK) {
        const int64_t length = fl_min(CHUNK, end - at);
        for (int i = 0; i < FL_STATISTICS; i++)
            memcpy(chunk[i], table + i * columns + at, length * sizeof(double));
        for (int64_t row = 0; row < records->count; row++) {
            prefetch(records, row + 4, at, length);
            add_record(widen(records, row, at, records->column_stride, length, buffer), length,
                       weight ? weight[row] : 1, chunk);
        }
        for (int i = 0; i < FL_STATISTICS; i++)
            memcpy(table + i * columns + at, chunk[i], length * sizeof(double));
    }
}

const fl_feature_kernels FL_VARIANT(feature_kernels) = {load, unscale_gradient, copy_rows,
                                                        add_statistics};
