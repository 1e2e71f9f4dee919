/* Loads and stores of an element of any size, as its bits. This header is both C and CUDA C. */
#pragma once

#ifdef __CUDACC__
#include "ops/float_format.cuh"
#define GM_SHARED GM_DEVICE
#define GM_UNROLL _Pragma("unroll")
#else
#include <stdbool.h>
#include <stdint.h>
typedef uint16_t __attribute__((may_alias)) u16;
typedef uint32_t __attribute__((may_alias)) u32;
typedef uint64_t __attribute__((may_alias)) u64;
#define GM_SHARED static inline __attribute__((always_inline))
#define GM_UNROLL
#endif

GM_SHARED u64 gm_element_load(const void *from, u64 index, u32 bytes) {
    return bytes == 4   ? ((const u32 *)from)[index]
           : bytes == 2 ? ((const u16 *)from)[index]
           : bytes == 8 ? ((const u64 *)from)[index]
                        : ((const unsigned char *)from)[index];
}

GM_SHARED void gm_element_store(void *to, u64 index, u32 bytes, u64 bits) {
    if (bytes == 4) {
        ((u32 *)to)[index] = (u32)bits;
    } else if (bytes == 2) {
        ((u16 *)to)[index] = (u16)bits;
    } else if (bytes == 8) {
        ((u64 *)to)[index] = bits;
    } else {
        ((unsigned char *)to)[index] = (unsigned char)bits;
    }
}
