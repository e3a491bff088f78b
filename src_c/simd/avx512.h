/* AVX-512 F, DQ, BW and VL. simd.h describes the vocabulary. */
#include <immintrin.h>

#define FL_VECTOR_BYTES 64
#define FL_VECTOR_REGISTERS 32
#include "types.h"

#define INTRINSIC(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#define COMPARE BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)

typedef BY_PRECISION(__mmask16, __mmask8) vmask;

FL_INLINE vmask v_less(vreal a, vreal b) { return COMPARE(a, b, _CMP_LT_OQ); }
FL_INLINE vmask v_not_less(vreal a, vreal b) { return COMPARE(a, b, _CMP_NLT_UQ); }
FL_INLINE vmask v_equal(vreal a, vreal b) { return COMPARE(a, b, _CMP_EQ_OQ); }
FL_INLINE vmask v_not_equal(vreal a, vreal b) { return COMPARE(a, b, _CMP_NEQ_UQ); }
FL_INLINE vmask v_first_lanes(int count) { return (vmask)((1u << count) - 1); }
FL_INLINE bool v_any(vmask mask) { return mask != 0; }
FL_INLINE vreal v_select(vmask mask, vreal a, vreal b) { return INTRINSIC(mask_mov)(b, mask, a); }
FL_INLINE vreal v_keep(vmask mask, vreal a) { return INTRINSIC(maskz_mov)(mask, a); }
FL_INLINE vreal v_add_where(vmask mask, vreal a, vreal b) {
    return INTRINSIC(mask_add)(a, mask, a, b);
}

FL_INLINE vreal v_max(vreal a, vreal b) { return INTRINSIC(max)(a, b); }
FL_INLINE vreal v_min(vreal a, vreal b) { return INTRINSIC(min)(a, b); }
FL_INLINE vreal v_sqrt(vreal a) { return INTRINSIC(sqrt)(a); }

FL_INLINE vreal v_load_partial(const real *p, int count) {
    return INTRINSIC(maskz_loadu)(v_first_lanes(count), p);
}

FL_INLINE void v_store_partial(real *p, vreal v, int count) {
    INTRINSIC(mask_storeu)(p, v_first_lanes(count), v);
}

FL_INLINE void v_store_alternate(real *p, vreal v) {
    const vmask even = (vmask)0x5555;
    INTRINSIC(mask_storeu)(p, even, INTRINSIC(permutexvar)((__m512i)(LANE_NUMBERS / 2), v));
    INTRINSIC(mask_storeu)(p + LANES, even,
                           INTRINSIC(permutexvar)((__m512i)((LANE_NUMBERS + LANES) / 2), v));
}

FL_INLINE void v_store_streaming(real *p, vreal v) { INTRINSIC(stream)(p, v); }

#define LDEXP_READS_N 1
FL_INLINE vreal v_ldexp(vreal x, vreal n, vbits exponent) {
    (void)exponent;
    return INTRINSIC(scalef)(x, n);
}

#define HAS_FMA 1
FL_INLINE vreal v_fused(vreal a, vreal b, vreal c) { return INTRINSIC(fmadd)(a, b, c); }

FL_INLINE vreal v_permute(vreal v, vbits lanes) {
    return INTRINSIC(permutexvar)((__m512i)lanes, v);
}

#define LOOK_UP_BITS 4
FL_INLINE vreal v_look_up(const real *table, real factor, vbits index) {
    return BY_PRECISION(v_permute(v_load(table) * factor, index),
                        _mm512_permutex2var_pd(v_load(table) * factor, (__m512i)index,
                                               v_load(table + LANES) * factor));
}

#if FL_REAL_BITS == 32
FL_INLINE vdouble v_widen(vreal v, int half) {
    return _mm512_cvtps_pd(half ? _mm512_extractf32x8_ps(v, 1) : _mm512_castps512_ps256(v));
}

FL_INLINE vbits v_load_uint16(const uint16_t *p) {
    return (vbits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)p));
}

FL_INLINE void v_store_uint16(uint16_t *p, vbits v) {
    _mm256_storeu_si256((void *)p, _mm512_cvtepi32_epi16((__m512i)v));
}

FL_INLINE vreal v_load_float16(const uint16_t *p) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p));
}

FL_INLINE void v_store_float16(uint16_t *p, vreal v) {
    _mm256_storeu_si256((void *)p, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}
#endif
