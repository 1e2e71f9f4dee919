/* Drives the pool with seeded operations beside a simple model: a list of live blocks, a list of
 * past frees, and vector clocks that follow the pool's driver calls. */
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "device/registry.h"
#include "pool_invariants.h"

enum {
    STREAMS = 4,
    HOST = STREAMS,
    MOST_LIVE = 120,
    STEPS = 1200,
    SEEDS = 64
};

#define CAPACITY (96 * GM_MIB)
#define PAGE (2 * GM_MIB)

/* How many of each stream's frees are known to be over. */
typedef struct {
    uint64_t frees[STREAMS];
} vector_clock;

typedef struct {
    uint64_t ptr;
    uint64_t bytes;
    size_t stream;
    uint64_t time;
} past_free;

static struct {
    gm_random random;
    gm_device *device;
    gm_resource *pool;
    gm_stream *streams[STREAMS];
    bool faults;
    gm_block *live[MOST_LIVE];
    size_t live_count;
    past_free frees[STEPS + MOST_LIVE];
    size_t free_count;
    vector_clock clocks[STREAMS + 1];
    gm_map event_slots;
    vector_clock events[512];
    uint64_t unmaps;
} model;

static size_t index_of(gm_cu_stream handle) {
    size_t index = 0;
    while (model.streams[index]->handle != handle) {
        index++;
    }
    return index;
}

static vector_clock *clock_of(gm_cu_event event) {
    gm_map_entry *slot = gm_map_insert(&model.event_slots, (uintptr_t)event);
    slot->number = slot->number ? slot->number : model.event_slots.count;
    CHECK(slot->number < GM_COUNT(model.events));
    return &model.events[slot->number];
}

static void join(vector_clock *into, const vector_clock *from) {
    for (size_t i = 0; i < STREAMS; i++) {
        into->frees[i] = gm_max(into->frees[i], from->frees[i]);
    }
}

static void check_follows_frees(size_t who, uint64_t ptr, uint64_t bytes) {
    for (const past_free *past = model.frees; past < model.frees + model.free_count; past++) {
        if (past->ptr < ptr + bytes && ptr < past->ptr + past->bytes) {
            CHECK(model.clocks[who].frees[past->stream] >= past->time ||
                  model.clocks[HOST].frees[past->stream] >= past->time);
        }
    }
}

static gm_cu_result spy_record(gm_cu_event event, gm_cu_stream stream) {
    gm_cu_result result = gm_sim_driver.cuEventRecord(event, stream);
    if (result == GM_CU_SUCCESS) {
        *clock_of(event) = model.clocks[index_of(stream)];
    }
    return result;
}

static gm_cu_result spy_wait(gm_cu_stream stream, gm_cu_event event, unsigned flags) {
    gm_cu_result result = gm_sim_driver.cuStreamWaitEvent(stream, event, flags);
    if (result == GM_CU_SUCCESS) {
        join(&model.clocks[index_of(stream)], clock_of(event));
    }
    return result;
}

static gm_cu_result spy_synchronize(gm_cu_event event) {
    gm_cu_result result = gm_sim_driver.cuEventSynchronize(event);
    if (result == GM_CU_SUCCESS) {
        join(&model.clocks[HOST], clock_of(event));
    }
    return result;
}

static gm_cu_result spy_unmap(gm_cu_ptr ptr, size_t bytes) {
    check_follows_frees(HOST, ptr, bytes);
    model.unmaps++;
    return gm_sim_driver.cuMemUnmap(ptr, bytes);
}

static gm_cu_result spy_free(gm_cu_ptr ptr) {
    const gm_arena *arena = ((gm_pool *)model.pool)->arenas;
    while (arena->base != ptr) {
        arena = arena->next;
    }
    check_follows_frees(HOST, ptr, arena->bytes);
    return gm_sim_driver.cuMemFree(ptr);
}

static uint64_t pages_under_live_blocks(void) {
    gm_map pages = {0};
    for (size_t i = 0; i < model.live_count; i++) {
        const gm_block *block = model.live[i];
        for (uint64_t page = block->ptr / PAGE; page * PAGE < block->ptr + block->bytes; page++) {
            CHECK(gm_map_insert(&pages, page));
        }
    }
    uint64_t count = pages.count;
    gm_map_free(&pages);
    return count;
}

