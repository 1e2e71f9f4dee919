/* Floats on the GPU that need no toolkit header, and no instruction newer than sm_75. */
#pragma once

#include "ops/float_format.h"

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

#define GM_METHOD __device__ __forceinline__
#define GM_DEVICE static GM_METHOD

#define MINUS_INFINITY __uint_as_float(0xFF800000)

GM_DEVICE float power_of_two(float exponent) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

/* The two 16-bit floats in a word, the low one first. */
GM_DEVICE float2 widen_pair(u32 pair, gm_float_format format) {
    if (format == GM_FORMAT_BF16) {
        return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
    }
    float2 values;
    asm("cvt.f32.f16 %0, %1;" : "=f"(values.x) : "h"(u16(pair)));
    asm("cvt.f32.f16 %0, %1;" : "=f"(values.y) : "h"(u16(pair >> 16)));
    return values;
}

GM_DEVICE u16 narrow(float value, gm_float_format format) {
    if (format == GM_FORMAT_BF16) {
        u32 bits = __float_as_uint(value);
        return isnan(value) ? u16(0x7FFF) : u16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
    }
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
