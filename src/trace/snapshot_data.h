/* The parts of a PyTorch memory snapshot that concern one GPU, checked and in one shape whichever
 * version wrote them. snapshot.c turns them into a trace. */
#pragma once

#include "trace/frames.h"

typedef enum {
    GM_SNAPSHOT_ALLOCATE,
    GM_SNAPSHOT_FREE,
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
    uint32_t offset; /* in the file */
    uint8_t action;  /* a gm_snapshot_action */
    bool has_device_free_bytes;
} gm_snapshot_event;

typedef GM_ARRAY(gm_snapshot_event) gm_snapshot_events;

/* The caller frees both arrays whatever the result. */
typedef struct {
    gm_snapshot_events events;

    /* The state when the snapshot was taken: its live blocks, as allocations. */
    gm_snapshot_events final_blocks;
    uint64_t final_reserved_bytes;
} gm_snapshot_data;

/* Has the builder choose the GPU and hold the tags. `data` starts as all zeros. */
gm_kind gm_snapshot_extract(gm_builder *builder, const gm_pickle *pickle, gm_snapshot_data *data,
                            gm_error *error);
