#include "ops/native/twins.h"

#if GM_SIMD_X86
#include <immintrin.h>

#define LANES 16
#define PANEL_VECTORS 4
#define TARGET GM_TARGET_AVX512
#define GM_TWIN(type) type##_avx512

#include "ops/list.h"

VECTOR_INLINE floats multiply_add(floats a, floats b, floats addend) {
    return _mm512_fmadd_ps(a, b, addend);
}

VECTOR_INLINE floats widen_f16(halves bits) {
    return _mm512_cvtph_ps((__m256i)bits);
}

VECTOR_INLINE halves narrow_f16(floats values) {
    return (halves)_mm512_maskz_cvtps_ph(0xFFFF, values, _MM_FROUND_TO_NEAREST_INT);
}

VECTOR_INLINE words extend(halves bits) {
    return (words)_mm512_cvtepu16_epi32((__m256i)bits);
}

VECTOR_INLINE halves truncate_words(words bits) {
    return (halves)_mm512_cvtepi32_epi16((__m512i)bits);
}

VECTOR_INLINE void store_bypassing_cache(void *to, floats values) {
    _mm512_stream_ps(to, values);
}

VECTOR_INLINE void end_bypass(void) {
    _mm_sfence();
}
#endif
