/* The blocks go through pools on a simulated card of their own. On the replay's device a pool would
 * hand its idle pages to others, which a graph's pool cannot do. */
#include "trace/replay_private.h"

#include <stdlib.h>

#include "base/size.h"
#include "device/registry.h"
#include "memory/resource.h"

#define LARGEST_CARD (UINT64_C(1) << 46)

typedef struct {
    const gm_trace *trace;
    gm_device *card;
    gm_resource **pools; /* by the trace's index; NULL until used */
    gm_block **blocks;   /* likewise; NULL unless live */
    uint64_t reserved_bytes;
} model;

static gm_kind apply(model *self, gm_trace_event event, gm_error *error) {
    uint32_t number = gm_trace_pool_of(self->trace, event.block);
    if (number == GM_NO_POOL) {
        return GM_OK;
    }
    gm_block *block = self->blocks[event.block];
    if (event.is_free) {
        self->blocks[event.block] = NULL;
        return gm_block_free(block, error);
    }
    gm_resource **pool = &self->pools[number - 1];
    if (*pool == NULL) {
        uint64_t recorded = self->trace->private_pools.items[number - 1].peak_bytes;
        gm_pool_options options = {.limit = 4 * gm_min(recorded, LARGEST_CARD) + GM_GIB,
                                   .page_size = 2 * GM_MIB};
        GM_TRY(gm_pool_create(self->card, options, pool, error));
    }
    gm_request request = {.bytes = self->trace->blocks.items[event.block].bytes};
    self->reserved_bytes -= gm_resource_stats(*pool).reserved_bytes;
    GM_TRY(gm_resource_allocate(*pool, &request, &block, error));
    self->reserved_bytes += gm_resource_stats(*pool).reserved_bytes;
    self->blocks[event.block] = block;
    return GM_OK;
}

/* The trace does not say which pool PyTorch released. Its own figure covers the others. */
static gm_kind trim_pools(model *self, gm_error *error) {
    self->reserved_bytes = 0;
    for (size_t i = 0; i < self->trace->private_pools.count; i++) {
        if (self->pools[i] != NULL) {
            GM_TRY(gm_resource_trim(self->pools[i], error));
            self->reserved_bytes += gm_resource_stats(self->pools[i]).reserved_bytes;
        }
    }
    return GM_OK;
}

static gm_kind run(model *self, gm_steps *needs, gm_error *error) {
    const gm_trace *trace = self->trace;
    const gm_layout_step *step = trace->private_bytes.items;
    const gm_layout_step *last = step + trace->private_bytes.count - 1;
    gm_sim_options options = gm_simulator_defaults();
    options.memory = LARGEST_CARD;
    GM_TRY(gm_device_open_software(&options, &self->card, error));
    for (size_t moment = 0; moment <= trace->events.count; moment++) {
        if (step < last && step[1].moment == moment) {
            step++;
            GM_TRY(step->bytes < step[-1].bytes ? trim_pools(self, error) : GM_OK);
        }
        if (moment < trace->events.count) {
            GM_TRY(apply(self, trace->events.items[moment], error));
        }
        GM_TRY(gm_steps_add(needs, moment, gm_max(step->bytes, self->reserved_bytes), error));
    }
    return GM_OK;
}

static void end(model *self) {
    gm_error ignored; /* the card goes too */
    for (size_t i = 0; i < self->trace->blocks.count && self->blocks != NULL; i++) {
        if (self->blocks[i] != NULL) {
            (void)gm_block_free(self->blocks[i], &ignored);
        }
    }
    for (size_t i = 0; i < self->trace->private_pools.count && self->pools != NULL; i++) {
        if (self->pools[i] != NULL) {
            gm_resource_release(self->pools[i]);
        }
    }
    if (self->card != NULL) {
        gm_device_release(self->card);
    }
    free(self->pools);
    free(self->blocks);
}

gm_kind gm_private_pool_needs(const gm_trace *trace, gm_steps *needs, gm_error *error) {
    if (trace->private_bytes.count == 0) {
        return GM_OK;
    }
    model self = {
        .trace = trace,
        .pools = calloc(trace->private_pools.count, sizeof(gm_resource *)),
        .blocks = calloc(trace->blocks.count + 1, sizeof(gm_block *)),
    };
    gm_kind kind =
        self.pools && self.blocks ? run(&self, needs, error) : gm_fail_host_memory(error);
    end(&self);
    return kind;
}
