/* An allocation trace in memory, whatever kind of file it came from.
 *
 * A loaded trace is consistent: blocks are numbered from 0 in the order they are allocated, none is
 * empty, each is freed at most once and only after its allocation, and the live bytes never pass
 * GM_SIZE_MAX. It is reference counted and never changes, so any thread may read it. */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/refcount.h"
#include "base/status.h"
#include "base/text.h"
#include "trace/layout.h"

typedef enum {
    GM_ROLE_UNKNOWN,
    GM_ROLE_WEIGHTS,
    GM_ROLE_ACTIVATIONS,
    GM_ROLE_GRADIENTS,
    GM_ROLE_OPTIMIZER_STATE,
    GM_ROLE_KV_CACHE,
    GM_ROLE_TEMPORARIES,
    GM_ROLE_COUNT
} gm_role;

extern const char *const gm_role_names[GM_ROLE_COUNT];

/* Stacks share their outer frames, as a tree. A stack is the index of its innermost frame plus one,
 * and a caller comes before its callees. */
typedef struct {
    uint32_t caller; /* a stack, or GM_NO_STACK */
    uint32_t name;   /* for gm_trace_tag */
} gm_trace_frame;

#define GM_NO_STACK 0

typedef struct {
    uint64_t bytes;
    uint32_t stream; /* an index into `streams` */
    uint32_t tag;    /* for gm_trace_tag */
    uint32_t stack;
    uint8_t role;    /* a gm_role */
    uint8_t made_in; /* this and the next are the gm_clue values from which the role is found */
    uint8_t freed_in;
} gm_trace_block;

typedef struct {
    uint32_t block; /* an index into `blocks` */
    bool is_free;
} gm_trace_event;

typedef struct {
    uint64_t id; /* as recorded; 0 is the default stream */
    size_t last_event;
} gm_trace_stream;

/* The last request for which the recorded allocator ran out of memory. */
typedef struct {
    uint64_t count; /* of such requests; if 0, the rest means nothing */
    uint64_t bytes;
    uint64_t stream_id;
    uint32_t tag;
    size_t event;  /* how many events came before it */
    bool replayed; /* whether it is among the events, as a block that is freed at once */
    bool survived; /* whether a later request succeeded, so that the job went on without it */
    bool has_reserved_bytes;
    bool has_device_free_bytes;
    uint64_t reserved_bytes;
    uint64_t device_free_bytes;
} gm_trace_refusal;

/* An operation that failed when it was recorded. */
typedef struct {
    size_t event; /* how many events came before it */
    uint64_t bytes;
    uint32_t tag;
    gm_kind kind;
    bool is_free;
} gm_trace_failure;

enum {
    GM_TRACE_FAILURES_KEPT = 1000
};

typedef struct {
    char text[200];
} gm_trace_note;

/* Memory that PyTorch set aside for CUDA graphs or a MemPool. A graph keeps the addresses of the
 * blocks that were freed during its capture, so nothing else can use the pool's idle parts. */
typedef struct {
    bool has_id; /* the pools whose ids the file lacks count as one */
    uint64_t id[2];
    uint64_t peak_bytes;
} gm_private_pool;

typedef enum {
    GM_SEGMENT_EARLY, /* it was there before the first event */
    GM_SEGMENT_RESERVED,
    GM_SEGMENT_RELEASED,
    GM_SEGMENT_EMPTIED /* released, and by a call of empty_cache */
} gm_segment_change;

/* What PyTorch did with a fixed segment, or with some pages of an expandable one. */
typedef struct {
    size_t moment;
    uint64_t address;
    uint64_t bytes;
    uint64_t stream_id;
    uint32_t pool; /* as gm_trace_pool_of gives it; not known for one that is reserved */
    uint8_t change;
} gm_trace_segment;

