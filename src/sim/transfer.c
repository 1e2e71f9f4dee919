/* Fills and copies. Each moves rows of bytes; most have one row. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sim/gpu.h"

/* What a call says of one of its addresses. */
typedef enum {
    ABSENT, /* the source of a fill */
    ON_HOST,
    ON_DEVICE,
    ANYWHERE
} claim;

typedef struct {
    uint64_t ptr;
    claim claim;
    uint64_t pitch;
    const gm_card *card; /* through which it is reached; NULL for the stream's */

    /* What the address turned out to be. */
    bool is_pageable;
    bool is_pinned;
    bool is_on_host; /* in any way */
    bool is_checked;
    uint32_t owner; /* the bit of the card that it is on, or 0 */
} side;

typedef struct {
    gm_work work;
    side to;
    side from;
    uint64_t width;
    uint64_t height;
    uint32_t pattern;
    uint8_t pattern_bytes;
    bool is_synchronous;
    bool is_in_graph;
    uint32_t peers;
    bool ends_on_host; /* the checks cannot follow the bytes any further */
} transfer;

/* One row of a side, as it stands when the work runs. */
typedef struct {
    gm_sim_block *block; /* NULL if the access is unchecked or was wrong */
    gm_backing *backing; /* NULL if the memory has gone, which the checks have reported */
    uint64_t offset;
    gm_extent extent;
    gm_backing pageable;
} operand;

static void reach(gm_sim *gpu, transfer *self, gm_touch_kind kind, uint64_t row, operand *out) {
    const side *end = kind == GM_READS ? &self->from : &self->to;
    uint64_t ptr = end->ptr + row * end->pitch;
    *out = (operand){.extent = {ptr, ptr + self->width}};
    if (end->is_pageable) {
        out->pageable = (gm_backing){.bytes = self->width, .plain = (uint8_t *)(uintptr_t)ptr};
        out->backing = &out->pageable;
        return;
    }
    gm_region *region = gm_region_accessible(gpu, ptr, self->width);
    out->block = end->is_checked ? gm_check_transfer(gpu, &self->work, kind, out->extent) : NULL;
    out->backing = region ? &region->backing : NULL;
    out->offset = region ? ptr - region->node.key : 0;
}

static bool fill_row(gm_sim *gpu, transfer *self, uint64_t row) {
    operand target;
    reach(gpu, self, GM_WRITES, row, &target);
    gm_check_written(gpu, target.block, target.extent);
    uint8_t words[4096];
    if (!target.backing || self->pattern_bytes == 1 || self->pattern == 0) {
        return !target.backing ||
               gm_backing_fill(target.backing, target.offset, (uint8_t)self->pattern, self->width);
    }
    for (size_t i = 0; i < gm_min(sizeof words, self->width); i += self->pattern_bytes) {
        memcpy(words + i, &self->pattern, self->pattern_bytes);
    }
    bool fits = true;
    for (uint64_t done = 0; fits && done < self->width; done += sizeof words) {
        fits = gm_backing_write(target.backing, target.offset + done, words,
                                gm_min(sizeof words, self->width - done));
    }
    return fits;
}

static void note_junk_source(gm_sim_block *target, gm_sim_block *source) {
    while (source->junk_source && source != target) {
        source = source->junk_source;
    }
    if (source != target) {
        source->owners++;
        gm_sim_block_release(target->junk_source);
        target->junk_source = source;
    }
}

/* A copy of unwritten bytes is no bug yet: they stay unwritten where they land. */
static void carry_unwritten(gm_sim *gpu, operand target, operand source) {
    gm_extent gap = source.block && target.block
                        ? gm_check_first_unwritten(gpu, source.block, source.extent)
                        : (gm_extent){0};
    gm_extent rest = target.extent;
    if (gap.first < gap.end) {
        note_junk_source(target.block, source.block);
        source.extent.end = gm_min(source.extent.end, gm_block_extent(source.block).end);
        if (!gm_ranges_copy(&target.block->initialized, target.extent.first,
                            &source.block->initialized, source.extent)) {
            gm_checks_give_up(gpu);
        }
        /* What comes from past the source's end has been reported already. */
        rest.first += source.extent.end - source.extent.first;
    }
    gm_check_written(gpu, target.block, rest);
    if (gap.first < gap.end && gpu->checks.active && target.backing) {
        gm_check_paint_unwritten(target.block, target.extent);
    }
}

