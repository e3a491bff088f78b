/* The layouts that whole vectors can be loaded from and stored to, with no buffer between. */
#ifndef FL_ARRAYS_ACCESS_H
#define FL_ARRAYS_ACCESS_H

#include "fastlik.h"
#include "simd/shuffle.h"

/* Above this size, inputs and outputs together do not stay in cache, so non-temporal stores pay:
 * they avoid reading the output's cache lines before overwriting them. */
#define STREAMED_BYTES (48 << 20)

typedef enum {
    PACKED,
    ALTERNATE, /* every other real, as in a column of an (n, 2) array */
    PACKED_FLOAT16,
    PACKED_BFLOAT16,
    STREAMED, /* packed and aligned; stores bypass the cache */
    NO_VECTOR_ACCESS,
} vector_access;

static inline vector_access access_for(fl_dtype dtype, int64_t stride) {
    if (dtype == REAL_DTYPE && stride == sizeof(real)) return PACKED;
    if (dtype == REAL_DTYPE && stride == 2 * sizeof(real)) return ALTERNATE;
    if (REAL_DTYPE != FL_FLOAT32 || stride != 2) return NO_VECTOR_ACCESS;
    if (dtype == FL_FLOAT16) return PACKED_FLOAT16;
    return dtype == FL_BFLOAT16 ? PACKED_BFLOAT16 : NO_VECTOR_ACCESS;
}

#define ALTERNATE_LANES(lane, unused) (2 * lane + (lane >= LANES / 2))

FL_INLINE vreal v_load_whole(vector_access access, const void *data, int64_t at) {
    const real *reals = data;
    switch (access) {
    case ALTERNATE: /* the second load ends on the last element, not past it */
        return SHUFFLE(v_load(reals + 2 * at), v_load(reals + 2 * at + LANES - 1), ALTERNATE_LANES,
                       0);
#if FL_REAL_BITS == 32
    case PACKED_FLOAT16: return v_load_float16((const uint16_t *)data + at);
    case PACKED_BFLOAT16: return v_load_bfloat16((const uint16_t *)data + at);
#endif
    default: return v_load(reals + at);
    }
}

FL_INLINE void v_store_whole(vector_access access, void *data, int64_t at, vreal v) {
    real *reals = data;
    switch (access) {
    case ALTERNATE: v_store_alternate(reals + 2 * at, v); break;
    case STREAMED: v_store_streaming(reals + at, v); break;
#if FL_REAL_BITS == 32
    case PACKED_FLOAT16: v_store_float16((uint16_t *)data + at, v); break;
    case PACKED_BFLOAT16: v_store_bfloat16((uint16_t *)data + at, v); break;
#endif
    default: v_store(reals + at, v);
    }
}

/* Only PACKED has partial loads and stores. The other layouts copy through this padded buffer. */
typedef union {
    FL_ALIGNED real reals[2 * LANES];
    uint16_t halves[LANES];
} whole_vector;

FL_INLINE void copy_elements(vector_access access, void *to, const void *from, int count) {
    if (access != ALTERNATE) memcpy(to, from, (size_t)count * sizeof(uint16_t));
    for (int i = 0; access == ALTERNATE && i < count; i++)
        ((real *)to)[2 * i] = ((const real *)from)[2 * i];
}

FL_NOINLINE vreal v_load_unpacked(vector_access access, const void *data, int count) {
    if (count == LANES) return v_load_whole(access, data, 0);
    whole_vector padded;
    memset(&padded, 0, sizeof padded);
    copy_elements(access, &padded, data, count);
    return v_load_whole(access, &padded, 0);
}

FL_NOINLINE void v_store_unpacked(vector_access access, void *data, vreal v, int count) {
    whole_vector padded;
    v_store_whole(access, count == LANES ? data : &padded, 0, v);
    if (count < LANES) copy_elements(access, data, &padded, count);
}

/* The first `count` <= LANES elements. Only PACKED is quick. */
FL_INLINE vreal v_load_by(vector_access access, const void *data, int count) {
    return __builtin_expect(access == PACKED, 1) ? v_load_first(data, count)
                                                 : v_load_unpacked(access, data, count);
}

FL_INLINE void v_store_by(vector_access access, void *data, vreal v, int count) {
    if (__builtin_expect(access == PACKED || access == STREAMED, 1))
        v_store_first(data, v, count);
    else
        v_store_unpacked(access, data, v, count);
}

/* A copy whose whole cache lines bypass the cache. */
static inline void stream_reals(real *to, const real *from, int64_t length) {
    const int64_t line = 64 / sizeof(real), head = (int64_t)(-(uintptr_t)to % 64 / sizeof(real));
    const int64_t begin = head < length ? head : length, end = begin + ((length - begin) & -line);
    for (int64_t at = begin; at < end; at += LANES) v_store_streaming(to + at, v_load(from + at));
    memcpy(to, from, (size_t)begin * sizeof(real));
    memcpy(to + end, from + end, (size_t)(length - end) * sizeof(real));
}

#define ACCESS_CASE(access, constant, value, ...)                                                  \
    if (__builtin_expect((access) == value, value == PACKED)) {                                    \
        WITH_CONSTANT(vector_access, constant, value, __VA_ARGS__)                                 \
        break;                                                                                     \
    }

/* Runs the statement with `constant` equal to `access`, but known to the compiler. */
#define WITH_CONSTANT_ACCESS(access, constant, ...)                                                \
    do {                                                                                           \
        ACCESS_CASE(access, constant, PACKED, __VA_ARGS__)                                         \
        ACCESS_CASE(access, constant, ALTERNATE, __VA_ARGS__)                                      \
        ACCESS_CASE(access, constant, PACKED_FLOAT16, __VA_ARGS__)                                 \
        ACCESS_CASE(access, constant, PACKED_BFLOAT16, __VA_ARGS__)                                \
        WITH_CONSTANT(vector_access, constant, STREAMED, __VA_ARGS__)                              \
    } while (0)

#endif
