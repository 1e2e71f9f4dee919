/* Detects overruns and writes after a free on any device, with byte patterns.
 *
 * Each block lies between two canaries in a padded block from the inner resource. A freed block is
 * overwritten and quarantined, and is checked when it leaves the quarantine. The guard waits for
 * its own fills, so that they cannot race with the program's work on other streams. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "memory/layer.h"

enum {
    CANARY = 0xFD,
    FRESH = 0xCD,
    FREED = 0xDD
};

#define SCAN_BYTES GM_MIB
#define LARGEST_REDZONE GM_GIB

/* A block's `detail` is the padded block around it. */
typedef struct {
    gm_resource base;
    gm_guard_options options;
    gm_block *oldest;
    gm_block **end;
    uint64_t quarantined_bytes;
} guard_resource;

/* Offsets count from the block's start. */
typedef struct {
    int64_t first;
    uint64_t bytes;
} damage;

/* The guard's own work on the device: without the lock, and unseen by a simulator's checks. */
static void step_out(gm_resource *base) {
    gm_layer_unlock(base);
    gm_observer_hide();
}

static void step_in(gm_resource *base) {
    gm_observer_unhide();
    gm_layer_lock(base);
}

static gm_kind paint(const gm_block *block, const gm_block *padded, gm_error *error) {
    GM_TRY(gm_stream_fill(block->stream, padded->ptr, CANARY, padded->bytes, error));
    GM_TRY(gm_stream_fill(block->stream, block->ptr, FRESH, block->bytes, error));
    return gm_stream_synchronize(block->stream, error);
}

/* Adds the bytes of a range that no longer hold `pattern`. */
static gm_kind scan(const gm_block *block, uint64_t ptr, uint64_t bytes, uint8_t pattern,
                    damage *found, gm_error *error) {
    /* A free must get by without the heap. */
    uint8_t small[4096];
    uint8_t *large = bytes > sizeof small ? malloc(gm_min(bytes, SCAN_BYTES)) : NULL;
    uint8_t *copy = large ? large : small;
    gm_kind kind = GM_OK;
    for (uint64_t done = 0, part; done < bytes && kind == GM_OK; done += part) {
        part = gm_min(bytes - done, large ? SCAN_BYTES : sizeof small);
        kind = gm_stream_read(block->stream, copy, ptr + done, part, error);
        bool intact = kind != GM_OK || (copy[0] == pattern && !memcmp(copy, copy + 1, part - 1));
        for (uint64_t i = 0; i < part && !intact; i++) {
            if (copy[i] != pattern && found->bytes++ == 0) {
                found->first = (int64_t)(ptr + done + i - block->ptr);
            }
        }
    }
    free(large);
    return kind;
}

static void report(const gm_block *block, gm_finding_kind kind, damage found, gm_error *words) {
    bool outside = kind == GM_FOUND_OUT_OF_BOUNDS;
    gm_error_set(words, outside ? GM_OUT_OF_BOUNDS : GM_USE_AFTER_FREE,
                 "%" PRIu64 " %s written %s block '%.*s' (%" PRIu64 " bytes, stream %" PRIu64
                 ")%s, from offset %" PRId64,
                 found.bytes, found.bytes == 1 ? "byte was" : "bytes were",
                 outside ? "outside" : "to", GM_TEXT_ARGS(block->tag), block->bytes,
                 block->stream->id, outside ? "" : " after its free", found.first);
    words->is_finding = true;
    gm_finding finding = {.kind = kind,
                          .tag = block->tag,
                          .offset = found.first,
                          .streams = {block->stream->id},
                          .stream_count = 1,
                          .generation = block->generation};
    /* A simulator will have seen the write itself, and said more about it. */
    gm_findings *findings = block->stream->device->findings;
    if (!gm_findings_has(findings, kind, block->generation)) {
        gm_findings_add(findings, finding, "%s", gm_error_detail(words));
    }
}

static gm_kind check_canaries(const gm_block *block, uint64_t redzone, gm_error *error) {
    damage found = {0};
    GM_TRY(scan(block, block->ptr - redzone, redzone, CANARY, &found, error));
    GM_TRY(scan(block, block->ptr + block->bytes, redzone, CANARY, &found, error));
    if (found.bytes == 0) {
        return GM_OK;
    }
    report(block, GM_FOUND_OUT_OF_BOUNDS, found, error);
    return GM_OUT_OF_BOUNDS;
}

static gm_kind check_quarantined(const gm_block *block, gm_error *error) {
    const gm_block *padded = block->detail;
    damage found = {0};
    GM_TRY(scan(block, padded->ptr, padded->bytes, FREED, &found, error));
    if (found.bytes > 0) {
        gm_error words;
        report(block, GM_FOUND_USE_AFTER_FREE, found, &words);
    }
    return GM_OK;
}

/* Gives `earlier` if that is a failure already, and then leaves `error` alone. */
static gm_kind release(gm_block *block, gm_kind earlier, gm_error *error) {
    gm_block *padded = block->detail;
    /* Uses that could not be ordered yet move to the padded block, whose free must follow them. */
    gm_block_swap_uses(block, padded);
    padded->noted_ptr = block->noted_ptr;
    block->noted_ptr = 0;
    gm_block_retire(block);
    gm_error later;
    gm_kind kind = gm_layer_free(padded, earlier == GM_OK ? error : &later);
    return earlier == GM_OK ? kind : earlier;
}

