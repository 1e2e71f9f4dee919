/* The parts of a PyTorch memory snapshot that concern one GPU, validated and in the same form for
 * every version of PyTorch. snapshot.c turns them into a trace. */
#pragma once

#include "trace/frames.h"

typedef enum {
    GM_SNAPSHOT_ALLOCATE,
    GM_SNAPSHOT_FREE,
    GM_SNAPSHOT_FREE_REQUEST, /* another stream may still be using the block */
    GM_SNAPSHOT_RESERVE,
    GM_SNAPSHOT_RELEASE,
    GM_SNAPSHOT_OUT_OF_MEMORY,
    GM_SNAPSHOT_IGNORED
} gm_snapshot_action;

typedef struct {
    gm_recorded_request request;
    union {
        uint64_t address;
        uint64_t device_free_bytes; /* of an out-of-memory event */
    };
    uint64_t private_bytes; /* of a segment event; see snapshot_pools.h */
    uint64_t time;          /* in nanoseconds; 0 if unknown */
    uint32_t offset;        /* in the file */
    uint8_t action;         /* a gm_snapshot_action */
    uint8_t freed_in;       /* the gm_clue of a free */
    bool has_device_free_bytes;
    bool begins_capture; /* of a segment that was reserved as a CUDA graph's capture began */
    bool empties_cache;  /* of one that empty_cache released */
} gm_snapshot_event;

/* PyTorch puts smaller blocks in segments of up to this size, and gives a larger one its own. */
#define GM_LARGEST_SHARED_SEGMENT (UINT64_C(20) << 20)

/* The `request.pool` of a segment or a segment event for which the file has no pool id. */
#define GM_POOL_NOT_GIVEN UINT32_MAX

typedef GM_ARRAY(gm_snapshot_event) gm_snapshot_events;

typedef struct {
    gm_snapshot_events events;          /* requests to free only until the first completed free */
    size_t counts[GM_SNAPSHOT_IGNORED]; /* of `events`, by action */
    size_t recorded_events;             /* in the file, whatever their action */

    /* The state when the snapshot was taken: its live blocks, as allocations, and its segments. */
    gm_snapshot_events final_blocks;
    gm_snapshot_events final_segments;
    uint64_t final_reserved_bytes;
    bool has_idle_blocks;
} gm_snapshot_data;

/* For qsort on events. */
int gm_compare_snapshot_addresses(const void *left, const void *right);

void gm_snapshot_data_free(gm_snapshot_data *data);

/* Reads the snapshot into `data`, using the builder to choose the GPU and to intern tags. `data`
 * must start zeroed. Free it even on failure. */
gm_kind gm_snapshot_extract(gm_builder *builder, const gm_pickle *pickle, gm_snapshot_data *data,
                            gm_error *error);
