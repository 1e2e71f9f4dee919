/* Read-only queries of a resource. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "memory/layer.h"

gm_stats gm_resource_stats(gm_resource *resource) {
    gm_stack *stack = resource->stack;
    gm_layer_lock(resource);
    if (stack->leaf->type->refresh_reserved) {
        stack->leaf->type->refresh_reserved(stack->leaf);
    }
    gm_stats stats = resource->stats;
    stats.reserved_bytes = stack->reserved_bytes;
    stats.peak_reserved_bytes = gm_max(stack->peak_reserved_bytes, stack->reserved_bytes);
    stats.total_reserved_bytes =
        gm_max(stack->reserved_bytes + stack->returned_bytes, stats.peak_reserved_bytes);
    gm_layer_unlock(resource);
    return stats;
}

gm_memory gm_resource_memory(const gm_resource *resource) {
    return resource->stack->provider->memory;
}

gm_memory gm_block_memory(const gm_block *block) {
    return block->maker ? gm_resource_memory(block->maker) : GM_MEMORY_DEVICE;
}

uint64_t gm_resource_outstanding(gm_resource *resource) {
    gm_layer_lock(resource);
    uint64_t bytes = resource->stats.live_bytes + resource->stats.pending_bytes;
    gm_layer_unlock(resource);
    return bytes;
}

static bool is_counted_by(const gm_resource *resource, const gm_block *block) {
    if (block->state != GM_BLOCK_LIVE) {
        return false;
    }
    const gm_resource *layer = block->owner;
    while (layer != resource && layer != block->maker) {
        layer = layer->inner;
    }
    return layer == resource;
}

static gm_block_info *copy_live(const gm_resource *resource, size_t *count) {
    size_t tag_bytes = 0;
    gm_block_cursor cursor = {0};
    *count = 0;
    for (const gm_block *block; (block = gm_stack_next_block(resource->stack, &cursor));) {
        if (is_counted_by(resource, block)) {
            tag_bytes += block->tag.length;
            ++*count;
        }
    }
    gm_block_info *blocks = malloc(*count * sizeof *blocks + tag_bytes + 1);
    if (blocks == NULL) {
        return NULL;
    }
    gm_block_info *copy = blocks;
    char *room = (char *)(blocks + *count);
    for (const gm_block *block; (block = gm_stack_next_block(resource->stack, &cursor));) {
        if (is_counted_by(resource, block)) {
            *copy = gm_block_describe(block);
            copy->tag.data = memcpy(room, block->tag.data, block->tag.length);
            room += block->tag.length;
            copy++;
        }
    }
    return blocks;
}

static int by_generation(const void *left, const void *right) {
    uint64_t a = ((const gm_block_info *)left)->generation;
    uint64_t b = ((const gm_block_info *)right)->generation;
    return (a > b) - (a < b);
}

gm_kind gm_resource_live(gm_resource *resource, gm_block_info **blocks, size_t *count,
                         gm_error *error) {
    gm_layer_lock(resource);
    *blocks = copy_live(resource, count);
    gm_layer_unlock(resource);
    if (*blocks == NULL) {
        return gm_fail_host_memory(error);
    }
    qsort(*blocks, *count, sizeof **blocks, by_generation);
    return GM_OK;
}

gm_device *gm_resource_device(const gm_resource *resource) {
    return resource->stack->device;
}

uint64_t gm_resource_capacity(const gm_resource *resource) {
    return resource->capacity;
}

uint64_t gm_resource_stack_collections(gm_resource *resource) {
    gm_layer_lock(resource);
    uint64_t collections = resource->stack->collections;
    gm_layer_unlock(resource);
    return collections;
}

const char *gm_resource_name(const gm_resource *resource) {
    return resource->type->name;
}

gm_resource *gm_resource_inner(const gm_resource *resource) {
    return resource->inner;
}

bool gm_resource_tracks_use(const gm_resource *resource) {
    return resource->stack->leaf->type->tracks_use;
}

bool gm_resource_served(const gm_resource *resource, const gm_block *block) {
    const gm_resource *layer = block->owner;
    while (layer && layer != resource) {
        layer = layer->inner;
    }
    return layer != NULL;
}

bool gm_resource_dropped_records(gm_resource *resource, uint64_t *count, gm_drop_reason *reason) {
    bool logs = false;
    *count = 0;
    reason->text[0] = '\0';
    for (gm_resource *layer = resource; layer; layer = layer->inner) {
        if (layer->type->dropped_records) {
            *count += layer->type->dropped_records(layer, reason);
            logs = true;
        }
    }
    return logs;
}
