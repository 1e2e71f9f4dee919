/* Pointer provenance. A value's origin is the pointer argument that it was computed from, or one of
 * the two constants below. An unknown origin differs from none because it propagates: in p + (q -
 * p), neither pointer may be taken as the origin. */
#pragma once

#include <stdint.h>

enum {
    GM_PTX_NO_ORIGIN,
    GM_PTX_UNKNOWN_ORIGIN
};

/* The origins of one register or one word of local memory, for a whole warp. */
typedef struct {
    uint64_t origin;
    uint32_t pointers; /* lanes that have that origin */
    uint32_t tainted;  /* those lanes, and the ones whose origin is unknown */
} gm_ptx_provenance;

static inline uint64_t gm_ptx_origin_get(const gm_ptx_provenance *provenance, uint32_t lanes) {
    if ((provenance->tainted & lanes) == 0) {
        return GM_PTX_NO_ORIGIN;
    }
    return (provenance->pointers & lanes) == lanes ? provenance->origin : GM_PTX_UNKNOWN_ORIGIN;
}

static inline void gm_ptx_origin_set(gm_ptx_provenance *provenance, uint32_t lanes,
                                     uint64_t origin) {
    provenance->pointers &= ~lanes;
    provenance->tainted &= ~lanes;
    if (origin != GM_PTX_NO_ORIGIN) {
        provenance->tainted |= lanes;
    }
    if (origin > GM_PTX_UNKNOWN_ORIGIN) {
        provenance->pointers = origin == provenance->origin ? provenance->pointers | lanes : lanes;
        provenance->origin = origin;
    }
}

/* The origin of a value that may come from either of two sources. */
static inline uint64_t gm_ptx_origin_merge(uint64_t a, uint64_t b) {
    return a == b ? a : GM_PTX_UNKNOWN_ORIGIN;
}

/* The origin of a value that derives from a pointer, but is no longer one. */
static inline uint64_t gm_ptx_origin_lose(uint64_t origin) {
    return origin == GM_PTX_NO_ORIGIN ? GM_PTX_NO_ORIGIN : GM_PTX_UNKNOWN_ORIGIN;
}