static bool copy_row(gm_sim *gpu, transfer *self, uint64_t row) {
    operand source;
    operand target;
    reach(gpu, self, GM_READS, row, &source);
    reach(gpu, self, GM_WRITES, row, &target);
    bool moved =
        !target.backing || !source.backing ||
        gm_backing_copy(target.backing, target.offset, source.backing, source.offset, self->width);
    if (self->ends_on_host) {
        gm_check_host_reads(gpu, &self->work, source.block, source.extent);
        gm_check_written(gpu, target.block, target.extent);
    } else {
        carry_unwritten(gpu, target, source);
    }
    return moved;
}

static void run(gm_sim *gpu, gm_work *work) {
    transfer *self = (transfer *)work;
    for (uint64_t row = 0; row < self->height; row++) {
        if (!(self->from.claim == ABSENT ? fill_row : copy_row)(gpu, self, row)) {
            gm_sim_fault(gpu, GM_CU_LAUNCH_FAILED,
                         "the host is out of memory for the device's bytes");
            return;
        }
    }
    /* Simulated time: a microsecond, and a terabyte a second. */
    gpu->schedule.nanos += 1000 + self->width * self->height / 1000;
}

/* Finds out what the address is. False if the call may not use it. */
static bool resolve(const gm_sim *gpu, const gm_card *card, side *end, uint64_t bytes) {
    const gm_region *region = gm_region_holding(gpu, end->ptr, 1);
    /* The program's own memory may be registered only in part. */
    if (region == NULL ||
        (region->kind == GM_REGION_REGISTERED && !gm_region_holding(gpu, end->ptr, bytes))) {
        end->is_pageable = end->is_on_host = true;
        const gm_sim_block *freed = gm_sim_foreign_call() ? gm_block_now_at(gpu, end->ptr) : NULL;
        return end->claim != ON_DEVICE && end->ptr != 0 && end->ptr < GM_SIM_FIRST_ADDRESS &&
               (freed == NULL || freed->gives_back_address);
    }
    end->is_pinned = gm_region_is_pinned(region);
    end->is_on_host = gm_region_is_on_host(region);
    end->owner = end->is_on_host ? 0 : gm_card_bit(region->card);
    end->is_checked = region->has_blocks || !end->is_on_host;
    /* Only an ordinary allocation is sure to be copied through a card that has no access to it. */
    bool is_reached = region->kind == GM_REGION_PLAIN || region->kind == GM_REGION_MODULE ||
                      gm_sim_foreign_call() ||
                      gm_region_is_reached(region, end->card ? end->card : card);
    return is_reached && (end->claim != ON_HOST || end->is_on_host) &&
           gm_region_accessible(gpu, end->ptr, bytes) && region->freed_at == 0 &&
           end->ptr + bytes <= region->node.key + region->asked_bytes;
}

static bool admit(gm_sim *gpu, transfer *self, const gm_card *card, gm_touch_kind kind) {
    side *end = kind == GM_READS ? &self->from : &self->to;
    uint64_t bytes;
    if (__builtin_mul_overflow(self->height - 1, end->pitch, &bytes) ||
        __builtin_add_overflow(bytes, self->width, &bytes) ||
        (self->height > 1 && (end->pitch < self->width || end->pitch > INT32_MAX))) {
        if (gm_sim_foreign_call()) {
            gm_sim_misuse(gpu, "rows of %" PRIu64 " bytes cannot have a pitch of %" PRIu64,
                          self->width, end->pitch);
        }
        return false;
    }
    bool is_usable = end->claim == ABSENT || resolve(gpu, card, end, bytes);
    if (!is_usable && gm_sim_foreign_call()) {
        gm_report_refused(gpu, kind, end->ptr, bytes);
    }
    return is_usable;
}

/* Pageable memory has been read by the time an asynchronous copy returns. */
static bool take_host_bytes(transfer *self) {
    uint8_t *copy = self->work.data = malloc(self->width * self->height);
    if (copy == NULL) {
        return false;
    }
    for (uint64_t row = 0; row < self->height; row++) {
        const void *source = (const void *)(uintptr_t)(self->from.ptr + row * self->from.pitch);
        memcpy(copy + row * self->width, source, self->width);
    }
    self->from.ptr = (uintptr_t)copy;
    self->from.pitch = self->width;
    self->work.data_bytes = self->width * self->height;
    return true;
}

static const char *name_of(const transfer *self) {
    if (gm_sim_foreign_call()) {
        return gm_sim_foreign_call();
    }
    if (self->from.claim == ABSENT) {
        return "fill";
    }
    if (self->from.is_pageable || !self->from.is_checked) {
        return "write from the host";
    }
    return self->to.is_pageable ? "read by the host" : "copy";
}

/* A copy to pageable memory is over when its call returns, and so is one within the host. Of the
 * synchronous calls, only those on the device alone or from pageable memory may return sooner. */
