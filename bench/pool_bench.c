/* pool_bench [TRACE...]: nanoseconds for one warm allocate or free, through the thread-safe C
 * interface on the software driver with its checks off. Each figure is the median of many passes
 * over the work. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/size.h"
#include "memory/resource.h"
#include "samples.h"
#include "trace/trace.h"

enum {
    PASSES = 41
};

/* Allocates into the slot, or frees it if `bytes` is 0. */
typedef struct {
    uint64_t bytes;
    size_t slot;
} operation;

typedef struct {
    GM_ARRAY(operation) operations;
    size_t slots;
} workload;

static gm_error error;

static void must(bool succeeded) {
    if (!succeeded) {
        fprintf(stderr, "pool_bench: %s\n", error.kind ? error.message : "out of memory");
        exit(1);
    }
}

static void add(workload *work, uint64_t bytes, size_t slot) {
    must(GM_ARRAY_PUSH(&work->operations, (operation){bytes, slot}));
}

static workload from_trace(const char *path) {
    gm_trace *trace;
    must(gm_trace_load(path, GM_TRACE_BUSIEST_GPU, &trace, &error) == GM_OK);
    workload work = {.slots = trace->blocks.count};
    bool *freed = calloc(work.slots + 1, sizeof *freed);
    must(freed != NULL);
    for (size_t i = 0; i < trace->events.count; i++) {
        gm_trace_event event = trace->events.items[i];
        freed[event.block] = event.is_free;
        add(&work, event.is_free ? 0 : trace->blocks.items[event.block].bytes, event.block);
    }
    for (size_t slot = 0; slot < work.slots; slot++) {
        if (!freed[slot]) {
            add(&work, 0, slot);
        }
    }
    free(freed);
    gm_trace_release(trace);
    return work;
}

/* Keeps `live` blocks of up to 256 KiB, replacing one at random at each step. */
static workload steady_churn(size_t live) {
    workload work = {.slots = live};
    gm_random random = {1};
    for (size_t step = 0; step < live + gm_max(50000, 2 * live); step++) {
        size_t slot = step < live ? step : gm_random_below(&random, live);
        if (step >= live) {
            add(&work, 0, slot);
        }
        add(&work, 1 + gm_random_below(&random, 256 * GM_KIB), slot);
    }
    for (size_t slot = 0; slot < live; slot++) {
        add(&work, 0, slot);
    }
    return work;
}

static double time_pass(const workload *work, gm_resource *resource, gm_block **slots) {
    uint64_t start = gm_clock_steady();
    for (size_t i = 0; i < work->operations.count; i++) {
        operation next = work->operations.items[i];
        gm_request request = {.bytes = next.bytes};
        must((next.bytes ? gm_resource_allocate(resource, &request, &slots[next.slot], &error)
                         : gm_block_free(slots[next.slot], &error)) == GM_OK);
    }
    return (double)(gm_clock_steady() - start) / (double)work->operations.count;
}

static void measure(const workload *work, gm_resource *resource) {
    gm_block **slots = calloc(work->slots + 1, sizeof(gm_block *));
    must(slots != NULL);
    double times[PASSES];
    time_pass(work, resource, slots);
    for (size_t pass = 0; pass < PASSES; pass++) {
        times[pass] = time_pass(work, resource, slots);
    }
    double median = sort_for_median(times, PASSES);
    printf(" %7.1f (%5.1f-%5.1f)", median, times[PASSES / 4], times[3 * PASSES / 4]);
    free(slots);
}

static void measure_logged(const workload *work, gm_resource *pool, gm_sink *sink) {
    gm_resource *logging;
    must(gm_logging_create(pool, sink, &logging, &error) == GM_OK);
    measure(work, logging);
    gm_resource_release(logging);
    gm_sink_release(sink);
}

static void report(const char *name, workload work) {
    gm_sim_options options = gm_simulator_defaults();
    options.simulated = false;
    gm_device *device;
    gm_resource *pool;
    gm_sink *sink;
    must(gm_device_open_software(&options, &device, &error) == GM_OK);
    must(gm_pool_create(device, (gm_pool_options){GM_SIZE_MAX, 0}, &pool, &error) == GM_OK);
    printf("%-24s %10zu", name, work.operations.count);
    measure(&work, pool);
    must(gm_null_sink_create(&sink, &error) == GM_OK);
    measure_logged(&work, pool, sink);
    printf("\n");
    gm_resource_release(pool);
    gm_device_release(device);
    free(work.operations.items);
}

static void *do_nothing(void *argument) {
    return argument;
}

int main(int count, char **words) {
    /* glibc's locks skip their atomic instructions until a process has had a second thread. */
    pthread_t thread;
    must(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);

    printf("ns an operation: median (quartiles)\n%-24s %10s %21s %21s\n", "work", "operations",
           "pool", "logged to null");
    for (int i = 1; i < count; i++) {
        const char *slash = strrchr(words[i], '/');
        report(slash ? slash + 1 : words[i], from_trace(words[i]));
    }
    for (size_t live = 100; live <= 100000; live *= 10) {
        char name[32];
        snprintf(name, sizeof name, "%zu live blocks", live);
        report(name, steady_churn(live));
    }
    return 0;
}
