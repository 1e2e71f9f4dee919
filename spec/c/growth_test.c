/* Ten times the streams, appends or injections take about ten times the work. Work is the number of
 * basic blocks run in the software driver and the resources, which are compiled to report each. */
#include "base/size.h"
#include "check.h"
#include "device/registry.h"
#include "memory/resource.h"

enum {
    FEW = 300,
    MANY = 10 * FEW,
    MOST_GROWTH = 20 /* the trees deepen too; a square would be 100 */
};

static uint64_t blocks_run;

void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void) {
    blocks_run++;
}

static gm_error error;
static gm_device *device;
static gm_resource *pool;
static gm_stream *streams[MANY];
static uint64_t source; /* two ranges of 2 * MANY bytes, unwritten */
static uint64_t target;

#define MUST(call, ...) CHECK(call(__VA_ARGS__, &error) == GM_OK)

static void fill(gm_stream *stream, uint64_t ptr, uint64_t bytes) {
    MUST(gm_stream_fill, stream, ptr, 1, bytes);
}

static void follow(gm_stream *waiter, gm_stream *awaited) {
    gm_event event = {0};
    MUST(gm_event_record, &event, awaited);
    MUST(gm_stream_wait, waiter, &event);
    gm_event_clear(device, &event);
}

static gm_block *allocate(gm_stream *stream, uint64_t bytes) {
    gm_block *block;
    MUST(gm_resource_allocate, pool, &(gm_request){bytes, stream, GM_TEXT("test")}, &block);
    return block;
}

static void use_a_block(gm_stream *stream) {
    gm_block *block = allocate(stream, 256);
    fill(stream, block->ptr, 256);
    MUST(gm_block_free, block);
}

static void open_streams(size_t n) {
    for (size_t i = 0; i < n; i++) {
        use_a_block(streams[i]);
    }
}

static void streams_closed_in_turn(size_t n) {
    for (size_t i = 0; i < n; i++) {
        gm_stream *stream;
        MUST(gm_stream_create, device, &stream);
        use_a_block(stream);
        gm_stream_release(stream);
    }
}

static void rounds_of_host_waits(size_t n) {
    for (size_t i = 0; i < 4 * n; i++) {
        fill(streams[i % n], source + i % n, 1);
        CHECK((i < 3 * n ? gm_stream_synchronize(streams[i % n], &error)
                         : gm_device_synchronize(device, &error)) == GM_OK);
    }
}

static void barriers(size_t n) {
    for (int round = 0; round < 3; round++) {
        for (size_t i = 1; i < n; i++) {
            fill(streams[i], source + i, 1);
            follow(streams[0], streams[i]);
        }
        for (size_t i = 1; i < n; i++) {
            follow(streams[i], streams[0]);
        }
    }
    MUST(gm_device_synchronize, device);
    for (size_t i = 0; i < n; i++) {
        fill(streams[i], source + i, 1);
    }
}

static void readers_of_one_range(size_t n) {
    fill(streams[0], source, 1);
    MUST(gm_device_synchronize, device);
    for (size_t i = 0; i < 3 * n; i++) {
        MUST(gm_stream_copy, streams[i % n], target + i % n, source, 1);
    }
}

static void bracketed_uses_of_one_block(size_t n) {
    gm_block *block = allocate(streams[0], 1);
    for (size_t i = 0; i < 3 * n; i++) {
        gm_stream *stream = streams[i % n];
        gm_access access = i == 0 || i >= 2 * n ? GM_ACCESS_WRITE : GM_ACCESS_READ;
        MUST(gm_block_prepare, block, stream, access);
        MUST(gm_block_name, block, stream);
        if (access == GM_ACCESS_WRITE) {
            fill(stream, block->ptr, 1);
        } else {
            MUST(gm_stream_copy, stream, target + i % n, block->ptr, 1);
        }
        MUST(gm_block_finish, block, stream, access);
    }
    MUST(gm_block_free, block);
}

static void async_frees_on_busy_streams(size_t n) {
    gm_resource *kept = pool;
    MUST(gm_async_create, device, &pool);
    open_streams(n);
    gm_resource_release(pool);
    pool = kept;
}

