#include "base/hash.h"

#define XXH_INLINE_ALL
#include <string.h>
#include <xxhash.h>

uint64_t gm_hash(gm_text text, uint64_t seed) {
    return XXH3_64bits_withSeed(text.data, text.length, seed);
}

gm_digest gm_digest_of(gm_text text) {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(text.data, text.length));
    gm_digest digest;
    memcpy(digest.bytes, canonical.digest, sizeof digest.bytes);
    return digest;
}
