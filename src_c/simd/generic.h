/* Any CPU: 128-bit vector extensions and no intrinsics. simd.h describes the vocabulary. */
#define FL_VECTOR_BYTES 16
#define FL_VECTOR_REGISTERS 16
#include "half.h"
#include "lane_by_lane.h"

#define HAS_FMA 0
FL_INLINE vreal v_fused(vreal a, vreal b, vreal c) { return a * b + c; }

FL_INLINE bool v_any(vmask mask) {
    real_bits any = 0;
    for (int i = 0; i < LANES; i++) any |= mask[i];
    return any != 0;
}

FL_INLINE vreal v_max(vreal a, vreal b) { return v_select(v_less(b, a), a, b); }
FL_INLINE vreal v_min(vreal a, vreal b) { return v_select(v_less(a, b), a, b); }

FL_INLINE vreal v_sqrt(vreal a) {
    for (int i = 0; i < LANES; i++) a[i] = BY_PRECISION(sqrtf, sqrt)(a[i]);
    return a;
}

#if FL_REAL_BITS == 32
FL_INLINE vdouble v_widen(vreal v, int half) { return (vdouble){v[2 * half], v[2 * half + 1]}; }
FL_INLINE vbits v_load_uint16(const uint16_t *p) { return (vbits){p[0], p[1], p[2], p[3]}; }

FL_INLINE void v_store_uint16(uint16_t *p, vbits v) {
    for (int i = 0; i < LANES; i++) p[i] = (uint16_t)v[i];
}

FL_INLINE vreal v_load_float16(const uint16_t *p) {
    vreal v = {0};
    for (int i = 0; i < LANES; i++) v[i] = float16_to_float(p[i]);
    return v;
}

FL_INLINE void v_store_float16(uint16_t *p, vreal v) {
    for (int i = 0; i < LANES; i++) p[i] = float_to_float16(v[i]);
}
#endif
