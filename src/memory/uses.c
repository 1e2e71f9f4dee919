/* Orders a block's uses across streams. A block keeps two events for each stream that used it,
 * however often that was. */
#include "memory/block.h"

/* With this many streams on record, those whose work is done are dropped to make room. To a
 * simulator, asking whether it is done is a wait, which can hide a race; so there it is put off. */
enum {
    CROWDED = 16,
    CROWDED_IN_SIMULATOR = 1024
};

static void end_use(gm_use *use) {
    gm_event_clear(use->stream->device, &use->read);
    gm_event_clear(use->stream->device, &use->written);
    gm_stream_release(use->stream);
}

static bool is_over(const gm_use *use) {
    gm_device *device = use->stream->device;
    gm_error ignored; /* a use that cannot be queried is simply kept */
    bool done = false;
    if (use->named) {
        return gm_stream_query(use->stream, &done, &ignored) == GM_OK && done;
    }
    return gm_event_query(device, &use->read, &done, &ignored) == GM_OK && done &&
           gm_event_query(device, &use->written, &done, &ignored) == GM_OK && done;
}

static void drop_ended_uses(gm_block *block) {
    size_t kept = 0;
    for (size_t i = 0; i < block->uses.count; i++) {
        if (is_over(&block->uses.items[i])) {
            end_use(&block->uses.items[i]);
        } else {
            block->uses.items[kept++] = block->uses.items[i];
        }
    }
    block->uses.count = kept;
}

/* NULL if the host is out of memory. */
static gm_use *use_by(gm_block *block, gm_stream *stream) {
    for (size_t i = 0; i < block->uses.count; i++) {
        if (block->uses.items[i].stream == stream) {
            return &block->uses.items[i];
        }
    }
    size_t crowd = stream->device->backend == GM_BACKEND_SIM ? CROWDED_IN_SIMULATOR : CROWDED;
    size_t room = 1;
    if (block->uses.count >= crowd && block->uses.count == block->uses.capacity) {
        drop_ended_uses(block);
        room +=
            block->uses.count / 2; /* so that they are not all asked again for the next stream */
    }
    if (!GM_ARRAY_RESERVE(&block->uses, room)) {
        return NULL;
    }
    block->uses.items[block->uses.count++] = (gm_use){.stream = stream};
    gm_stream_retain(stream);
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

gm_kind gm_block_prepare(gm_block *block, gm_stream *stream, gm_access access, gm_error *error) {
    bool follows_allocation = false;
    for (size_t i = 0; i < block->uses.count; i++) {
        gm_use *use = &block->uses.items[i];
        follows_allocation |= use->stream == block->stream && use->written.handle != NULL;
        if (use->stream != stream && (use->written.handle || use->read.handle)) {
            GM_TRY(gm_stream_wait(stream, &use->written, error));
            if (access & GM_ACCESS_WRITE) {
                GM_TRY(gm_stream_wait(stream, &use->read, error));
                use->follower = stream->id + 1;
            }
        }
    }
    return follows_allocation ? GM_OK : wait_for_allocation(block, stream, error);
}

/* A write stands for the uses that it followed, so the next use need not wait for each of them. The
 * write of the block's own stream stays, as it shows that the allocation is followed. */
static void drop_followed_events(gm_block *block, const gm_stream *writer) {
    for (size_t i = 0; i < block->uses.count; i++) {
        gm_use *use = &block->uses.items[i];
        if (use->follower == writer->id + 1 && use->stream != block->stream) {
            gm_event_clear(writer->device, &use->read);
            gm_event_clear(writer->device, &use->written);
        }
    }
}

gm_kind gm_block_finish(gm_block *block, gm_stream *stream, gm_access access, gm_error *error) {
    gm_use *use = use_by(block, stream);
    if (use == NULL) {
        return gm_fail_host_memory(error);
    }
    use->follower = 0;
    if (access == GM_ACCESS_READ) {
        return gm_event_record(&use->read, stream, error);
    }
    GM_TRY(gm_event_record(&use->written, stream, error));
    gm_event_clear(stream->device, &use->read);
    if (block->uses.count >= CROWDED) {
        drop_followed_events(block, stream);
    }
    return GM_OK;
}

gm_kind gm_block_finish_all(gm_block *block, gm_error *error) {
    for (size_t i = 0; i < block->uses.count; i++) {
        gm_use *use = &block->uses.items[i];
        if (use->named) {
            GM_TRY(gm_event_record(&use->written, use->stream, error));
            use->named = false;
            use->follower = 0;
        }
    }
    return gm_block_finish(block, block->stream, GM_ACCESS_WRITE, error);
}

gm_kind gm_block_wait_for_writes(gm_block *block, gm_error *error) {
    for (size_t i = 0; i < block->uses.count; i++) {
        GM_TRY(gm_event_synchronize(block->stream->device, &block->uses.items[i].written, error));
    }
    return GM_OK;
}

gm_kind gm_block_name(gm_block *block, gm_stream *stream, gm_error *error) {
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
    for (size_t i = 0; i < block->uses.count && (block->collected || block->backs_storage); i++) {
        gm_use *use = &block->uses.items[i];
        if (use->named) {
            GM_TRY(gm_event_record(&use->read, use->stream, error));
            use->follower = 0;
        }
    }
    GM_TRY(gm_block_prepare(block, block->stream, GM_ACCESS_WRITE, error));
    gm_block_forget_uses(block);
    if (block->noted_ptr) {
        gm_sim_note_free(block->stream->device->sim, block->noted_ptr, block->stream->handle,
                         block->collected);
        block->noted_ptr = 0;
    }
    return GM_OK;
}

void gm_block_forget_uses(gm_block *block) {
    for (size_t i = 0; i < block->uses.count; i++) {
        end_use(&block->uses.items[i]);
    }
    block->uses.count = 0;
    gm_event_clear(block->stream->device, &block->allocated);
}
