/* AVX2 with FMA and F16C. simd.h describes the vocabulary. */
#include <immintrin.h>

#define FL_VECTOR_BYTES 32
#define FL_VECTOR_REGISTERS 16
#include "lane_masks.h"

#define INTRINSIC(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)

FL_INLINE bool v_any(vmask mask) { return INTRINSIC(movemask)((vreal)mask) != 0; }
FL_INLINE vreal v_select(vmask mask, vreal a, vreal b) {
    return INTRINSIC(blendv)(b, a, (vreal)mask);
}

FL_INLINE vreal v_max(vreal a, vreal b) { return INTRINSIC(max)(a, b); }
FL_INLINE vreal v_min(vreal a, vreal b) { return INTRINSIC(min)(a, b); }
FL_INLINE vreal v_sqrt(vreal a) { return INTRINSIC(sqrt)(a); }

FL_INLINE vreal v_load_partial(const real *p, int count) {
    return INTRINSIC(maskload)(p, (__m256i)v_first_lanes(count));
}

/* In pieces, because AMD's masked store is microcoded. */
FL_INLINE void v_store_partial(real *p, vreal v, int count) {
    float *words = (float *)p;
    int bytes = count * (int)sizeof(real);
    __m128 piece = _mm256_castps256_ps128((__m256)v);
    if (bytes & 16) {
        _mm_storeu_ps(words, piece);
        piece = _mm256_extractf128_ps((__m256)v, 1);
        words += 4;
    }
    if (bytes & 8) {
        _mm_storeu_si64(words, _mm_castps_si128(piece));
        piece = _mm_movehl_ps(piece, piece);
        words += 2;
    }
    if (bytes & 4) _mm_store_ss(words, piece);
}

FL_INLINE void v_store_streaming(real *p, vreal v) { INTRINSIC(stream)(p, v); }

FL_INLINE vreal v_permute(vreal v, vbits lanes) {
    /* A float64 lane i is the pair of words 2i and 2i + 1. */
    vbits words = BY_PRECISION(lanes, (lanes << 1) | (lanes << 33) | (1ull << 32));
    return (vreal)_mm256_permutevar8x32_ps((__m256)v, (__m256i)words);
}

#define HAS_FMA 1
FL_INLINE vreal v_fused(vreal a, vreal b, vreal c) { return INTRINSIC(fmadd)(a, b, c); }

#define LOOK_UP_BITS 3
FL_INLINE vreal v_look_up(const real *table, real factor, vbits index) {
#if FL_REAL_BITS == 32
    return v_permute(v_load(table) * factor, index);
#else
    /* The entries' low words fill one register, and their high words another. */
    typedef int32_t vwords __attribute__((vector_size(32)));
    vwords a = (vwords)(v_load(table) * factor), b = (vwords)(v_load(table + LANES) * factor);
    vwords low = {a[0], a[2], a[4], a[6], b[0], b[2], b[4], b[6]};
    vwords high = {a[1], a[3], a[5], a[7], b[1], b[3], b[5], b[7]};
    __m256i twice = _mm256_shuffle_epi32((__m256i)index, 0xa0);
    return (vreal)_mm256_blend_epi32(_mm256_permutevar8x32_epi32((__m256i)low, twice),
                                     _mm256_permutevar8x32_epi32((__m256i)high, twice), 0xaa);
#endif
}

#if FL_REAL_BITS == 32
FL_INLINE vdouble v_widen(vreal v, int half) {
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(v, 1) : _mm256_castps256_ps128(v));
}

FL_INLINE vbits v_load_uint16(const uint16_t *p) {
    return (vbits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)p));
}

FL_INLINE void v_store_uint16(uint16_t *p, vbits v) {
    __m128i low = _mm256_castsi256_si128((__m256i)v),
            high = _mm256_extracti128_si256((__m256i)v, 1);
    _mm_storeu_si128((void *)p, _mm_packus_epi32(low, high));
}

FL_INLINE vreal v_load_float16(const uint16_t *p) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)p));
}

FL_INLINE void v_store_float16(uint16_t *p, vreal v) {
    _mm_storeu_si128((void *)p, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
#endif
