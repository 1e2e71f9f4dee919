/* Whatever the bytes, loading gives a failure that names a place, or a trace that keeps the
 * promises of trace.h and can be packed for a report. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "trace/pack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition) {
    if (!condition) {
        abort();
    }
}

static void check_events(const gm_trace *trace) {
    bool *freed = calloc(trace->blocks.count + 1, sizeof *freed);
    require(freed != NULL);
    size_t allocated = 0;
    uint64_t live = 0;
    uint64_t peak = 0;
    for (size_t i = 0; i < trace->events.count; i++) {
        gm_trace_event event = trace->events.items[i];
        require(event.block < trace->blocks.count);
        gm_trace_block block = trace->blocks.items[event.block];
        require(block.bytes > 0 && block.tag < trace->tag_ends.count);
        require(block.stack <= trace->frames.count && block.role < GM_ROLE_COUNT);
        require(block.stream < trace->streams.count);
        require(trace->streams.items[block.stream].last_event >= i);
        if (event.is_free) {
            require(event.block < allocated && !freed[event.block]);
            freed[event.block] = true;
            live -= block.bytes;
        } else {
            require(event.block == allocated++ && block.bytes <= GM_SIZE_MAX - live);
            live += block.bytes;
            peak = gm_max(peak, live);
        }
    }
    require(allocated == trace->blocks.count && peak == trace->peak_live_bytes);
    free(freed);
}

static void check_summary(const gm_trace *trace) {
    for (gm_grouping by = GM_BY_TAG; by <= GM_BY_ROLE; by++) {
        gm_trace_census *census = gm_trace_sum(trace, trace->peak_event, by);
        require(census != NULL && census->live_bytes == trace->peak_live_bytes);
        require(census->live_private_bytes <= census->live_bytes);
        free(census);
    }
    for (size_t i = 0; i < trace->frames.count; i++) {
        require(trace->frames.items[i].caller <= i);
    }
    require(trace->times.count == 0 || trace->times.count == trace->events.count);
    require(gm_trace_peak_needed_bytes(trace) >= trace->peak_live_bytes);
    for (uint32_t i = 0; i < trace->blocks.count; i++) {
        require(gm_trace_pool_of(trace, i) <= trace->private_pools.count);
    }
    require(trace->recorded_peak_reserved_bytes <= GM_SIZE_MAX);
    require(trace->refusal.reserved_bytes <= trace->recorded_peak_reserved_bytes);
    require(trace->refusal.event <= trace->events.count);
}

static void check_packing(const gm_trace *trace, size_t most_blocks) {
    gm_buffer packed = {0};
    gm_error error;
    const gm_layout *layout = &trace->recorded;
    require(gm_trace_pack(trace, &layout, 1, most_blocks, &packed, &error) == GM_OK);
    require(packed.count > 0 && packed.count % 4 == 0);
    free(packed.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gm_trace *trace;
    gm_error error;
    gm_text bytes = {(const char *)data, size};
    if (gm_trace_parse(bytes, GM_TRACE_BUSIEST_GPU, &trace, &error) != GM_OK) {
        require(error.kind == GM_CORRUPT || error.kind == GM_UNSUPPORTED);
        require(strstr(error.message, ": line ") || strstr(error.message, ": offset "));
        return 0;
    }
    check_events(trace);
    check_summary(trace);
    check_packing(trace, 1 + size % 8);
    gm_trace_release(trace);
    return 0;
}
