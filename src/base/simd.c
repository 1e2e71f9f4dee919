#include "base/simd.h"

#include <stdatomic.h>

static atomic_int limit = GM_SIMD_COUNT;

static gm_simd supported(void) {
#if GM_SIMD_X86
    /* Not every compiler can ask for F16C, but it is older than AVX2 on every line of processors.
     */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")) {
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")
                   ? GM_SIMD_AVX512
                   : GM_SIMD_AVX2;
    }
#endif
    return GM_SIMD_PORTABLE;
}

gm_simd gm_simd_level(void) {
    gm_simd most = (gm_simd)atomic_load_explicit(&limit, memory_order_relaxed);
    gm_simd best = supported();
    return best < most ? best : most;
}

void gm_simd_limit(gm_simd most) {
    atomic_store_explicit(&limit, (int)most, memory_order_relaxed);
}
