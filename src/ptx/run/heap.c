/* A next-fit allocator over 16-byte granules. Next fit reuses an address as late as it can, and a
 * free granule separates any two blocks, so that stale pointers and overruns are detected. */
#include "ptx/run/heap.h"

#include <stdlib.h>

enum {
    GRANULE = 16,
    GRANULES_PER_STEP = 16, /* visiting so many costs about as much as an instruction */
    JUNK = 0xA5
};

struct gm_ptx_heap {
    size_t granules;
    uint8_t *bytes;       /* they follow `room` */
    size_t next;          /* where the next search starts */
    size_t least_refused; /* the smallest search that failed since the last free, or 0 */
    const char *label;    /* each block keeps its own in the free granule before it */
    uint32_t room[];      /* the bytes from each granule to its block's end; 0 if it is free */
};

static size_t granules_for(uint64_t bytes) {
    return (bytes + GRANULE - 1) / GRANULE;
}

gm_ptx_heap *gm_ptx_heap_create(uint64_t bytes) {
    assert(bytes <= GM_PTX_MOST_HEAP_BYTES);
    size_t granules = granules_for(bytes) / 4 * 4; /* which keeps the bytes aligned */
    gm_ptx_heap *heap = calloc(1, sizeof *heap + granules * (sizeof *heap->room + GRANULE));
    if (heap) {
        heap->granules = granules;
        heap->bytes = (uint8_t *)&heap->room[granules];
    }
    return heap;
}

void gm_ptx_heap_destroy(gm_ptx_heap *heap) {
    free(heap);
}

void gm_ptx_heap_label(gm_ptx_heap *heap, const char *label) {
    heap->label = label;
}

void gm_ptx_heap_list(const gm_ptx_heap *heap, void (*visit)(uint64_t bytes, const char *label)) {
    for (size_t at = 1; at < heap->granules; at += granules_for(heap->room[at]) + 1) {
        const char *label = NULL;
        if (heap->room[at] != 0) {
            memcpy((void *)&label, heap->bytes + (at - 1) * GRANULE, sizeof label);
        }
        if (label) {
            visit(heap->room[at], label);
        }
    }
}

bool gm_ptx_heap_spans(const gm_ptx_heap *heap, uint64_t address) {
    return (address - GM_PTX_HEAP) / GRANULE < heap->granules;
}

/* The first of `count` free granules in a row, at or after `from`; or else the end. */
static size_t find_free(const gm_ptx_heap *heap, size_t from, size_t count, uint64_t *cost) {
    size_t start = from;
    size_t at = from;
    size_t visited = 0;
    for (; at < heap->granules && at - start < count; visited++) {
        if (heap->room[at] == 0) {
            at++;
        } else {
            start = at += granules_for(heap->room[at]);
        }
    }
    *cost += visited / GRANULES_PER_STEP;
    return at - start == count ? start : heap->granules;
}

uint64_t gm_ptx_heap_allocate(gm_ptx_heap *heap, uint64_t bytes, uint64_t *cost) {
    if (bytes == 0 || bytes > heap->granules * GRANULE) {
        return 0;
    }
    size_t count = granules_for(bytes);
    size_t padded = count + 2;
    if (heap->least_refused != 0 && padded >= heap->least_refused) {
        return 0;
    }
    size_t found = find_free(heap, heap->next, padded, cost);
    if (found == heap->granules && (found = find_free(heap, 0, padded, cost)) == heap->granules) {
        heap->least_refused = padded;
        return 0;
    }
    size_t first = found + 1;
    for (size_t i = 0; i < count; i++) {
        heap->room[first + i] = (uint32_t)(bytes - i * GRANULE);
    }
    memcpy(heap->bytes + found * GRANULE, (const void *)&heap->label, sizeof heap->label);
    memset(heap->bytes + first * GRANULE, JUNK, bytes);
    heap->next = first + count;
    return GM_PTX_HEAP + first * GRANULE;
}

bool gm_ptx_heap_release(gm_ptx_heap *heap, uint64_t address, uint64_t *cost) {
    uint64_t first = (address - GM_PTX_HEAP) / GRANULE;
    if (address % GRANULE != 0 || first == 0 || first >= heap->granules || heap->room[first] == 0 ||
        heap->room[first - 1] != 0) {
        return false;
    }
    size_t count = granules_for(heap->room[first]);
    memset(&heap->room[first], 0, count * sizeof *heap->room);
    heap->least_refused = 0;
    *cost += count / GRANULES_PER_STEP;
    return true;
}

uint8_t *gm_ptx_heap_locate(gm_ptx_heap *heap, uint64_t address, uint64_t *room) {
    uint64_t offset = address - GM_PTX_HEAP;
    assert(gm_ptx_heap_spans(heap, address));
    uint32_t from_granule = heap->room[offset / GRANULE];
    *room = from_granule > offset % GRANULE ? from_granule - offset % GRANULE : 0;
    return heap->bytes + offset;
}
