#include "trace/replay.h"

#include <stdlib.h>

#include "base/size.h"
#include "trace/replay_private.h"

/* Few enough that the queue of a callback sink, drained at each pause, does not overflow. */
enum {
    OPERATIONS_BETWEEN_PAUSES = 2048
};

typedef struct {
    const gm_trace *trace;
    gm_resource *resource;
    const gm_replay_observer *observer;
    gm_replay_result *result;
    gm_block **blocks;   /* by the trace's index; NULL unless live */
    gm_stream **streams; /* likewise; NULL unless open, and always for the device's own */
    GM_ARRAY(gm_block *) private_blocks; /* stand for the private pools' memory */
    uint64_t private_bytes;              /* in those */
    gm_steps private_needs;
    size_t private_steps_done;
    size_t operations;
    bool abandoned;
    bool has_private_pools;
} replay;

static void count_operation(replay *self) {
    if (++self->operations % OPERATIONS_BETWEEN_PAUSES == 0 && self->observer && !self->abandoned) {
        self->abandoned =
            !self->observer->keep_going(self->observer->context, self->result->events_done);
    }
}

static uint64_t sample_reserved_bytes(replay *self) {
    uint64_t reserved = gm_resource_stats(self->resource).reserved_bytes;
    self->result->peak_reserved_bytes = gm_max(self->result->peak_reserved_bytes, reserved);
    return reserved;
}

/* `made` is the block of an allocation, or NULL after a free. */
static gm_kind observe(replay *self, uint32_t index, const gm_block *made, gm_error *error) {
    gm_layout *layout = self->observer ? self->observer->layout : NULL;
    uint64_t reserved = made || layout ? sample_reserved_bytes(self) : 0;
    if (layout == NULL) {
        return GM_OK;
    }
    GM_TRY(gm_steps_add(&layout->reserved, self->result->events_done + 1, reserved, error));
    return made ? gm_layout_place(layout, index, made->ptr, error) : GM_OK;
}

static gm_kind allocate(replay *self, uint32_t index, gm_error *error) {
    const gm_trace_block *block = &self->trace->blocks.items[index];
    gm_stream **stream = &self->streams[block->stream];
    if (*stream == NULL && self->trace->streams.items[block->stream].id != 0) {
        GM_TRY(gm_stream_create(gm_resource_device(self->resource), stream, error));
    }
    gm_request request = {block->bytes, *stream, gm_trace_tag(self->trace, block->tag)};
    gm_block *made;
    GM_TRY(gm_resource_allocate(self->resource, &request, &made, error));
    self->blocks[index] = made;
    return GM_OK;
}

static gm_kind deallocate(replay *self, size_t index, gm_error *error) {
    gm_block *block = self->blocks[index];
    self->blocks[index] = NULL;
    return gm_block_free(block, error);
}

static gm_kind free_private_block(replay *self, gm_error *error) {
    gm_block *block = self->private_blocks.items[--self->private_blocks.count];
    self->private_bytes -= block->bytes;
    return gm_block_free(block, error);
}

static gm_kind hold_private_bytes(replay *self, uint64_t wanted, gm_error *error) {
    while (self->private_bytes > wanted) {
        GM_TRY(free_private_block(self, error));
    }
    if (self->private_bytes == wanted) {
        return GM_OK;
    }
    if (!GM_ARRAY_RESERVE(&self->private_blocks, 1)) {
        return gm_fail_host_memory(error);
    }
    gm_request request = {wanted - self->private_bytes, NULL, GM_TEXT(GM_PRIVATE_POOLS_TAG)};
    gm_block *made;
    GM_TRY(gm_resource_allocate(self->resource, &request, &made, error));
    self->private_blocks.items[self->private_blocks.count++] = made;
    self->private_bytes = wanted;
    sample_reserved_bytes(self);
    return GM_OK;
}

