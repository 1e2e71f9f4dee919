#include "ops/native/twins.h"

#if GM_SIMD_X86
#include <immintrin.h>

#define LANES 8
#define PANEL_VECTORS 3
#define TARGET GM_TARGET_AVX2
#define GM_TWIN(type) type##_avx2

#include "ops/list.h"

VECTOR_INLINE floats multiply_add(floats a, floats b, floats addend) {
    return _mm256_fmadd_ps(a, b, addend);
}

VECTOR_INLINE floats widen_f16(halves bits) {
    return _mm256_cvtph_ps((__m128i)bits);
}

VECTOR_INLINE halves narrow_f16(floats values) {
    return (halves)_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT);
}

VECTOR_INLINE words extend(halves bits) {
    return (words)_mm256_cvtepu16_epi32((__m128i)bits);
}

VECTOR_INLINE halves truncate_words(words bits) {
    return (halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)bits),
                                    _mm256_extracti128_si256((__m256i)bits, 1));
}

VECTOR_INLINE void store_bypassing_cache(void *to, floats values) {
    _mm256_stream_ps(to, values);
}

VECTOR_INLINE void end_bypass(void) {
    _mm_sfence();
}
#endif
