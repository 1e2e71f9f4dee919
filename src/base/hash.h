/* xxHash's XXH3, whose results are the same on every machine and in every later version. */
#pragma once

#include <stdint.h>

#include "base/text.h"

uint64_t gm_hash(gm_text text, uint64_t seed);

/* For where a collision must never happen by chance. */
typedef struct {
    unsigned char bytes[16];
} gm_digest;

gm_digest gm_digest_of(gm_text text);
