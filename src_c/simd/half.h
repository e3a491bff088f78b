/* The 16-bit floats, one value at a time. Narrowing rounds to nearest, ties to even. */
#ifndef FL_SIMD_HALF_H
#define FL_SIMD_HALF_H

#include <math.h>
#include <stdint.h>

typedef union {
    float value;
    uint32_t bits;
} float_pun;

static inline uint32_t float_bits(float value) { return (float_pun){.value = value}.bits; }
static inline float bits_float(uint32_t bits) { return (float_pun){.bits = bits}.value; }

/* For a float32's bits, or a vector of them. Not for NaN, whose payload could carry. */
#define ROUND_TO_BFLOAT16(bits) (((bits) + 0x7fff + ((bits) >> 16 & 1)) >> 16)

static inline float bfloat16_to_float(uint16_t half) { return bits_float((uint32_t)half << 16); }

static inline uint16_t float_to_bfloat16(float value) {
    return (uint16_t)ROUND_TO_BFLOAT16(float_bits(isnan(value) ? NAN : value));
}

static inline float float16_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffu, sign = (uint32_t)(half & 0x8000u) << 16;
    uint32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    uint32_t normal = (magnitude << 13) + (rebias << 23);
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24f);
    return bits_float(sign | (magnitude < 0x400 ? subnormal : normal));
}

static inline uint16_t float_to_float16(float value) {
    float magnitude = fabsf(value);
    uint32_t bits = float_bits(magnitude), half;
    if (!(magnitude < 0x1p16f))
        half = isnan(value) ? 0x7e00 : 0x7c00;
    else if (magnitude < 0x1p-14f) /* one ULP of 0.5 is float16's subnormal step */
        half = float_bits(magnitude + 0.5f) - float_bits(0.5f);
    else
        half = (bits - ((127u - 15) << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    return (uint16_t)(half | (float_bits(value) >> 16 & 0x8000));
}

#endif
