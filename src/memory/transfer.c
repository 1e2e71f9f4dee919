#include "memory/transfer.h"

#include <string.h>

#include "device/call.h"

static gm_device *device_of(gm_range range) {
    return range.block->stream->device;
}

static bool is_on_card(gm_range range) {
    return gm_block_memory(range.block) == GM_MEMORY_DEVICE;
}

static bool is_on_other_card(const gm_stream *stream, gm_range range) {
    return is_on_card(range) && device_of(range) != stream->device;
}

/* A pool's pages are mapped for their own GPU alone. Only the calls that name each side's context
 * reach them from another. */
static bool needs_peer_call(const gm_stream *stream, gm_range to, gm_range from) {
    return is_on_other_card(stream, to) || is_on_other_card(stream, from);
}

static gm_kind queue_bytes(gm_stream *stream, gm_range to, gm_range from, gm_error *error) {
    gm_device *device = stream->device;
    if (from.bytes == 0) {
        return GM_OK;
    }
    if (needs_peer_call(stream, to, from)) {
        return GM_CALL(device, error, cuMemcpyPeerAsync, to.ptr, device_of(to)->context, from.ptr,
                       device_of(from)->context, from.bytes, stream->handle);
    }
    return is_on_card(to) && is_on_card(from)
               ? gm_stream_copy(stream, to.ptr, from.ptr, from.bytes, error)
               : GM_CALL(device, error, cuMemcpyAsync, to.ptr, from.ptr, from.bytes,
                         stream->handle);
}

static int memory_type_of(gm_range range) {
    return is_on_card(range) ? GM_CU_MEMORYTYPE_DEVICE : GM_CU_MEMORYTYPE_UNIFIED;
}

static gm_cu_side_2d side_of(gm_range range, uint64_t pitch) {
    return (gm_cu_side_2d){.memory_type = memory_type_of(range), .ptr = range.ptr, .pitch = pitch};
}

static gm_cu_peer_side_3d peer_side_of(gm_range range, uint64_t pitch, uint64_t height) {
    return (gm_cu_peer_side_3d){.memory_type = memory_type_of(range),
                                .ptr = range.ptr,
                                .context = device_of(range)->context,
                                .pitch = pitch,
                                .height = height};
}

static gm_kind queue_rows(gm_stream *stream, gm_range to, gm_range from, gm_rows rows,
                          gm_error *error) {
    bool has_gaps = rows.to_pitch != rows.width || rows.from_pitch != rows.width;
    if (rows.height <= 1 || rows.width == 0 || !has_gaps) {
        from.bytes = rows.width * rows.height;
        return queue_bytes(stream, to, from, error);
    }
    if (needs_peer_call(stream, to, from)) {
        gm_cu_peer_copy_3d copy = {peer_side_of(from, rows.from_pitch, rows.height),
                                   peer_side_of(to, rows.to_pitch, rows.height), rows.width,
                                   rows.height, 1};
        return GM_CALL(stream->device, error, cuMemcpy3DPeerAsync, &copy, stream->handle);
    }
    gm_cu_copy_2d copy = {side_of(from, rows.from_pitch), side_of(to, rows.to_pitch), rows.width,
                          rows.height};
    return GM_CALL(stream->device, error, cuMemcpy2DAsync, &copy, stream->handle);
}

gm_kind gm_range_copy(gm_stream *stream, gm_range to, gm_range from, gm_rows rows,
                      gm_error *error) {
    GM_TRY(queue_rows(stream, to, from, rows, error));
    /* CUDA documents this wait, and the simulator counts it, so it must not be left to chance. */
    bool stays_on_host = gm_block_memory(to.block) == GM_MEMORY_PINNED &&
                         gm_block_memory(from.block) == GM_MEMORY_PINNED;
    return stays_on_host ? gm_stream_synchronize(stream, error) : GM_OK;
}

gm_kind gm_range_prefetch(gm_stream *stream, gm_range range, gm_device *device, gm_error *error) {
    if (gm_block_memory(range.block) != GM_MEMORY_MANAGED) {
        return gm_fail(error, GM_INVALID_ARGUMENT,
                       "only managed memory can be prefetched, and block '%.*s' is %s memory",
                       GM_TEXT_ARGS(range.block->tag),
                       gm_memory_names[gm_block_memory(range.block)]);
    }
    /* A prefetch is only a hint, and the driver refuses it where pages cannot move on demand. */
    gm_cu_device_attribute moves_pages = GM_CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
    bool can_start = false;
    bool can_arrive = true;
    GM_TRY(gm_device_has(stream->device, moves_pages, &can_start, error));
    if (device && device != stream->device) {
        GM_TRY(gm_device_has(device, moves_pages, &can_arrive, error));
    }
    if (!can_start || !can_arrive || range.bytes == 0) {
        return GM_OK;
    }
    return GM_CALL(stream->device, error, cuMemPrefetchAsync, range.ptr, range.bytes,
                   device ? device->handle : GM_CU_DEVICE_CPU, stream->handle);
}

static gm_kind access_in_place(gm_range range, gm_access access, void *to, const void *from,
                               gm_error *error) {
    gm_device *device = device_of(range);
    GM_TRY(gm_device_check_poison(device, error));
    GM_TRY(gm_block_wait(range.block, access, error));
    /* The memory is freed with the context, which a recovery on another thread may release. */
    GM_TRY(gm_device_pin(device, error));
    if (range.bytes > 0) {
        gm_observer_note_host_access(device, range.ptr, range.bytes, access == GM_ACCESS_WRITE);
        memcpy(to, from, range.bytes);
    }
    gm_device_unpin(device);
    return GM_OK;
}

gm_kind gm_range_read(gm_range range, void *data, gm_error *error) {
    if (gm_block_memory(range.block) == GM_MEMORY_PINNED) {
        return access_in_place(range, GM_ACCESS_READ, data, (void *)(uintptr_t)range.ptr, error);
    }
    GM_TRY(gm_block_prepare(range.block, range.block->stream, GM_ACCESS_WRITE, error));
    return gm_stream_read(range.block->stream, data, range.ptr, range.bytes, error);
}

gm_kind gm_range_write(gm_range range, const void *data, gm_error *error) {
    gm_block_mark_used(range.block);
    if (gm_block_memory(range.block) == GM_MEMORY_PINNED) {
        return access_in_place(range, GM_ACCESS_WRITE, (void *)(uintptr_t)range.ptr, data, error);
    }
    gm_stream *stream = range.block->stream;
    GM_TRY(gm_block_prepare(range.block, stream, GM_ACCESS_WRITE, error));
    GM_TRY(gm_stream_write(stream, range.ptr, data, range.bytes, error));
    gm_kind kind = gm_stream_synchronize(stream, error);
    if (kind != GM_OK) {
        gm_error ignored; /* the write may still be queued, so later uses should follow it */
        gm_block_finish(range.block, stream, GM_ACCESS_WRITE, &ignored);
    }
    return kind;
}
