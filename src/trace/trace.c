#include "trace/trace.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

const char *const gm_role_names[GM_ROLE_COUNT] = {
    "unknown", "weights", "activations", "gradients", "optimizer state", "KV cache", "temporaries",
};

void gm_trace_retain(gm_trace *trace) {
    gm_refcount_retain(&trace->refs);
}

void gm_trace_release(gm_trace *trace) {
    if (!gm_refcount_release(&trace->refs)) {
        return;
    }
    free(trace->events.items);
    free(trace->blocks.items);
    free(trace->streams.items);
    free(trace->notes.items);
    free(trace->tag_ends.items);
    free(trace->tag_text.items);
    free(trace->frames.items);
    free(trace->times.items);
    free(trace->segments.items);
    free(trace->private_pools.items);
    free(trace->private_bytes.items);
    free(trace->block_pools.items);
    gm_layout_free(&trace->recorded);
    free(trace->failures.items);
    free(trace->orders.items);
    free(trace);
}

gm_text gm_trace_tag(const gm_trace *trace, uint32_t tag) {
    assert(tag < trace->tag_ends.count);
    size_t start = tag == 0 ? 0 : trace->tag_ends.items[tag - 1];
    return (gm_text){trace->tag_text.items + start, trace->tag_ends.items[tag] - start};
}

size_t gm_trace_events_until(const gm_trace *trace, uint64_t order) {
    size_t low = 0;
    for (size_t high = trace->orders.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (trace->orders.items[middle] <= order) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

uint64_t gm_trace_peak_needed_bytes(const gm_trace *trace) {
    const gm_steps *steps = &trace->private_bytes;
    uint64_t peak = trace->peak_live_bytes;
    uint64_t shared = 0;
    for (size_t moment = 0, step = 0; moment <= trace->events.count && steps->count > 0; moment++) {
        step += step + 1 < steps->count && steps->items[step + 1].moment == moment;
        peak = gm_max(peak, shared + steps->items[step].bytes);
        if (moment < trace->events.count) {
            gm_trace_event event = trace->events.items[moment];
            bool is_private = gm_trace_pool_of(trace, event.block) != GM_NO_POOL;
            uint64_t bytes = is_private ? 0 : trace->blocks.items[event.block].bytes;
            shared = event.is_free ? shared - bytes : shared + bytes;
        }
    }
    return gm_min(peak, GM_SIZE_MAX);
}

/* Ties go by the tag's text, so that the order does not depend on the order of a file's rows. */
static int compare_holders(const void *left, const void *right) {
    const gm_trace_holder *a = left;
    const gm_trace_holder *b = right;
    if (a->bytes != b->bytes) {
        return a->bytes > b->bytes ? -1 : 1;
    }
    int order = memcmp(a->tag.data, b->tag.data, gm_min(a->tag.length, b->tag.length));
    order = order ? order : (a->tag.length > b->tag.length) - (a->tag.length < b->tag.length);
    return order ? order : (a->example > b->example) - (a->example < b->example);
}

static size_t group_of(const gm_trace *trace, const gm_trace_block *block, gm_grouping by) {
    if (by == GM_BY_STACK && block->stack != GM_NO_STACK) {
        return trace->tag_ends.count + block->stack - 1;
    }
    return by == GM_BY_STREAM ? block->stream : by == GM_BY_ROLE ? block->role : block->tag;
}

gm_trace_census *gm_trace_sum(const gm_trace *trace, size_t events, gm_grouping by) {
    size_t groups = by == GM_BY_STREAM ? trace->streams.count
                    : by == GM_BY_ROLE ? GM_ROLE_COUNT
                                       : trace->tag_ends.count;
    groups += by == GM_BY_STACK ? trace->frames.count : 0;
    gm_trace_census *census = calloc(1, sizeof *census + groups * sizeof census->holders[0]);
    if (census == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < events; i++) {
        gm_trace_event event = trace->events.items[i];
        const gm_trace_block *block = &trace->blocks.items[event.block];
        gm_trace_holder *holder = &census->holders[group_of(trace, block, by)];
        holder->example = holder->example ? holder->example : block;
        holder->bytes = event.is_free ? holder->bytes - block->bytes : holder->bytes + block->bytes;
        holder->blocks = event.is_free ? holder->blocks - 1 : holder->blocks + 1;
        if (gm_trace_pool_of(trace, event.block) != GM_NO_POOL) {
            census->live_private_bytes += event.is_free ? -block->bytes : block->bytes;
        }
    }
    for (size_t group = 0; group < groups; group++) {
        gm_trace_holder holder = census->holders[group];
        if (holder.blocks > 0) {
            holder.tag = gm_trace_tag(trace, holder.example->tag);
            census->holders[census->count++] = holder;
            census->live_bytes += holder.bytes;
            census->live_blocks += holder.blocks;
        }
    }
    qsort(census->holders, census->count, sizeof census->holders[0], compare_holders);
    return census;
}