static bool is_awaited(const transfer *self) {
    const side *to = &self->to;
    const side *from = &self->from;
    return to->is_pageable || (to->is_pinned && (from->is_pinned || from->is_pageable)) ||
           (self->is_synchronous && (to->is_on_host || (from->is_on_host && !from->is_pageable)));
}

/* A synchronous copy between cards is serialized with all work on both, and on the current one. */
static uint32_t cards_held_up(const transfer *self, const gm_card *current) {
    bool crosses = self->to.owner && self->from.owner && self->to.owner != self->from.owner;
    uint32_t cards = self->peers | (crosses ? self->to.owner | self->from.owner : 0);
    return self->is_synchronous && cards ? cards | gm_card_bit(current) : 0;
}

static void watch(gm_sim *gpu, transfer *self, const side *end, gm_touch_kind kind) {
    gm_touch touch = {&self->work, NULL, kind, 0};
    touch.block = end->is_on_host && end->is_checked ? gm_block_now_at(gpu, end->ptr) : NULL;
    uint64_t rows = end->pitch == self->width ? 1 : self->height;
    uint64_t bytes = self->width * (self->height / rows);
    for (uint64_t row = 0; touch.block && row < rows; row++) {
        uint64_t first = end->ptr + row * end->pitch;
        gm_watches_add(gpu, touch, (gm_extent){first, first + bytes});
    }
}

