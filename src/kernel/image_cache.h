/* Caches the compiler's output in a key-value cache. */
#pragma once

#include "cache/cache.h"
#include "kernel/image.h"

/* Does gm_image_compile and gm_image_reflect, unless `cache`, which may be NULL, has the result.
 * Cache errors are ignored. */
gm_kind gm_image_compile_cached(gm_cache *cache, const gm_nvrtc *nvrtc, int architecture,
                                const gm_source *source, gm_image *image, gm_error *error);

/* How often this process has really compiled a source. */
uint64_t gm_image_compilations(void);
