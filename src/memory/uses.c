/* Orders a block's uses across streams. A block keeps two events for each stream that used it,
 * however often that was. */
#include "memory/block.h"

enum {
    /* With this many streams on record, uses that no longer order anything are dropped. */
    CROWDED = 16,

    /* To a simulator a query is a wait, which can hide a race. So there a use is kept until the
     * program has waited for it, or until this many have piled up. */
    MOST_UNAWAITED = 8192
};

/* Never 0, and never reused. The streams of two GPUs may have the same id. */
static uint64_t key_of(const gm_stream *stream) {
    return (stream->id << 8 | (uint8_t)stream->device->ordinal) + 1;
}

/* Adds the uses that the map lacks. Without host memory for it, a search is only slower. */
static void map_new_uses(gm_block *block) {
    for (size_t i = block->use_places.count; i < block->uses.count; i++) {
        gm_map_entry *entry =
            gm_map_insert(&block->use_places, (uintptr_t)block->uses.items[i].stream);
        if (entry == NULL) {
            gm_map_free(&block->use_places);
            return;
        }
        entry->number = i;
    }
}

static size_t swap_uses(gm_block *block, size_t from, size_t to) {
    gm_use moved = block->uses.items[from];
    block->uses.items[from] = block->uses.items[to];
    block->uses.items[to] = moved;
    if (block->use_places.count > 0) {
        gm_map_find(&block->use_places, (uintptr_t)moved.stream)->number = to;
        gm_map_find(&block->use_places, (uintptr_t)block->uses.items[from].stream)->number = from;
    }
    return to;
}

/* Records one of a use's events. The use may change places with earlier ones. */
static gm_kind record(gm_block *block, gm_use *use, gm_access access, gm_error *error) {
    bool writes = access & GM_ACCESS_WRITE;
    GM_TRY(gm_event_record(writes ? &use->written : &use->read, use->stream, error));
    use->follower = 0;
    if (writes) {
        gm_event_clear(use->stream->device, &use->read);
    }
    size_t index = (size_t)(use - block->uses.items);
    if (index >= block->recorded_uses) {
        index = swap_uses(block, index, block->recorded_uses++);
    }
    if (writes && index >= block->written_uses) {
        swap_uses(block, index, block->written_uses++);
    }
    return GM_OK;
}

/* Drops a use's events, and the use unless it is named. It may change places with later ones. */
static void drop_events(gm_block *block, size_t index) {
    if (index < block->written_uses) {
        index = swap_uses(block, index, --block->written_uses);
    }
    if (index < block->recorded_uses) {
        index = swap_uses(block, index, --block->recorded_uses);
    }
    gm_use *use = &block->uses.items[index];
    gm_event_clear(use->stream->device, &use->read);
    gm_event_clear(use->stream->device, &use->written);
    if (use->named) {
        return;
    }
    use = &block->uses.items[swap_uses(block, index, --block->uses.count)];
    gm_map_remove(&block->use_places, (uintptr_t)use->stream);
    if (block->use_places.count == 0) {
        gm_map_free(&block->use_places);
    }
    gm_stream_release(use->stream);
}

static bool is_over(const gm_use *use, bool may_query) {
    gm_device *device = use->stream->device;
    if (!may_query) {
        return use->named ? gm_observer_has_awaited_stream(use->stream)
                          : gm_observer_has_awaited_event(device, use->read.handle) &&
                                gm_observer_has_awaited_event(device, use->written.handle);
    }
    gm_error ignored; /* a use that cannot be queried is simply kept */
    bool done = false;
    if (use->named) {
        return gm_stream_query(use->stream, &done, &ignored) == GM_OK && done;
    }
    return gm_event_query(device, &use->read, &done, &ignored) == GM_OK && done &&
           gm_event_query(device, &use->written, &done, &ignored) == GM_OK && done;
}

/* Looks at the first `count`. Here and below, the use by the block's own stream stays, because its
 * write shows that the allocation is followed. */
