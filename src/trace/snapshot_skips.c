#include "trace/snapshot_skips.h"

#include <stdlib.h>

#include "base/size.h"

/* Returns false if the host is out of memory. */
static bool add_final_blocks(gm_map *live, const gm_snapshot_data *data) {
    for (size_t i = 0; i < data->final_blocks.count; i++) {
        if (gm_map_insert(live, data->final_blocks.items[i].address) == NULL) {
            return false;
        }
    }
    return true;
}

/* A request has completed, unless its block is still there at the end. */
static gm_kind complete_requests(gm_builder *builder, gm_snapshot_data *data, gm_error *error) {
    gm_map live = {0};
    bool fits = add_final_blocks(&live, data);
    for (size_t i = data->events.count; i > 0 && fits; i--) {
        gm_snapshot_event *event = &data->events.items[i - 1];
        if (event->action == GM_SNAPSHOT_FREE_REQUEST && !gm_map_find(&live, event->address)) {
            event->action = GM_SNAPSHOT_FREE;
            data->counts[GM_SNAPSHOT_FREE]++;
        } else if (event->action == GM_SNAPSHOT_ALLOCATE) {
            gm_map_remove(&live, event->address);
        }
    }
    gm_map_free(&live);
    if (!fits) {
        return gm_fail_host_memory(error);
    }
    if (data->counts[GM_SNAPSHOT_FREE] == 0) {
        return GM_OK;
    }
    return gm_builder_note(builder, error,
                           "The snapshot has no free_completed events, so blocks are freed at "
                           "free_requested. Those that another stream used lived longer.");
}

/* With no frees among the events, every allocation should be live at the end. */
static gm_kind lacks_frees(const gm_snapshot_data *data, bool *lacks, gm_error *error) {
    bool has_segments = data->final_segments.count > 0 || data->counts[GM_SNAPSHOT_RELEASE] > 0;
    gm_map allocated = {0}; /* an address, to how often */
    bool fits = add_final_blocks(&allocated, data);
    size_t final_count = allocated.count;
    for (size_t i = 0; i < data->events.count && fits; i++) {
        if (data->events.items[i].action == GM_SNAPSHOT_ALLOCATE) {
            gm_map_entry *entry = gm_map_insert(&allocated, data->events.items[i].address);
            fits = entry != NULL;
            *lacks |= fits && ++entry->number > 1 && has_segments;
        }
    }
    *lacks |= allocated.count > final_count && data->has_idle_blocks;
    gm_map_free(&allocated);
    return fits ? GM_OK : gm_fail_host_memory(error);
}

/* With no allocations among the events, the freed and the final blocks should all have been live at
 * the start, side by side, and no segment should have been needed. */
static gm_kind lacks_allocations(const gm_snapshot_data *data, bool *lacks, gm_error *error) {
    size_t most = data->counts[GM_SNAPSHOT_FREE] + data->final_blocks.count + 1;
    gm_snapshot_events blocks = {.items = calloc(most, sizeof *blocks.items), .capacity = most};
    if (blocks.items == NULL) {
        return gm_fail_host_memory(error);
    }
    for (size_t i = 0; i < data->final_blocks.count; i++) {
        blocks.items[blocks.count++] = data->final_blocks.items[i];
    }
    for (size_t i = 0; i < data->events.count; i++) {
        if (data->events.items[i].action == GM_SNAPSHOT_FREE) {
            blocks.items[blocks.count++] = data->events.items[i];
        }
    }
    qsort(blocks.items, blocks.count, sizeof *blocks.items, gm_compare_snapshot_addresses);
    *lacks = blocks.count > 0 && data->counts[GM_SNAPSHOT_RESERVE] > 0;
    for (size_t i = 1; i < blocks.count; i++) {
        const gm_snapshot_event *below = &blocks.items[i - 1];
        *lacks |= blocks.items[i].address - below->address < below->request.bytes;
    }
    free(blocks.items);
    return GM_OK;
}

/* What was live at a refusal is not known, so a refusal becomes a note. */
static gm_kind keep_segment_events(gm_builder *builder, gm_snapshot_data *data, gm_error *error) {
    size_t kept = 0;
    uint64_t refused_bytes = 0;
    for (size_t i = 0; i < data->events.count; i++) {
        gm_snapshot_event event = data->events.items[i];
        if (event.action == GM_SNAPSHOT_RESERVE || event.action == GM_SNAPSHOT_RELEASE) {
            data->events.items[kept++] = event;
        } else if (event.action == GM_SNAPSHOT_OUT_OF_MEMORY) {
            refused_bytes = event.request.bytes;
        }
    }
    data->events.count = kept;
    if (data->counts[GM_SNAPSHOT_OUT_OF_MEMORY] == 0) {
        return GM_OK;
    }
    return gm_builder_note(builder, error, "The job ran out of memory, last on a request of %s.",
                           GM_SIZE(refused_bytes));
}

gm_kind gm_snapshot_repair_skips(gm_builder *builder, gm_snapshot_data *data, gm_error *error) {
    bool has_allocations = data->counts[GM_SNAPSHOT_ALLOCATE] > 0;
    bool lacks = false;
    if (data->counts[GM_SNAPSHOT_FREE] == 0) {
        GM_TRY(complete_requests(builder, data, error));
    }
    if (!has_allocations && data->events.count > 0) {
        GM_TRY(lacks_allocations(data, &lacks, error));
    } else if (data->counts[GM_SNAPSHOT_FREE] == 0) {
        GM_TRY(lacks_frees(data, &lacks, error));
    }
    if (!lacks) {
        return GM_OK;
    }
    builder->trace->incomplete = has_allocations
                                     ? "its frees were not recorded, as with skip_actions"
                                     : "its allocations were not recorded, as with skip_actions";
    return keep_segment_events(builder, data, error);
}

static bool is_explained(const gm_map *largest, const gm_snapshot_event *segment) {
    const gm_map_entry *block = gm_map_find(largest, segment->address);
    return block != NULL &&
           segment->request.bytes - gm_min(segment->request.bytes, block->number) <=
               GM_LARGEST_SHARED_SEGMENT;
}

gm_kind gm_snapshot_skips_segment_allocs(const gm_snapshot_data *data, bool *skips,
                                         gm_error *error) {
    gm_map largest = {0}; /* an address, to the largest block that was allocated there */
    bool fits = true;
    *skips = data->counts[GM_SNAPSHOT_RESERVE] == 0;
    for (size_t i = 0; i < data->events.count && *skips && fits; i++) {
        const gm_snapshot_event *event = &data->events.items[i];
        if (event->action == GM_SNAPSHOT_ALLOCATE) {
            gm_map_entry *entry = gm_map_insert(&largest, event->address);
            fits = entry != NULL;
            if (fits) {
                entry->number = gm_max(entry->number, event->request.bytes);
            }
        } else if (event->action == GM_SNAPSHOT_RELEASE) {
            *skips = is_explained(&largest, event);
        }
    }
    for (size_t i = 0; i < data->final_segments.count && *skips; i++) {
        *skips = is_explained(&largest, &data->final_segments.items[i]);
    }
    gm_map_free(&largest);
    return fits ? GM_OK : gm_fail_host_memory(error);
}
