/* The vector vocabulary that kernels are written in. The build defines FL_ISA and FL_REAL_BITS.
 *
 * Arithmetic is the compiler's own, on `vreal`. Each instruction set's header supplies:
 *   vmask                       lane flags; combine them with & and |
 *   v_less, v_equal             false if either side is NaN
 *   v_not_less, v_not_equal     true if either side is NaN
 *   v_first_lanes(n), v_any(mask)
 *   v_select(mask, a, b), v_keep(mask, a), v_add_where(mask, a, b)
 *   v_max(a, b), v_min(a, b)    NaN if b is NaN; either operand if only a is
 *   v_sqrt(a)
 *   v_load_partial(p, n), v_store_partial(p, v, n)    n < LANES; other lanes load as 0
 *   v_store_alternate(p, v)     to p[0], p[2], ...
 *   v_store_streaming(p, v)     aligned, past the cache; follow with end_streaming
 *   v_ldexp(x, n, exponent)     x 2^floor(n); the low bits of `exponent` hold floor(n) +
 *                               EXPONENT_BIAS, and LDEXP_READS_N says which of the two is used
 *   v_fused(a, b, c)            a b + c, rounded once if HAS_FMA is 1
 *   LOOK_UP_BITS                if not 0, v_look_up(table, factor, index) is `factor` times the
 *                               table's entry for that many low bits of each lane
 *   v_permute(v, lanes)
 * and for float32 only:
 *   v_widen(v, half)            the lower or upper half, as float64
 *   v_load_uint16, v_store_uint16, v_load_float16, v_store_float16 */
#ifndef FL_SIMD_H
#define FL_SIMD_H

#define FL_QUOTE(text) #text
#define FL_HEADER(isa) FL_QUOTE(isa.h)
#include FL_HEADER(FL_ISA)

#include "float_mode.h"
#include "half.h"

/* The linker's name for this (instruction set, float type)'s copy of a symbol. */
#define FL_PASTE_VARIANT(name, isa, bits) name##_##isa##_f##bits
#define FL_EXPAND_VARIANT(name, isa, bits) FL_PASTE_VARIANT(name, isa, bits)
#define FL_VARIANT(name) FL_EXPAND_VARIANT(name, FL_ISA, FL_REAL_BITS)
#define FL_FLOAT64_VARIANT(name) FL_EXPAND_VARIANT(name, FL_ISA, 64)

#define V_ZERO ((vreal){0})

/* Rough cost, for the parallel loop, of a kernel that takes one exp per element. */
#define NANOSECONDS_PER_ELEMENT (BY_PRECISION(2.2, 3.0) / LANES)

static inline int64_t round_up_to_lanes(int64_t count) { return (count + LANES - 1) & -LANES; }

/* The first `count` <= LANES lanes. A loop body that is inlined with a constant LANES, and once
 * more for the tail, is thus written once. */
FL_INLINE vreal v_load_first(const real *p, int count) {
    return count == LANES ? v_load(p) : v_load_partial(p, count);
}

FL_INLINE void v_store_first(real *p, vreal v, int count) {
    if (count == LANES)
        v_store(p, v);
    else
        v_store_partial(p, v, count);
}

FL_INLINE vreal v_fill_rest(vreal v, int count, vreal fill) {
    return count == LANES ? v : v_select(v_first_lanes(count), v, fill);
}

/* Runs the statement for each vector of `length` elements, with `at` and `count` in scope. */
#define EACH_VECTOR(at, count, length, ...)                                                        \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        for (; at + LANES <= (length); at += LANES) {                                              \
            const int count = LANES;                                                               \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (at < (length)) {                                                                       \
            const int count = (int)((length) & (LANES - 1));                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* A long chain of dependent steps, such as exp, is a quarter quicker when the compiler can
 * interleave it for several vectors. For that, all their loads must come before any of their
 * stores. */
#define EACH_IN_GROUP(i, vectors)                                                                  \
    FL_UNROLL                                                                                      \
    for (int i = 0; i < (vectors); i++)

#define WITH_CONSTANT(type, name, value, ...)                                                      \
    {                                                                                              \
        const type name = value;                                                                   \
        __VA_ARGS__;                                                                               \
    }

/* Runs the statement with `name` equal to `flag`, but known to the compiler. */
#define WITH_CONSTANT_FLAG(name, flag, ...)                                                        \
    do {                                                                                           \
        if (flag)                                                                                  \
            WITH_CONSTANT(bool, name, true, __VA_ARGS__)                                           \
        else                                                                                       \
            WITH_CONSTANT(bool, name, false, __VA_ARGS__)                                          \
    } while (0)

FL_INLINE vreal v_abs(vreal x) { return (vreal)((vbits)x & (~(real_bits)0 >> 1)); }
FL_INLINE vmask v_nonzero(vreal x) { return v_not_equal(x, V_ZERO); }

/* a b, but 0 where a is 0, even if b is infinite or NaN. */
FL_INLINE vreal v_times_unless_zero(vreal a, vreal b) { return v_keep(v_nonzero(a), a * b); }

#if FL_REAL_BITS == 32
FL_INLINE vreal v_load_bfloat16(const uint16_t *p) { return (vreal)(v_load_uint16(p) << 16); }

FL_INLINE void v_store_bfloat16(uint16_t *p, vreal v) {
    vbits bits = (vbits)v_select(v_equal(v, v), v, v_splat(NAN));
    v_store_uint16(p, ROUND_TO_BFLOAT16(bits));
}
#else
FL_INLINE vdouble v_widen(vreal v, int half) {
    (void)half;
    return v;
}
#endif

#if defined(__x86_64__)
FL_INLINE void end_streaming(void) { _mm_sfence(); }
#else
FL_INLINE void end_streaming(void) {}
#endif

#endif
