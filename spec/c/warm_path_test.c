/* A warm allocate or free on one stream, through logging(budget(pool)), calls neither the driver
 * nor malloc. The linker routes the library's allocations through the counters here. */
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "check.h"
#include "device/registry.h"
#include "memory/resource.h"

enum {
    BLOCKS = 500
};

static size_t host_allocations;

#define COUNTED(name, parameters, arguments)                                                       \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        host_allocations++;                                                                        \
        return __real_##name arguments;                                                            \
    }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))

static void churn(gm_resource *resource, gm_stream *stream) {
    static gm_block *blocks[BLOCKS];
    gm_random random = {3};
    gm_error error;
    for (size_t step = 0; step < 20 * (size_t)BLOCKS; step++) {
        gm_block **slot = &blocks[step < BLOCKS ? step : gm_random_below(&random, BLOCKS)];
        CHECK(step < BLOCKS || gm_block_free(*slot, &error) == GM_OK);
        gm_request request = {1 + gm_random_below(&random, GM_MIB), stream, GM_TEXT("activations")};
        CHECK(gm_resource_allocate(resource, &request, slot, &error) == GM_OK);
    }
    for (size_t i = 0; i < BLOCKS; i++) {
        CHECK(gm_block_free(blocks[i], &error) == GM_OK);
    }
}

static void check_warm(gm_resource *resource, gm_stream *stream) {
    gm_sim *sim = gm_resource_device(resource)->sim;
    uint64_t before[GM_CALL_COUNT];
    uint64_t after[GM_CALL_COUNT];
    churn(resource, stream);
    churn(resource, stream);
    CHECK(host_allocations > 0);
    size_t allocations = host_allocations;
    gm_sim_calls(sim, before);
    churn(resource, stream);
    gm_sim_calls(sim, after);
    CHECK(host_allocations == allocations);
    CHECK(memcmp(before, after, sizeof before) == 0);
}

int main(void) {
    gm_error error;
    gm_sim_options options = gm_simulator_defaults();
    options.simulated = false; /* the checks keep a record of each block */
    gm_device *device;
    gm_stream *stream;
    gm_sink *sink;
    gm_resource *layers[3];
    CHECK(gm_device_open_software(&options, &device, &error) == GM_OK);
    CHECK(gm_stream_create(device, &stream, &error) == GM_OK);
    CHECK(gm_null_sink_create(&sink, &error) == GM_OK);
    CHECK(gm_pool_create(device, (gm_pool_options){.limit = GM_SIZE_MAX}, &layers[0], &error) ==
          GM_OK);
    CHECK(gm_budget_create(layers[0], GM_GIB, &layers[1], &error) == GM_OK);
    CHECK(gm_logging_create(layers[1], sink, &layers[2], &error) == GM_OK);

    check_warm(layers[2], NULL);
    check_warm(layers[2], stream);

    for (size_t i = 0; i < GM_COUNT(layers); i++) {
        gm_resource_release(layers[i]);
    }
    gm_sink_release(sink);
    gm_stream_release(stream);
    gm_device_release(device);
    return 0;
}
