/* Which pointer argument a value was computed from. An origin is that argument's value, or one of
 * the two below. Doubt is kept apart from plainness because it spreads: in p + (q - p), neither
 * pointer may be the origin. */
#pragma once

#include <stdint.h>

enum {
    GM_PTX_NO_ORIGIN,
    GM_PTX_DOUBTFUL
};

/* Of one register or one word of local memory, for a whole warp. */
typedef struct {
    uint64_t origin;
    uint32_t pointers; /* lanes that have that origin */
    uint32_t tainted;  /* those, and the doubtful ones */
} gm_ptx_provenance;

static inline uint64_t gm_ptx_origin_get(const gm_ptx_provenance *provenance, uint32_t lanes) {
    if ((provenance->tainted & lanes) == 0) {
        return GM_PTX_NO_ORIGIN;
    }
    return (provenance->pointers & lanes) == lanes ? provenance->origin : GM_PTX_DOUBTFUL;
}

static inline void gm_ptx_origin_set(gm_ptx_provenance *provenance, uint32_t lanes,
                                     uint64_t origin) {
    provenance->pointers &= ~lanes;
    provenance->tainted &= ~lanes;
    if (origin != GM_PTX_NO_ORIGIN) {
        provenance->tainted |= lanes;
    }
    if (origin > GM_PTX_DOUBTFUL) {
        provenance->pointers = origin == provenance->origin ? provenance->pointers | lanes : lanes;
        provenance->origin = origin;
    }
}

/* For lanes, or alternatives, that should agree. */
static inline uint64_t gm_ptx_origin_merge(uint64_t a, uint64_t b) {
    return a == b ? a : GM_PTX_DOUBTFUL;
}

/* For a value that is no longer the pointer that it came from. */
static inline uint64_t gm_ptx_origin_blur(uint64_t origin) {
    return origin == GM_PTX_NO_ORIGIN ? GM_PTX_NO_ORIGIN : GM_PTX_DOUBTFUL;
}
