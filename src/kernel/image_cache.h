/* Caches the compiler's output in a key-value cache. */
#pragma once

#include "cache/cache.h"
#include "kernel/image.h"

/* Like gm_image_compile, but tries `cache` first, if not NULL. Cache errors are ignored. */
gm_kind gm_image_compile_cached(gm_cache *cache, const gm_nvrtc *nvrtc, int architecture,
                                const gm_source *source, gm_image *image, gm_error *error);

/* How often this process has really run the compiler. */
uint64_t gm_image_compilations(void);