static gm_cu_result submit(gm_sim *gpu, gm_cu_stream stream, transfer what) {
    gm_sim_stream *queue = gm_sim_stream_of(gpu, stream);
    if (queue == NULL || what.width == 0 || what.height == 0) {
        return queue ? GM_CU_SUCCESS : GM_CU_INVALID_HANDLE;
    }
    if (!admit(gpu, &what, queue->card, GM_WRITES) || !admit(gpu, &what, queue->card, GM_READS)) {
        return GM_CU_INVALID_VALUE;
    }
    if (what.is_synchronous && what.from.is_pageable) {
        gm_cu_result result = gm_sim_cuStreamSynchronize(gpu, stream);
        if (result != GM_CU_SUCCESS) {
            return result;
        }
    }
    transfer *self = gm_work_new(sizeof *self, name_of(&what), run);
    if (self == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    what.work = self->work;
    what.ends_on_host = !what.to.is_checked ||
                        (what.to.is_pinned && (!gpu->options.annotated || gm_sim_foreign_call()));
    *self = what;
    if (what.from.is_pageable && !what.is_in_graph && gpu->options.simulated &&
        !take_host_bytes(self)) {
        gm_work_release(&self->work);
        return GM_CU_OUT_OF_MEMORY;
    }
    self->work.owners++;
    gm_cu_result result =
        gm_sim_submit_across(gpu, queue, &self->work, cards_held_up(self, queue->card));
    if (result == GM_CU_SUCCESS && is_awaited(self)) {
        result = gm_sim_await(gpu, queue->now);
    } else if (result == GM_CU_SUCCESS && self->work.actor.call) {
        watch(gpu, self, &self->from, GM_READS);
        watch(gpu, self, &self->to, GM_WRITES);
    }
    gm_work_release(&self->work);
    return result;
}

static void check_overlap(gm_sim *gpu, uint64_t to, uint64_t from, uint64_t bytes) {
    if (to != from && to < from + bytes && from < to + bytes) {
        gm_sim_misuse(gpu, "a copy was given ranges that overlap");
    }
}

gm_cu_result gm_sim_do_transfer(gm_sim *gpu, const gm_sim_transfer *what, gm_cu_stream stream) {
    claim source = what->from.is_on_device ? ON_DEVICE : ANYWHERE;
    if (what->pattern_bytes == 0 && what->height == 1 &&
        gm_region_holding(gpu, what->to.ptr, what->width)) {
        check_overlap(gpu, what->to.ptr, what->from.ptr, what->width);
    }
    return submit(
        gpu, stream,
        (transfer){.to = {what->to.ptr, what->to.is_on_device ? ON_DEVICE : ANYWHERE,
                          .pitch = what->to.pitch},
                   .from = {what->from.ptr, what->pattern_bytes ? ABSENT : source,
                            .pitch = what->pattern_bytes ? what->width : what->from.pitch},
                   .width = what->width,
                   .height = what->height,
                   .pattern = what->pattern,
                   .pattern_bytes = what->pattern_bytes,
                   .is_synchronous = what->is_synchronous,
                   .is_in_graph = what->is_in_graph,
                   .peers = what->peers});
}

static gm_cu_result copy_bytes(gm_sim *gpu, gm_cu_stream stream, side to, side from, size_t bytes) {
    check_overlap(gpu, to.ptr, from.ptr, bytes);
    return submit(gpu, stream, (transfer){.to = to, .from = from, .width = bytes, .height = 1});
}

#define SIDE(address, where) ((side){.ptr = (uintptr_t)(address), .claim = (where)})

gm_cu_result gm_sim_cuMemsetD8Async(gm_sim *gpu, gm_cu_ptr ptr, unsigned char byte, size_t bytes,
                                    gm_cu_stream stream) {
    return submit(gpu, stream,
                  (transfer){.to = SIDE(ptr, ON_DEVICE),
                             .width = bytes,
                             .height = 1,
                             .pattern = byte,
                             .pattern_bytes = 1});
}

gm_cu_result gm_sim_cuMemcpyHtoDAsync(gm_sim *gpu, gm_cu_ptr to, const void *from, size_t bytes,
                                      gm_cu_stream stream) {
    return copy_bytes(gpu, stream, SIDE(to, ON_DEVICE), SIDE(from, ON_HOST), bytes);
}

gm_cu_result gm_sim_cuMemcpyDtoHAsync(gm_sim *gpu, void *to, gm_cu_ptr from, size_t bytes,
                                      gm_cu_stream stream) {
    return copy_bytes(gpu, stream, SIDE(to, ON_HOST), SIDE(from, ON_DEVICE), bytes);
}

gm_cu_result gm_sim_cuMemcpyDtoDAsync(gm_sim *gpu, gm_cu_ptr to, gm_cu_ptr from, size_t bytes,
                                      gm_cu_stream stream) {
    return copy_bytes(gpu, stream, SIDE(to, ON_DEVICE), SIDE(from, ON_DEVICE), bytes);
}

gm_cu_result gm_sim_cuMemcpyAsync(gm_sim *gpu, gm_cu_ptr to, gm_cu_ptr from, size_t bytes,
                                  gm_cu_stream stream) {
    return copy_bytes(gpu, stream, SIDE(to, ANYWHERE), SIDE(from, ANYWHERE), bytes);
}

gm_cu_result gm_sim_cuMemcpyPeerAsync(gm_sim *gpu, gm_cu_ptr to, gm_cu_context to_context,
                                      gm_cu_ptr from, gm_cu_context from_context, size_t bytes,
                                      gm_cu_stream stream) {
    side target = {to, ON_DEVICE, .card = gm_sim_card(gpu, gm_context_ordinal(to_context))};
    side source = {from, ON_DEVICE, .card = gm_sim_card(gpu, gm_context_ordinal(from_context))};
    return target.card && source.card ? copy_bytes(gpu, stream, target, source, bytes)
                                      : GM_CU_INVALID_CONTEXT;
}

/* Its address is 0, which no copy accepts, if the memory is of a type that we lack. */
static side side_of(gm_cu_side_2d given) {
    bool is_host = given.memory_type == GM_CU_MEMORYTYPE_HOST;
    bool is_unified = given.memory_type == GM_CU_MEMORYTYPE_UNIFIED;
    uint64_t base = is_host ? (uintptr_t)given.host : given.ptr;
    bool is_known = is_host || is_unified || given.memory_type == GM_CU_MEMORYTYPE_DEVICE;
    return (side){is_known && base ? base + given.y * given.pitch + given.x : 0,
                  is_host      ? ON_HOST
                  : is_unified ? ANYWHERE
                               : ON_DEVICE,
                  .pitch = given.pitch};
}

gm_cu_result gm_sim_cuMemcpy2DAsync(gm_sim *gpu, const gm_cu_copy_2d *copy, gm_cu_stream stream) {
    if (copy == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    return submit(gpu, stream,
                  (transfer){.to = side_of(copy->to),
                             .from = side_of(copy->from),
                             .width = copy->width,
                             .height = copy->height});
}

static side slice_of(gm_sim *gpu, const gm_cu_peer_side_3d *given, size_t slice) {
    side end =
        side_of((gm_cu_side_2d){given->x, given->y + (given->z + slice) * given->height,
                                given->memory_type, given->host, given->ptr, NULL, given->pitch});
    end.card = gm_sim_card(gpu, gm_context_ordinal(given->context));
    return end;
}

gm_cu_result gm_sim_cuMemcpy3DPeerAsync(gm_sim *gpu, const gm_cu_peer_copy_3d *copy,
                                        gm_cu_stream stream) {
    gm_cu_result result = copy ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
    for (size_t slice = 0; result == GM_CU_SUCCESS && slice < copy->depth; slice++) {
        transfer what = {.to = slice_of(gpu, &copy->to, slice),
                         .from = slice_of(gpu, &copy->from, slice),
                         .width = copy->width,
                         .height = copy->height};
        result = what.to.card && what.from.card ? submit(gpu, stream, what) : GM_CU_INVALID_CONTEXT;
    }
    return result;
}
