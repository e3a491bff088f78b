/* Every value is widened to float64 before it is centred. Equal values thus give equal bits in any
 * type, and a column of timestamps keeps its digits in a float32 network. The loops are plain C,
 * which the compiler vectorises. */
#include "kernels/features.h"

#include "simd/simd.h"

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

#define CHUNK 512           /* values widened at a time */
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

/* Up to CHUNK values of one record, from `column` on. */
static const double *widen(const fl_records *records, int64_t index, int64_t column, int64_t count,
                           double *restrict buffer) {
    const int64_t step = records->column_stride;
    const char *from = record_at(records, index) + column * step;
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

static bool load(const fl_network *network, const fl_records *records, int64_t first, int64_t count,
                 void *inputs, int64_t stride) {
    const int64_t width = network->widths[0];
    const int64_t ahead = 1 + PREFETCH_BYTES / (64 + width * fl_itemsize(records->dtype));
    FL_ALIGNED double buffer[CHUNK];
    int any_bad = 0;
    for (int64_t row = 0; row < count; row++) {
        for (int64_t column = 0; column < width; column += CHUNK) {
            const int64_t length = width - column < CHUNK ? width - column : CHUNK;
            prefetch(records, first + row + ahead, column, length);
            const double *x = widen(records, first + row, column, length, buffer);
            const double *centre = network->centre + column, *scale = network->scale + column;
            real *restrict input = (real *)inputs + row * stride + column;
            for (int64_t i = 0; i < length; i++) {
                input[i] = (real)((x[i] - centre[i]) * scale[i]);
                any_bad |= !(BY_PRECISION(fabsf, fabs)(input[i]) <= REAL_MAX);
            }
        }
    }
    return !any_bad;
}

static void add_record(const double *restrict x, int64_t count, double weight,
                       const double *restrict origin, double *restrict sum,
                       double *restrict sum_of_squares, double *restrict low,
                       double *restrict at_low, double *restrict high, double *restrict at_high) {
    for (int64_t i = 0; i < count; i++) {
        const double offset = x[i] - origin[i];
        sum[i] += weight * offset;
        sum_of_squares[i] += weight * offset * offset;
        const double lowest = low[i], highest = high[i], on_low = at_low[i], on_high = at_high[i];
        at_low[i] = (x[i] < lowest ? 0 : on_low) + (x[i] <= lowest ? weight : 0);
        at_high[i] = (x[i] > highest ? 0 : on_high) + (x[i] >= highest ? weight : 0);
        low[i] = x[i] < lowest ? x[i] : lowest;
        high[i] = x[i] > highest ? x[i] : highest;
    }
}

static void add_statistics(const fl_records *records, int64_t begin, int64_t end,
                           const double *weight, const fl_column_statistics *s) {
    FL_ALIGNED double buffer[CHUNK];
    for (int64_t at = begin; at < end; at += CHUNK) {
        const int64_t length = end - at < CHUNK ? end - at : CHUNK;
        for (int64_t row = 0; row < records->count; row++) {
            prefetch(records, row + 4, at, length);
            add_record(widen(records, row, at, length, buffer), length, weight ? weight[row] : 1,
                       s->origin + at, s->sum + at, s->sum_of_squares + at, s->low + at,
                       s->at_low + at, s->high + at, s->at_high + at);
        }
    }
}

const fl_feature_kernels FL_VARIANT(feature_kernels) = {load, add_statistics};