static gm_kind follow_private_pools(replay *self, gm_error *error) {
    const gm_steps *steps = &self->private_needs;
    if (self->private_steps_done == steps->count ||
        steps->items[self->private_steps_done].moment != self->result->events_done) {
        return GM_OK;
    }
    uint64_t wanted = steps->items[self->private_steps_done++].bytes;
    gm_kind kind = hold_private_bytes(self, wanted, error);
    self->result->failed_in_private_pools = kind != GM_OK;
    self->result->missing_private_bytes = wanted - gm_min(wanted, self->private_bytes);
    return kind;
}

static void close_stream(replay *self, size_t index) {
    if (self->streams[index] != NULL) {
        gm_stream_release(self->streams[index]);
        self->streams[index] = NULL;
    }
}

static gm_kind run_events(replay *self, gm_error *error) {
    const gm_trace *trace = self->trace;
    size_t *done = &self->result->events_done;
    GM_TRY(follow_private_pools(self, error));
    while (*done < trace->events.count && !self->abandoned) {
        gm_trace_event event = trace->events.items[*done];
        if (self->has_private_pools || gm_trace_pool_of(trace, event.block) == GM_NO_POOL) {
            GM_TRY(event.is_free ? deallocate(self, event.block, error)
                                 : allocate(self, event.block, error));
        }
        GM_TRY(observe(self, event.block, self->blocks[event.block], error));
        /* A program that makes a stream for each task must not cost as many at once. */
        uint32_t stream = trace->blocks.items[event.block].stream;
        if (trace->streams.items[stream].last_event == *done) {
            close_stream(self, stream);
        }
        ++*done;
        GM_TRY(follow_private_pools(self, error));
        count_operation(self);
    }
    return GM_OK;
}

/* Goes on after a failure, and gives the first. */
static gm_kind clean_up(replay *self, gm_error *error) {
    gm_kind first = GM_OK;
    gm_error later;
    for (size_t i = 0; i < self->trace->blocks.count; i++) {
        if (self->blocks[i] != NULL) {
            gm_kind kind = deallocate(self, i, first == GM_OK ? error : &later);
            first = first == GM_OK ? kind : first;
            count_operation(self);
        }
    }
    while (self->private_blocks.count > 0) {
        gm_kind kind = free_private_block(self, first == GM_OK ? error : &later);
        first = first == GM_OK ? kind : first;
    }
    for (size_t i = 0; i < self->trace->streams.count; i++) {
        close_stream(self, i);
    }
    gm_kind reaped = gm_resource_reap(self->resource, first == GM_OK ? error : &later);
    return first == GM_OK ? reaped : first;
}

static gm_kind run(replay *self, gm_error *error) {
    gm_replay_result *result = self->result;
    if (!self->has_private_pools) {
        GM_TRY(gm_private_pool_needs(self->trace, &self->private_needs, error));
    }
    gm_stats before = gm_resource_stats(self->resource);
    *result = (gm_replay_result){
        .peak_reserved_bytes = before.reserved_bytes,
        .other_live_bytes = before.live_bytes,
    };
    result->refusal.kind = run_events(self, &result->refusal);
    result->private_bytes = self->has_private_pools
                                ? gm_steps_at(&self->trace->private_bytes, result->events_done)
                                : self->private_bytes;
    sample_reserved_bytes(self);
    gm_kind cleaned = clean_up(self, error);
    if (self->abandoned) {
        return gm_fail(error, GM_SCRIPT, "the replay was abandoned");
    }
    /* What stopped the trace, such as a poisoned device, may well fail the clean-up too. */
    return result->refusal.kind == GM_OK ? cleaned : GM_OK;
}

gm_kind gm_replay(const gm_trace *trace, gm_resource *resource, const gm_replay_observer *observer,
                  gm_replay_result *result, gm_error *error) {
    replay self = {
        .trace = trace,
        .resource = resource,
        .observer = observer,
        .result = result,
        .has_private_pools = observer && observer->has_private_pools,
        .blocks = calloc(trace->blocks.count + 1, sizeof(gm_block *)),
        .streams = calloc(trace->streams.count + 1, sizeof(gm_stream *)),
    };
    gm_kind kind = self.blocks && self.streams ? run(&self, error) : gm_fail_host_memory(error);
    free(self.blocks);
    free(self.streams);
    free(self.private_blocks.items);
    free(self.private_needs.items);
    return kind;
}
