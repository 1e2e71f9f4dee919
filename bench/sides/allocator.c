/* allocator_side ALLOCATOR DETAIL (trace PATH TIMES | churn LIVE STEPS)
 *
 * Times warm allocations and frees on one stream, through thread-safe interfaces.
 *
 *   pool DEVICE          gpumem's pool on `cuda`, or on `software` with the simulator's checks off
 *   null DEVICE          logging over it, to the null sink
 *   csv FILE             logging over it on `software`, to that file
 *   cuMemAlloc DEVICE    the driver's own calls, with nothing of ours around them
 *   cuMemAllocAsync DEVICE
 *   rmm LIBRARY          RMM's pool, with the whole card as its arena
 *
 * allocator_side rmm-memory LIBRARY trace PATH ARENA: instead says whether RMM completes the trace
 * in one arena of that size, or for 0 by growing, and what it reserved. */
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

#include "base/size.h"
#include "device/call.h"
#include "device/registry.h"
#include "memory/resource.h"
#include "side.h"
#include "workload.h"

#define CARD_BYTES (80 * GM_GIB)
#define SHORTEST_SAMPLE_SECONDS 0.004

static gm_error error;
static gm_device *device;
static gm_sink *file_sink;

static void open_device(const char *name) {
    gm_sim_options options = gm_simulator_defaults();
    options.simulated = false;
    must_succeed(strcmp(name, "software") == 0 ? gm_device_open_software(&options, &device, &error)
                                               : gm_device_named(name, &device, &error),
                 &error);
}

static bool run_resource(void *resource, const workload *work, void **slots) {
    gm_block **blocks = (gm_block **)slots;
    for (const operation *next = work->operations, *end = next + work->count; next < end; next++) {
        gm_request request = {.bytes = next->bytes};
        must_succeed(next->is_free
                         ? gm_block_free(blocks[next->slot], &error)
                         : gm_resource_allocate(resource, &request, &blocks[next->slot], &error),
                     &error);
    }
    if (file_sink) {
        must_succeed(gm_sink_flush(file_sink, &error), &error);
    }
    return true;
}

static allocator open_pool(const char *device_name, gm_sink *sink) {
    open_device(device_name);
    gm_resource *pool;
    must_succeed(gm_pool_create(device, (gm_pool_options){.limit = GM_SIZE_MAX}, &pool, &error),
                 &error);
    if (sink) {
        must_succeed(gm_logging_create(pool, sink, &pool, &error), &error);
    }
    return (allocator){.state = pool, .run = run_resource};
}

/* The state is a memory pool of the driver's, or NULL for its plain calls. */
static bool run_driver(void *pool, const workload *work, void **slots) {
    const gm_driver *driver = device->driver;
    gm_cu_stream stream = device->stream.handle;
    for (const operation *next = work->operations, *end = next + work->count; next < end; next++) {
        gm_cu_ptr ptr = (gm_cu_ptr)slots[next->slot];
        gm_cu_result code;
        if (next->is_free) {
            code = pool ? driver->cuMemFreeAsync(ptr, stream) : driver->cuMemFree(ptr);
        } else {
            code = pool ? driver->cuMemAllocFromPoolAsync(&ptr, next->bytes, pool, stream)
                        : driver->cuMemAlloc(&ptr, next->bytes);
        }
        if (code != GM_CU_SUCCESS) {
            fprintf(stderr, "bench: the driver gave %s\n", gm_cu_error_name(code));
            return false;
        }
        slots[next->slot] = (void *)ptr;
    }
    return true;
}

/* The driver's pool keeps its memory, as ours does; by default it would shrink at each wait. */
static allocator open_driver(const char *device_name, bool stream_ordered) {
    open_device(device_name);
    must(device->driver->cuCtxSetCurrent(device->context) == GM_CU_SUCCESS, "cuCtxSetCurrent");
    gm_cu_pool pool = NULL;
    if (stream_ordered) {
        if (!device->has_memory_pools) {
            report_missing("the device has no memory pools");
        }
        gm_cu_pool_properties properties = {
            .type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
            .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, device->handle}};
        uint64_t keep_all = UINT64_MAX;
        must_succeed(GM_CALL(device, &error, cuMemPoolCreate, &pool, &properties), &error);
        must_succeed(GM_CALL(device, &error, cuMemPoolSetAttribute, pool,
                             GM_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all),
                     &error);
    }
    return (allocator){.state = pool, .run = run_driver};
}

