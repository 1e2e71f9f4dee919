/* SiLU is bound by memory, so each thread asks for all its 16-byte packets before it uses any. The
 * output is aligned to a packet. The input may be a view that is aligned only to its elements. */
#include "ops/float_format.cuh"
#include "ops/silu/shape.h"

GM_DEVICE float silu(float x) {
    return __fdividef(x, 1 + expf(-x));
}

GM_DEVICE u32 silu_of_word(u32 word, gm_float_format format) {
    if (format == GM_FORMAT_F32) {
        return __float_as_uint(silu(__uint_as_float(word)));
    }
    float2 pair = widen_pair(word, format);
    return narrow(silu(pair.x), format) | u32(narrow(silu(pair.y), format)) << 16;
}

GM_DEVICE u32 load_word(const u32 *x, int word) {
    return x[word];
}

GM_DEVICE u32 load_word(const u16 *x, int word) {
    return x[2 * word] | u32(x[2 * word + 1]) << 16;
}

/* Narrow loads still cost no more traffic: between them a warp's use all of each cache line. */
template <typename Element> GM_DEVICE uint4 load_packet(const Element *x, bool aligned) {
    if (aligned) {
        return __ldg(reinterpret_cast<const uint4 *>(x));
    }
    return {load_word(x, 0), load_word(x, 1), load_word(x, 2), load_word(x, 3)};
}

template <typename Element>
GM_DEVICE void apply(const Element *x, Element *y, u64 count, gm_float_format format) {
    constexpr int PER_PACKET = 16 / sizeof(Element);
    constexpr int STRIDE = GM_SILU_THREADS * PER_PACKET;
    u64 block_first = u64(blockIdx.x) * (GM_SILU_PACKETS * STRIDE);
    if (count - block_first < GM_SILU_PACKETS * STRIDE) {
#pragma unroll 1
        for (u64 i = block_first + threadIdx.x; i < count; i += GM_SILU_THREADS) {
            y[i] = Element(silu_of_word(x[i], format));
        }
        return;
    }
    u64 first = block_first + threadIdx.x * PER_PACKET;
    bool aligned = reinterpret_cast<u64>(x) % 16 == 0;
    uint4 packets[GM_SILU_PACKETS];
#pragma unroll
    for (int i = 0; i < GM_SILU_PACKETS; i++) {
        packets[i] = load_packet(x + first + i * STRIDE, aligned);
    }
#pragma unroll
    for (int i = 0; i < GM_SILU_PACKETS; i++) {
        *reinterpret_cast<uint4 *>(y + first + i * STRIDE) = {
            silu_of_word(packets[i].x, format), silu_of_word(packets[i].y, format),
            silu_of_word(packets[i].z, format), silu_of_word(packets[i].w, format)};
    }
}

#define SILU_KERNEL(name, Element, format)                                                         \
    extern "C" __global__ __launch_bounds__(GM_SILU_THREADS) void name(                            \
        const Element *__restrict__ x, Element *__restrict__ y, u64 count) {                       \
        apply(x, y, count, format);                                                                \
    }

SILU_KERNEL(silu_f32, u32, GM_FORMAT_F32)
SILU_KERNEL(silu_f16, u16, GM_FORMAT_F16)
SILU_KERNEL(silu_bf16, u16, GM_FORMAT_BF16)
