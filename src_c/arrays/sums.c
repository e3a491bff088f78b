#include "arrays/sums.h"

#include "simd/accumulate.h"
#include "simd/shuffle.h"

double sum_reals(const real *values, int64_t length) {
    if (length == 1) return values[0];
    fl_sum total = {0};
    wide_sum sum = {0};
#if FL_REAL_BITS == 32
    EACH_VECTOR_IN_CHUNKS(at, count, length, WIDE_SUM_CHUNK, wide_sum_settle(&sum, &total),
                          wide_sum_add(&sum, v_load_first(values + at, count)));
#else
    /* A total weight's error passes into every gradient, so it must stay near one ULP. */
    lane_sum lanes = {0};
    for (; length >= 8 * LANES; length -= 8 * LANES, values += 8 * LANES) {
        vreal pairs[4];
        EACH_IN_GROUP(i, 4)
        pairs[i] = v_load(values + i * LANES) + v_load(values + (i + 4) * LANES);
        lanes.recent = (pairs[0] + pairs[1]) + (pairs[2] + pairs[3]);
        lane_sum_settle(&lanes);
    }
    EACH_VECTOR(at, count, length, lanes.recent += v_load_first(values + at, count));
    wide_sum_add(&sum, lane_sum_value(lanes));
#endif
    wide_sum_settle(&sum, &total);
    return fl_sum_value(total);
}

#if FL_REAL_BITS == 64
/* (rows, length) -> (rows) */
static void sum_rows(double *values, int64_t rows, int64_t length) {
    for (int64_t first = 0; first < rows; first += LANES) {
        const int present = (int)fl_min(rows - first, LANES);
        vreal sums[LANES] = {0};
        EACH_VECTOR(at, count, length, {
            EACH_IN_GROUP(i, LANES) {
                if (i < present) sums[i] += v_load_first(values + (first + i) * length + at, count);
    }
});
v_store_first(values + first, v_fold_each(sums, FOLD_SUM), present);
}
}

/* (outer, length, inner) -> (outer, inner) */
static void sum_middle_axis(double *values, int64_t outer, int64_t length, int64_t inner) {
    for (int64_t i = 0; i < outer; i++) {
        const double *terms = values + i * length * inner;
        EACH_VECTOR(at, count, inner, {
            vreal sum = V_ZERO;
            for (int64_t j = 0; j < length; j++) sum += v_load_first(terms + j * inner + at, count);
            v_store_first(values + i * inner + at, sum, count);
        });
    }
}

void sum_along_axes(double *values, fl_tile *tile, int rank, uint64_t axes) {
    int64_t inner = 1;
    for (int i = 0; i < rank; i++) {
        if ((axes >> i & 1) && tile->extent[i] > 1) {
            tile->elements /= tile->extent[i];
            if (inner == 1)
                sum_rows(values, tile->elements, tile->extent[i]);
            else
                sum_middle_axis(values, tile->elements / inner, tile->extent[i], inner);
            tile->extent[i] = 1;
        }
        inner *= tile->extent[i];
    }
}
#endif
