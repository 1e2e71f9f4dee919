/* xxHash's XXH3, whose results are the same on every machine and in every later version. */
#pragma once

#include <stdint.h>

#include "base/text.h"

uint64_t gm_hash(gm_text text, uint64_t seed);

/* A 128-bit hash, for uses where an accidental collision is not acceptable. */
typedef struct {
    unsigned char bytes[16];
} gm_digest;

gm_digest gm_digest_of(gm_text text);