static gm_kind shrink_quarantine(guard_resource *self, uint64_t limit, gm_kind kind,
                                 gm_error *error) {
    while (self->oldest && self->quarantined_bytes > limit) {
        gm_block *block = self->oldest;
        self->oldest = block->next;
        self->end = block->next ? self->end : &self->oldest;
        self->quarantined_bytes -= ((gm_block *)block->detail)->bytes;
        gm_error later;
        step_out(&self->base);
        gm_kind checked = check_quarantined(block, kind == GM_OK ? error : &later);
        step_in(&self->base);
        kind = release(block, kind == GM_OK ? checked : kind, error);
    }
    return kind;
}

static gm_kind allocate_padded(guard_resource *self, const gm_request *request, gm_block **padded,
                               gm_error *error) {
    gm_request larger = *request;
    larger.bytes = gm_min(request->bytes + 2 * self->options.redzone, GM_SIZE_MAX);
    gm_kind kind = gm_layer_allocate(self->base.inner, &larger, padded, error);
    if ((kind == GM_OUT_OF_MEMORY || kind == GM_OUT_OF_BUDGET) &&
        error->driver_code != GM_ON_PURPOSE && self->oldest) {
        GM_TRY(shrink_quarantine(self, 0, GM_OK, error));
        kind = gm_layer_allocate(self->base.inner, &larger, padded, error);
    }
    return kind;
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    guard_resource *self = (guard_resource *)base;
    gm_block *padded;
    GM_TRY(allocate_padded(self, request, &padded, error));
    gm_block *block = gm_block_new(base, request);
    gm_kind kind = block ? GM_OK : gm_fail_host_memory(error);
    if (block) {
        block->ptr = padded->ptr + self->options.redzone;
        block->detail = padded;
        step_out(base);
        kind = paint(block, padded, error);
        step_in(base);
        if (kind != GM_OK) {
            gm_block_recycle(block);
        }
    }
    if (kind != GM_OK) {
        gm_error later;
        gm_layer_free(padded, &later);
        return kind;
    }
    *out = block;
    return GM_OK;
}

static bool overwrite(const gm_block *block, const gm_block *padded) {
    gm_error ignored; /* the block just skips the quarantine */
    return gm_stream_fill(block->stream, padded->ptr, FREED, padded->bytes, &ignored) == GM_OK &&
           gm_stream_synchronize(block->stream, &ignored) == GM_OK;
}

static gm_kind deallocate(gm_resource *base, gm_block *block, gm_error *error) {
    guard_resource *self = (guard_resource *)base;
    gm_block *padded = block->detail;
    padded->collected = block->collected;
    padded->backs_storage = block->backs_storage;
    gm_block_park(padded);

    gm_kind kind = gm_block_order_free(block, error);
    step_out(base);
    kind = kind == GM_OK ? check_canaries(block, self->options.redzone, error) : kind;
    bool held = (kind == GM_OK || kind == GM_OUT_OF_BOUNDS) &&
                padded->bytes <= self->options.quarantine && overwrite(block, padded);
    step_in(base);
    if (!held) {
        return release(block, kind, error);
    }
    block->next = NULL;
    *self->end = block;
    self->end = &block->next;
    self->quarantined_bytes += padded->bytes;
    return shrink_quarantine(self, self->options.quarantine, kind, error);
}

static gm_kind reclaim(gm_resource *base, gm_reclaim depth, gm_error *error) {
    GM_TRY(shrink_quarantine((guard_resource *)base, 0, GM_OK, error));
    return gm_layer_reclaim(base->inner, depth, error);
}

static void finish(gm_resource *base) {
    gm_error error;
    if (shrink_quarantine((guard_resource *)base, 0, GM_OK, &error) != GM_OK) {
        gm_device_defer(base->stack->device, &error);
    }
}

static const gm_layer_type guard_type = {.name = "guard",
                                         .allocate = allocate,
                                         .deallocate = deallocate,
                                         .reclaim = reclaim,
                                         .finish = finish,
                                         .makes_blocks = true,
                                         .pads_blocks = true};

gm_kind gm_guard_create(gm_resource *inner, gm_guard_options options, gm_resource **out,
                        gm_error *error) {
    if (options.redzone > LARGEST_REDZONE) {
        return gm_fail(error, GM_INVALID_ARGUMENT, "a redzone of %s is over the limit of %s",
                       GM_SIZE(options.redzone), GM_SIZE(LARGEST_REDZONE));
    }
    guard_resource *self = gm_adaptor_new(&guard_type, sizeof *self, inner);
    if (self == NULL) {
        return gm_fail_host_memory(error);
    }
    options.redzone = gm_round_up(options.redzone, GM_BLOCK_ALIGNMENT);
    self->options = options;
    self->end = &self->oldest;
    *out = &self->base;
    return GM_OK;
}
