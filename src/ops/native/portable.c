/* For any processor: the compiler makes these vectors of what it has, such as SSE2 or NEON. */
#define LANES 4
#define PANEL_VECTORS 2
#define TARGET
#define GM_TWIN(type) type##_portable

#include "ops/list.h"

/* How much larger the exponent's bias is in f32 than in f16, in the place of an f32's exponent. */
#define REBIAS ((127U - 15) << 23)

VECTOR_INLINE floats multiply_add(floats a, floats b, floats addend) {
    return a * b + addend;
}

VECTOR_INLINE floats widen_f16(halves bits) {
    words magnitude = extend(bits) & 0x7FFF;
    floats subnormal = __builtin_convertvector((masks)magnitude, floats) * 0x1p-24F;
    words normal = (magnitude << 13) + REBIAS;
    normal |= (words)((masks)magnitude >= 0x7C00) & 0x7F800000;
    floats value = choose((masks)magnitude < 0x400, subnormal, (floats)normal);
    return (floats)((words)value | (extend(bits) & 0x8000) << 16);
}

VECTOR_INLINE halves narrow_f16(floats values) {
    words magnitude = (words)values & 0x7FFFFFFF;
    floats size = (floats)magnitude;
    /* The last place of 0.5 is the step between subnormal halves, so adding it rounds to one. */
    words subnormal = (words)(size + 0.5F) - (words)splat(0.5F);
    words normal = (magnitude - REBIAS + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    words infinite_or_nan = 0x7C00 | ((words)((masks)magnitude > 0x7F800000) & 0x200);
    floats finite = choose(size < 0x1p-14F, (floats)subnormal, (floats)normal);
    words bits = (words)choose(size < 0x1p16F, finite, (floats)infinite_or_nan);
    return truncate_words(bits | ((words)values >> 16 & 0x8000));
}

VECTOR_INLINE words extend(halves bits) {
    return __builtin_convertvector(bits, words);
}

VECTOR_INLINE halves truncate_words(words bits) {
    return __builtin_convertvector(bits, halves);
}

VECTOR_INLINE void store_bypassing_cache(void *to, floats values) {
    memcpy(to, &values, sizeof values);
}

VECTOR_INLINE void end_bypass(void) {
}