static void drop_ended_uses(gm_block *block, size_t count) {
    bool may_query = !gm_observer_is_checking(block->stream->device) || count >= MOST_UNAWAITED;
    if (may_query && gm_observer_is_checking(block->stream->device)) {
        gm_findings_omit(block->stream->device->findings); /* a query may hide a race */
    }
    for (size_t i = count; i-- > 0;) {
        gm_use *use = &block->uses.items[i];
        if (use->stream != block->stream && is_over(use, may_query)) {
            use->named = false;
            drop_events(block, i);
        }
    }
}

/* A write follows the earlier uses, so the next use needs to wait only for the write. */
static void drop_followed_events(gm_block *block, const gm_stream *writer) {
    for (size_t i = block->recorded_uses; i-- > 0;) {
        const gm_use *use = &block->uses.items[i];
        if (use->follower == key_of(writer) && use->stream != block->stream) {
            drop_events(block, i);
        }
    }
}

/* SIZE_MAX if the stream has no use. */
static size_t place_of(const gm_block *block, const gm_stream *stream) {
    if (block->use_places.count > 0) {
        const gm_map_entry *entry = gm_map_find(&block->use_places, (uintptr_t)stream);
        return entry ? entry->number : SIZE_MAX;
    }
    for (size_t i = 0; i < block->uses.count; i++) {
        if (block->uses.items[i].stream == stream) {
            return i;
        }
    }
    return SIZE_MAX;
}

/* NULL if the host is out of memory. */
static gm_use *use_by(gm_block *block, gm_stream *stream) {
    size_t place = place_of(block, stream);
    if (place != SIZE_MAX) {
        return &block->uses.items[place];
    }
    size_t room = 1;
    if (block->uses.count >= CROWDED && block->uses.count == block->uses.capacity) {
        drop_ended_uses(block, block->uses.count);
        /* Otherwise every new stream would query all the remaining uses again. */
        room += block->uses.count / 2;
    }
    if (!GM_ARRAY_RESERVE(&block->uses, room)) {
        return NULL;
    }
    block->uses.items[block->uses.count++] = (gm_use){.stream = stream};
    gm_stream_retain(stream);
    if (block->use_places.count > 0 || block->uses.count > CROWDED) {
        map_new_uses(block);
    }
    return &block->uses.items[block->uses.count - 1];
}

static gm_kind wait_for_allocation(gm_block *block, gm_stream *stream, gm_error *error) {
    if (stream == block->stream) {
        return GM_OK;
    }
    if (block->allocated.handle == NULL) {
        GM_TRY(gm_event_record(&block->allocated, block->stream, error));
    }
    return gm_stream_wait(stream, &block->allocated, error);
}

static size_t conflicting_uses(const gm_block *block, gm_access access) {
    return access & GM_ACCESS_WRITE ? block->recorded_uses : block->written_uses;
}

/* One GPU may be poisoned while another is not. Its work never runs, and a recovery destroys its
 * events, so no stream of the other may wait for them. */
static bool is_lost(const gm_use *use, const gm_stream *waiter) {
    return use->stream->device != waiter->device && atomic_load(&use->stream->device->poisoned);
}

static void drop_lost_uses(gm_block *block) {
    for (size_t i = block->uses.count; i-- > 0;) {
        if (is_lost(&block->uses.items[i], block->stream)) {
            block->uses.items[i].named = false;
            drop_events(block, i);
        }
    }
}

gm_kind gm_block_prepare(gm_block *block, gm_stream *stream, gm_access access, gm_error *error) {
    if (conflicting_uses(block, access) >= CROWDED) {
        drop_ended_uses(block, conflicting_uses(block, access));
    }
    bool follows_allocation = false;
    for (size_t i = 0; i < conflicting_uses(block, access); i++) {
        gm_use *use = &block->uses.items[i];
        follows_allocation |= use->stream == block->stream && use->written.handle != NULL;
        if (is_lost(use, stream)) {
            return gm_device_check_poison(use->stream->device, error);
        }
        if (use->stream != stream) {
            GM_TRY(gm_stream_wait(stream, &use->written, error));
            if (access & GM_ACCESS_WRITE) {
                GM_TRY(gm_stream_wait(stream, &use->read, error));
                use->follower = key_of(stream);
            }
        }
    }
    return follows_allocation ? GM_OK : wait_for_allocation(block, stream, error);
}

