/* The inner loops of native twins. Each is written once, over vectors of floats, and compiled by
 * portable.c, avx2.c and avx512.c for their own vectors. An operation gathers its loops in a
 * struct, TYPE, of which its twin.h defines one as GM_TWIN(TYPE). */
#pragma once

#include "base/simd.h"

#define GM_DECLARE_TWINS(type) extern const type type##_portable, type##_avx2, type##_avx512

/* The address of the one that suits this processor. */
#if GM_SIMD_X86
#define GM_BEST_TWIN(type)                                                                         \
    (gm_simd_level() == GM_SIMD_PORTABLE ? &type##_portable                                        \
     : gm_simd_level() == GM_SIMD_AVX2   ? &type##_avx2                                            \
                                         : &type##_avx512)
#else
#define GM_BEST_TWIN(type) (&type##_portable)
#endif