static void allocate(void) {
    size_t stream = gm_random_below(&model.random, STREAMS);
    uint64_t bytes = 1 + (gm_random_below(&model.random, 40 * GM_MIB) >>
                          gm_random_below(&model.random, 4) * gm_random_below(&model.random, 7));
    gm_request request = {.bytes = bytes, .stream = model.streams[stream]};
    uint64_t most_new = gm_round_up(bytes, PAGE) + PAGE;
    gm_stats before = gm_resource_stats(model.pool);
    uint64_t unmaps = model.unmaps;
    bool exact = model.device->has_virtual_memory && !model.faults;

    gm_block *block;
    gm_error error;
    if (gm_resource_allocate(model.pool, &request, &block, &error) != GM_OK) {
        CHECK(error.kind == GM_OUT_OF_MEMORY || model.faults);
        CHECK(!exact || pages_under_live_blocks() * PAGE + most_new > CAPACITY);
        CHECK(!exact || gm_resource_stats(model.pool).reserved_bytes == before.reserved_bytes);
        CHECK(!exact || model.unmaps == unmaps);
        return;
    }
    CHECK(!exact || model.unmaps == unmaps || before.reserved_bytes + most_new > CAPACITY);
    CHECK(block->ptr % GM_BLOCK_ALIGNMENT == 0 && block->bytes == bytes);
    for (size_t i = 0; i < model.live_count; i++) {
        const gm_block *other = model.live[i];
        CHECK(other->ptr + other->bytes <= block->ptr || block->ptr + bytes <= other->ptr);
    }
    check_follows_frees(stream, block->ptr, bytes);
    model.live[model.live_count++] = block;
}

static void free_one(void) {
    size_t index = gm_random_below(&model.random, model.live_count);
    gm_block *block = model.live[index];
    model.live[index] = model.live[--model.live_count];
    size_t stream = index_of(block->stream->handle);
    model.frees[model.free_count++] =
        (past_free){block->ptr, block->bytes, stream, ++model.clocks[stream].frees[stream]};
    gm_error error;
    CHECK(gm_block_free(block, &error) == GM_OK);
}

static void check_counters(void) {
    uint64_t live_bytes = 0;
    for (size_t i = 0; i < model.live_count; i++) {
        live_bytes += model.live[i]->bytes;
    }
    gm_stats stats = gm_resource_stats(model.pool);
    CHECK(stats.live_bytes == live_bytes && stats.live_blocks == model.live_count);
    CHECK(stats.pending_bytes == 0 && stats.reserved_bytes <= CAPACITY);
    check_pool_invariants((gm_pool *)model.pool);
}

static void step(void) {
    uint64_t roll = gm_random_below(&model.random, 100);
    gm_error error;
    if (roll < 2) {
        gm_kind kind = (roll == 0 ? gm_resource_trim : gm_resource_reap)(model.pool, &error);
        CHECK(kind == GM_OK || model.faults);
        CHECK(kind != GM_OK || roll != 0 || !model.device->has_virtual_memory ||
              gm_resource_stats(model.pool).reserved_bytes == pages_under_live_blocks() * PAGE);
    } else if (roll < 12 && model.faults) {
        gm_sim_injection injection = {GM_CALL_COUNT, gm_random_below(&model.random, 20),
                                      1 + roll % 3, roll % 2 ? GM_CU_OUT_OF_MEMORY : GM_CU_UNKNOWN};
        CHECK(gm_sim_inject(model.device->sim, injection));
    } else if (model.live_count == 0 || (roll < 60 && model.live_count < MOST_LIVE)) {
        allocate();
    } else {
        free_one();
    }
    check_counters();
}

/* The seed's low bits pick a card or a limit, pages or segments, and whether the driver fails. */
static void set_up(uint64_t seed, const gm_driver *spy) {
    memset(&model, 0, sizeof model);
    model.random.state = seed;
    model.faults = seed & 4;
    gm_sim_options options = gm_simulator_defaults();
    options.memory = seed & 1 ? CAPACITY : options.memory;
    options.virtual_memory = (seed & 10) != 10;
    gm_pool_options pool_options = {.limit = seed & 1 ? GM_SIZE_MAX : CAPACITY};
    gm_error error;
    CHECK(gm_device_open_software(&options, &model.device, &error) == GM_OK);
    CHECK(gm_pool_create(model.device, pool_options, &model.pool, &error) == GM_OK);
    model.streams[0] = &model.device->stream;
    for (size_t i = 1; i < STREAMS; i++) {
        CHECK(gm_stream_create(model.device, &model.streams[i], &error) == GM_OK);
    }
    model.device->driver = spy;
}

static void tear_down(void) {
    while (model.live_count > 0) {
        free_one();
    }
    gm_error error;
    uint64_t free_bytes = 0;
    for (int tries = 0; gm_resource_trim(model.pool, &error) != GM_OK ||
                        gm_device_free_bytes(model.device, &free_bytes, &error) != GM_OK;) {
        CHECK(model.faults && ++tries < 100);
    }
    check_counters();
    CHECK(free_bytes == model.device->total_bytes);
    CHECK(model.device->findings->list.count == 0);
    gm_resource_release(model.pool);
    for (size_t i = 1; i < STREAMS; i++) {
        gm_stream_release(model.streams[i]);
    }
    gm_device_release(model.device);
    gm_map_free(&model.event_slots);
}

int main(void) {
    gm_driver spy = gm_sim_driver;
    spy.cuEventRecord = spy_record;
    spy.cuStreamWaitEvent = spy_wait;
    spy.cuEventSynchronize = spy_synchronize;
    spy.cuMemUnmap = spy_unmap;
    spy.cuMemFree = spy_free;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        fprintf(stderr, "seed %d\n", (int)seed);
        set_up(seed, &spy);
        for (int i = 0; i < STEPS; i++) {
            step();
        }
        tear_down();
    }
    return 0;
}