static const rmm_functions *load_rmm(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    const rmm_functions *rmm = library ? dlsym(library, "rmm_side") : NULL;
    if (rmm == NULL && access(path, F_OK) == 0) {
        fprintf(stderr, "bench: %s\n", dlerror());
        report_missing("its library does not load");
    } else if (rmm == NULL) {
        report_missing("its library was not built");
    }
    return rmm;
}

static allocator open_allocator(const char *name, const char *detail) {
    if (strcmp(name, "rmm") == 0) {
        return load_rmm(detail)->open(CARD_BYTES, CARD_BYTES);
    }
    if (strcmp(name, "csv") == 0) {
        must_succeed(gm_file_sink_create(detail, GM_LOG_CSV, &file_sink, &error), &error);
        return open_pool("software", file_sink);
    }
    if (strcmp(name, "null") == 0) {
        gm_sink *sink;
        must_succeed(gm_null_sink_create(&sink, &error), &error);
        return open_pool(detail, sink);
    }
    if (strcmp(name, "pool") == 0) {
        return open_pool(detail, NULL);
    }
    return open_driver(detail, strcmp(name, "cuMemAllocAsync") == 0);
}

/* What is timed is the host's calls. The wait for the device comes after, outside the time. */
static double time_pass(allocator subject, const workload *work, void **slots) {
    double start = seconds_now();
    must(subject.run(subject.state, work, slots), "an allocation");
    double seconds = seconds_now() - start;
    if (device) {
        must_succeed(gm_device_synchronize(device, &error), &error);
    }
    return seconds;
}

static void serve(allocator subject, const workload *work, void **slots) {
    time_pass(subject, work, slots);
    double last = 0;
    while (await_request()) {
        /* The other sides have had the caches meanwhile, which matters only to a short pass. */
        if (last < 10 * SHORTEST_SAMPLE_SECONDS) {
            time_pass(subject, work, slots);
        }
        double seconds = 0;
        int passes = 0;
        for (; seconds < SHORTEST_SAMPLE_SECONDS; passes++) {
            seconds += time_pass(subject, work, slots);
        }
        last = seconds / passes;
        printf("{\"seconds\": %.9e, \"units\": %zu}\n", last, work->count);
    }
}

static void report_rmm_memory(const char *library, uint64_t arena, const workload *work,
                              void **slots) {
    const rmm_functions *rmm = load_rmm(library);
    allocator subject = rmm->open(arena, arena ? arena : CARD_BYTES);
    bool completed = subject.run(subject.state, work, slots);
    printf("{\"completed\": %s, \"reserved_bytes\": %" PRIu64 "}\n", completed ? "true" : "false",
           rmm->reserved_bytes(subject.state));
}

static void *do_nothing(void *argument) {
    return argument;
}

int main(int count, char **words) {
    must(count == 6, "reading the arguments");
    /* glibc's locks skip their atomic instructions until a process has had a second thread. */
    pthread_t thread;
    must(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0,
         "starting a thread");

    bool is_trace = strcmp(words[3], "trace") == 0;
    size_t amount = whole_number(words[5]);
    workload work = is_trace ? workload_from_trace(words[4])
                             : workload_of_churn(whole_number(words[4]), amount);
    void **slots = calloc(work.slots + 1, sizeof *slots);
    must(slots != NULL && work.count > 0, "making the work");
    if (strcmp(words[1], "rmm-memory") == 0) {
        report_rmm_memory(words[2], amount, &work, slots);
    } else {
        workload_repeat(&work, is_trace ? amount : 1);
        allocator subject = open_allocator(words[1], words[2]);
        printf("{\"version\": \"%s\"}\n", subject.version ? subject.version : "");
        serve(subject, &work, slots);
    }
    free(slots);
    free(work.operations);
    return 0;
}
