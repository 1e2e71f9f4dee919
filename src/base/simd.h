/* Chooses the vector instructions that native code may use. The module is built for the baseline
 * processor. A function marked GM_TARGET_X is compiled only if GM_SIMD_X86 is 1, and may be called
 * only at level X or above. */
#pragma once

typedef enum {
    GM_SIMD_PORTABLE,
    GM_SIMD_AVX2,   /* with FMA, F16C, BMI2 and POPCNT */
    GM_SIMD_AVX512, /* F, BW, DQ and VL */
    GM_SIMD_COUNT
} gm_simd;

#ifdef __x86_64__
#define GM_SIMD_X86 1
#define GM_TARGET_AVX2 __attribute__((target("avx2,fma,f16c,bmi,bmi2,popcnt")))
#define GM_TARGET_AVX512                                                                           \
    __attribute__((target("avx2,fma,f16c,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl")))
#else
#define GM_SIMD_X86 0
#endif

/* The highest level that both the processor and gm_simd_limit allow. Call it once for each
 * operation, because the limit can change. */
gm_simd gm_simd_level(void);

/* Caps the level for the whole process, so that tests can reach the code for older processors. */
void gm_simd_limit(gm_simd most);