typedef struct gm_trace {
    gm_refcount refs;
    const char *format; /* "gpumem", "pytorch", "profiler", "rmm", "intervals" or "list" */
    int64_t gpu;        /* negative if the file does not say */

    GM_ARRAY(gm_trace_event) events;
    GM_ARRAY(gm_trace_block) blocks;
    GM_ARRAY(gm_trace_stream) streams;
    GM_ARRAY(gm_trace_note) notes; /* what was odd about the file, in sentences */
    GM_ARRAY(size_t) tag_ends;     /* offsets into `tag_text` */
    gm_buffer tag_text;
    GM_ARRAY(gm_trace_frame) frames;
    GM_ARRAY(uint64_t) times; /* by event, in nanoseconds and never falling; empty if unknown */

    uint64_t peak_live_bytes;
    size_t peak_event; /* how many events lead to the first peak */

    /* NULL, or why the events cannot show the job's peak; the peaks here are then only lower
     * bounds. It is a string constant that can follow "because" in a sentence. */
    const char *incomplete;

    GM_ARRAY(gm_private_pool) private_pools;
    gm_steps private_bytes; /* what they reserve in all, from moment 0; empty if there are none */
    GM_ARRAY(uint32_t) block_pools; /* for gm_trace_pool_of */

    /* What the recorded allocator did. These peaks exclude replayed refusals, and are 0 if
     * unknown. */
    uint64_t recorded_peak_live_bytes;
    uint64_t recorded_peak_reserved_bytes;
    gm_trace_refusal refusal;
    gm_layout recorded;                  /* its addresses may be only ids, such as 1, 2, 3 */
    GM_ARRAY(gm_trace_failure) failures; /* the first that are kept, and the last */
    uint64_t failures_omitted;

    /* For a model of PyTorch's allocator to follow. The early segments are in address order. */
    GM_ARRAY(gm_trace_segment) segments;
    size_t early_blocks; /* the first events allocate these */
    bool is_expandable;
    char settings[256]; /* PYTORCH_CUDA_ALLOC_CONF */

    GM_ARRAY(uint64_t) orders; /* each event's order_counter, only in a trace made from records */
} gm_trace;

enum {
    GM_TRACE_BUSIEST_GPU = -1
};

/* Loads the events of one GPU from a file or pipe, and detects the format from the content. Fails
 * with Io, Corrupt, Unsupported or InvalidArgument, naming the file and the line or offset. */
gm_kind gm_trace_load(const char *path, int64_t gpu, gm_trace **out, gm_error *error);

/* Like gm_trace_load, from bytes in memory. The trace does not point into them. */
gm_kind gm_trace_parse(gm_text bytes, int64_t gpu, gm_trace **out, gm_error *error);

void gm_trace_retain(gm_trace *trace);
void gm_trace_release(gm_trace *trace);

gm_text gm_trace_tag(const gm_trace *trace, uint32_t tag);

#define GM_NO_POOL 0

/* The index of the block's private pool plus one, or GM_NO_POOL. */
static inline uint32_t gm_trace_pool_of(const gm_trace *trace, uint32_t block) {
    return block < trace->block_pools.count ? trace->block_pools.items[block] : GM_NO_POOL;
}

/* The most that the live blocks and the idle parts of private pools ever take together. */
uint64_t gm_trace_peak_needed_bytes(const gm_trace *trace);

/* How many events have an order_counter of `order` or less. */
size_t gm_trace_events_until(const gm_trace *trace, uint64_t order);

typedef enum {
    GM_BY_TAG,
    GM_BY_STACK, /* blocks that have none go by their tags */
    GM_BY_STREAM,
    GM_BY_ROLE
} gm_grouping;

typedef struct {
    gm_text tag;                   /* of the example, and owned by the trace */
    const gm_trace_block *example; /* the group's first block */
    uint64_t bytes;
    uint64_t blocks;
} gm_trace_holder;

typedef struct {
    uint64_t live_bytes;
    uint64_t live_blocks;
    uint64_t live_private_bytes; /* the part of `live_bytes` that lies in private pools */
    size_t count;
    gm_trace_holder holders[]; /* one for each group, largest first */
} gm_trace_census;

/* Sums the live memory by group after the first `events` events. The caller frees the result, which
 * is NULL if the host is out of memory. */
gm_trace_census *gm_trace_sum(const gm_trace *trace, size_t events, gm_grouping by);