gm_kind gm_block_finish(gm_block *block, gm_stream *stream, gm_access access, gm_error *error) {
    gm_use *use = use_by(block, stream);
    gm_kind kind = use ? record(block, use, access, error) : gm_fail_host_memory(error);
    if (kind != GM_OK) {
        /* If this fails too, the context is lost, and so is the queued work. */
        gm_stream_synchronize(stream, &(gm_error){0});
        return kind;
    }
    if (access & GM_ACCESS_WRITE && block->uses.count >= CROWDED) {
        drop_followed_events(block, stream);
    }
    return GM_OK;
}

gm_kind gm_block_finish_all(gm_block *block, gm_error *error) {
    for (size_t i = 0; i < block->uses.count; i++) {
        gm_stream *stream = block->uses.items[i].stream;
        if (block->uses.items[i].named) {
            GM_TRY(record(block, &block->uses.items[i], GM_ACCESS_WRITE, error));
            block->uses.items[place_of(block, stream)].named = false;
        }
    }
    return gm_block_finish(block, block->stream, GM_ACCESS_WRITE, error);
}

gm_kind gm_block_wait(gm_block *block, gm_access access, gm_error *error) {
    for (size_t i = 0; i < conflicting_uses(block, access); i++) {
        const gm_use *use = &block->uses.items[i];
        GM_TRY(gm_event_synchronize(use->stream->device, &use->written, error));
        if (access & GM_ACCESS_WRITE) {
            GM_TRY(gm_event_synchronize(use->stream->device, &use->read, error));
        }
    }
    return GM_OK;
}

gm_kind gm_block_name(gm_block *block, gm_stream *stream, gm_error *error) {
    gm_block_mark_used(block);
    if (stream != block->stream) {
        gm_use *use = use_by(block, stream);
        if (use == NULL) {
            return gm_fail_host_memory(error);
        }
        use->named = true;
    }
    return GM_OK;
}

gm_kind gm_block_order_free(gm_block *block, gm_error *error) {
    drop_lost_uses(block);
    for (size_t i = 0; i < block->uses.count && (block->collected || block->backs_storage); i++) {
        gm_use *use = &block->uses.items[i];
        if (use->named) {
            GM_TRY(record(block, use, GM_ACCESS_READ, error));
        }
    }
    GM_TRY(gm_block_prepare(block, block->stream, GM_ACCESS_WRITE, error));
    gm_block_forget_uses(block);
    if (block->noted_ptr) {
        gm_observer_note_free(block->stream, block->noted_ptr, block->collected);
        block->noted_ptr = 0;
    }
    return GM_OK;
}

void gm_block_forget_uses(gm_block *block) {
    for (size_t i = 0; i < block->uses.count; i++) {
        gm_use *use = &block->uses.items[i];
        gm_event_clear(use->stream->device, &use->read);
        gm_event_clear(use->stream->device, &use->written);
        gm_stream_release(use->stream);
    }
    block->uses.count = 0;
    block->written_uses = 0;
    block->recorded_uses = 0;
    gm_map_free(&block->use_places);
    gm_event_clear(block->stream->device, &block->allocated);
}

void gm_block_swap_uses(gm_block *one, gm_block *other) {
    gm_block was = *one;
    one->uses = other->uses;
    one->written_uses = other->written_uses;
    one->recorded_uses = other->recorded_uses;
    one->use_places = other->use_places;
    other->uses = was.uses;
    other->written_uses = was.written_uses;
    other->recorded_uses = was.recorded_uses;
    other->use_places = was.use_places;
}