static void appends_after_many_readers(size_t n) {
    gm_block *copies = allocate(streams[0], n * n);
    fill(streams[0], source, n);
    MUST(gm_device_synchronize, device);
    for (size_t i = 1; i < n; i++) {
        MUST(gm_stream_copy, streams[i], copies->ptr + i * n, source, n);
        follow(streams[0], streams[i]);
    }
    for (size_t i = 0; i < n; i++) {
        fill(streams[0], source + i, 1);
    }
    MUST(gm_block_free, copies);
}

static void append(size_t n, size_t stream_count, size_t stride) {
    for (size_t i = 0; i < n; i++) {
        gm_stream *stream = streams[i % stream_count];
        follow(stream, streams[(i + stream_count - 1) % stream_count]);
        fill(stream, source + stride * i, 1);
        MUST(gm_stream_copy, stream, target, source, stride * n);
    }
}

static void appends_and_whole_reads(size_t n) {
    append(n, 1, 1);
}

static void appends_with_gaps(size_t n) {
    append(n, 1, 2);
}

static void appends_from_every_stream(size_t n) {
    append(n, n, 1);
}

static void small_reads_beside_whole_reads(size_t n) {
    fill(streams[0], source, n);
    MUST(gm_device_synchronize, device);
    for (size_t i = 0; i < n; i++) {
        MUST(gm_stream_copy, streams[0], target + n, source + i, 1);
        MUST(gm_stream_copy, streams[1], target, source, n);
    }
}

static void injections(size_t n) {
    for (size_t i = 0; i < n; i++) {
        CHECK(gm_sim_inject(device->sim, (gm_sim_injection){GM_CALL_cuMemsetD8Async, 2 * i, 1,
                                                            GM_CU_OUT_OF_MEMORY}));
    }
    for (size_t i = 0; i < 2 * n; i++) {
        CHECK((gm_stream_fill(streams[0], source, 1, 1, &error) == GM_OK) == i % 2);
    }
}

static uint64_t work_of(void (*program)(size_t), size_t n, bool simulated) {
    gm_sim_options options = gm_simulator_defaults();
    options.simulated = simulated;
    options.memory = 64 * GM_MIB;
    MUST(gm_device_open_software, &options, &device);
    MUST(gm_pool_create, device, (gm_pool_options){.limit = GM_SIZE_MAX}, &pool);
    gm_block *block = allocate(NULL, 4 * (uint64_t)MANY);
    source = block->ptr;
    target = source + 2 * (uint64_t)MANY;
    uint64_t before = blocks_run;
    for (size_t i = 0; i < n; i++) {
        MUST(gm_stream_create, device, &streams[i]);
    }
    program(n);
    MUST(gm_device_synchronize, device);
    MUST(gm_block_free, block);
    gm_resource_release(pool);
    for (size_t i = 0; i < n; i++) {
        gm_stream_release(streams[i]);
    }
    gm_device_release(device);
    return blocks_run - before;
}

static void check_growth(const char *name, void (*program)(size_t)) {
    for (int simulated = 0; simulated < 2; simulated++) {
        uint64_t few = work_of(program, FEW, simulated);
        uint64_t many = work_of(program, MANY, simulated);
        printf("%s on %s: %.1f times the work\n", name, simulated ? "sim" : "cpu",
               (double)many / (double)few);
        CHECK(few > FEW && many < MOST_GROWTH * few);
    }
}

#define CHECK_GROWTH(program) check_growth(#program, program)

int main(void) {
    CHECK_GROWTH(open_streams);
    CHECK_GROWTH(streams_closed_in_turn);
    CHECK_GROWTH(rounds_of_host_waits);
    CHECK_GROWTH(barriers);
    CHECK_GROWTH(readers_of_one_range);
    CHECK_GROWTH(bracketed_uses_of_one_block);
    CHECK_GROWTH(async_frees_on_busy_streams);
    CHECK_GROWTH(appends_and_whole_reads);
    CHECK_GROWTH(appends_after_many_readers);
    CHECK_GROWTH(appends_with_gaps);
    CHECK_GROWTH(appends_from_every_stream);
    CHECK_GROWTH(small_reads_beside_whole_reads);
    CHECK_GROWTH(injections);
    return 0;
}
