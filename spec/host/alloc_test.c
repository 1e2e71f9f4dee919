/* gpumem_alloc.h, from a program that has no Lua: alloc_test DEVICE TRACE. On `cuda` it queues real
 * work on streams of its own, so that the stand-in driver finds any wait that is missing. */
#include <dlfcn.h>
#include <gpumem_alloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "check.h"
#include "driver/driver.h"

#define OK(call) CHECK((call) == GPUMEM_OK)
#define CUDA(name, ...) CHECK(cuda.name(__VA_ARGS__) == GM_CU_SUCCESS)
#define MIB ((size_t)1 << 20)

enum {
    THREADS = 8,
    MOST_EVENTS = 4096
};

static gm_driver cuda;
static gm_cu_context context; /* NULL on cpu and sim */
static bool is_cpu;
static gpumem_device *device;

static void open_cuda(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(library);
#define LOAD(name, symbol, ...) *(void **)&cuda.name = dlsym(library, #symbol);
    GM_DRIVER_CALLS(LOAD)
    gm_cu_device first;
    CUDA(cuDeviceGet, &first, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, first);
}

static void *new_stream(void) {
    static _Atomic uintptr_t names;
    gm_cu_stream stream = (gm_cu_stream)++names;
    if (context) {
        CUDA(cuCtxSetCurrent, context);
        CUDA(cuStreamCreate, &stream, GM_CU_STREAM_NON_BLOCKING);
    }
    return stream;
}

static void end_stream(void *stream) {
    if (context) {
        CUDA(cuStreamDestroy, stream);
    }
}

static void fill(void *pointer, size_t bytes, unsigned char byte, void *stream) {
    if (context) {
        CUDA(cuMemsetD8Async, (uintptr_t)pointer, byte, bytes, stream);
    } else if (is_cpu) {
        ((unsigned char *)pointer)[0] = ((unsigned char *)pointer)[bytes - 1] = byte;
    }
}

static void order(void *earlier, void *later) {
    gm_cu_event event;
    if (context) {
        CUDA(cuEventCreate, &event, GM_CU_EVENT_DISABLE_TIMING);
        CUDA(cuEventRecord, event, earlier);
        CUDA(cuStreamWaitEvent, later, event, 0);
        CUDA(cuEventDestroy, event);
    }
}

static gpumem_stats stats_of(gpumem_resource *resource) {
    gpumem_stats stats;
    OK(gpumem_get_stats(resource, &stats));
    return stats;
}

static size_t count_lines(const char *path) {
    FILE *file = fopen(path, "r");
    CHECK(file);
    size_t lines = 0;
    for (int byte; (byte = fgetc(file)) != EOF;) {
        lines += byte == '\n';
    }
    fclose(file);
    return lines;
}

static void bad_arguments_change_nothing(void) {
    gpumem_device *none = device;
    gpumem_resource *pool;
    gpumem_resource *other;
    CHECK(gpumem_device_open("tpu", &none) == GPUMEM_INVALID_ARGUMENT && none == NULL);
    CHECK(strstr(gpumem_last_error(), "no device is named 'tpu'"));
    CHECK(gpumem_device_open("sim", NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_pool_create(NULL, 0, &pool) == GPUMEM_INVALID_ARGUMENT && pool == NULL);
    CHECK(gpumem_budget_create(NULL, 1, &pool) == GPUMEM_INVALID_ARGUMENT);
    OK(gpumem_pool_create(device, 4 * MIB, &pool));
    CHECK(gpumem_logging_create(pool, NULL, GPUMEM_LOG_CSV, &other) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_logging_create(pool, "log", 0, &other) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_logging_create(pool, "no/such/log", GPUMEM_LOG_CSV, &other) == GPUMEM_IO);
    OK(gpumem_budget_create(pool, 100, &other));

    void *live;
    void *freed;
    void *refused = &refused;
    OK(gpumem_allocate(pool, 1000, NULL, NULL, &live));
    OK(gpumem_allocate(pool, 1000, NULL, "freed", &freed));
    CHECK((uintptr_t)live % 256 == 0);
    OK(gpumem_free(pool, freed, NULL));
    gpumem_stats before = stats_of(pool);
    void *foreign[] = {freed, (char *)live + 256, &before};
    for (size_t i = 0; i < sizeof foreign / sizeof *foreign; i++) {
        CHECK(gpumem_free(pool, foreign[i], NULL) == GPUMEM_NOT_ALLOCATED);
        CHECK(gpumem_record_use(pool, foreign[i], NULL) == GPUMEM_NOT_ALLOCATED);
    }
    CHECK(gpumem_free(other, live, NULL) == GPUMEM_NOT_ALLOCATED);
    CHECK(gpumem_free(pool, NULL, NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_free(NULL, live, NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_record_use(NULL, live, NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_allocate(pool, 0, NULL, NULL, &refused) == GPUMEM_INVALID_ARGUMENT && !refused);
    CHECK(gpumem_allocate(pool, SIZE_MAX, NULL, NULL, &refused) == GPUMEM_OUT_OF_MEMORY);
    CHECK(gpumem_allocate(pool, 1, NULL, NULL, NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_allocate(other, 101, NULL, NULL, &refused) == GPUMEM_OUT_OF_BUDGET);
    CHECK(gpumem_trim(NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_get_stats(pool, NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_resource_close(NULL) == GPUMEM_INVALID_ARGUMENT);
    CHECK(gpumem_resource_close(pool) == GPUMEM_IN_USE);
    gpumem_stats after = stats_of(pool);
    CHECK(memcmp(&before, &after, sizeof before) == 0 && after.live_bytes == 1000);

    CHECK(gpumem_allocate(pool, 4 * MIB, NULL, NULL, &refused) == GPUMEM_OUT_OF_MEMORY);
    OK(gpumem_free(pool, live, NULL));
    OK(gpumem_resource_close(pool));
    OK(gpumem_resource_close(other));
}

static void a_lost_record_is_reported(void) {
    gpumem_resource *pool;
    gpumem_resource *logged;
    void *pointer;
    OK(gpumem_pool_create(device, 0, &pool));
    OK(gpumem_logging_create(pool, "/dev/full", GPUMEM_LOG_JSONL, &logged));
    gpumem_resource *above;
    OK(gpumem_budget_create(logged, 1, &above));
    OK(gpumem_resource_close(logged));
    OK(gpumem_allocate(above, 1, NULL, NULL, &pointer));
    OK(gpumem_free(above, pointer, NULL));
    CHECK(gpumem_resource_close(above) == GPUMEM_IO);
    OK(gpumem_resource_close(pool));
}

static void a_fork_leaves_the_log_alone(void) {
    char log[] = "alloc_test_XXXXXX";
    CHECK(close(mkstemp(log)) == 0);
    gpumem_resource *pool;
    gpumem_resource *logged;
    void *pointer;
    OK(gpumem_pool_create(device, 0, &pool));
    OK(gpumem_logging_create(pool, log, GPUMEM_LOG_JSONL, &logged));
    OK(gpumem_allocate(logged, 1, NULL, NULL, &pointer));
    pid_t child = fork();
    if (child == 0) {
        exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
    OK(gpumem_free(logged, pointer, NULL));
    OK(gpumem_resource_close(logged));
    OK(gpumem_resource_close(pool));
    CHECK(count_lines(log) == 2 && unlink(log) == 0);
}

static void stacks_have_a_limit(void) {
    gpumem_resource *top;
    OK(gpumem_pool_create(device, 0, &top));
    int height = 1;
    for (gpumem_resource *next; gpumem_budget_create(top, 1, &next) == GPUMEM_OK; top = next) {
        OK(gpumem_resource_close(top));
        CHECK(++height <= 64);
    }
    OK(gpumem_resource_close(top));
    CHECK(height == 64);
}

/* Nothing orders the second stream after the first, whose fill of the same memory is queued. */
static void unused_memory_may_be_freed_on_any_stream(void) {
    gpumem_resource *pool;
    OK(gpumem_pool_create(device, 2 * MIB, &pool));
    void *streams[] = {new_stream(), new_stream()};
    for (int i = 0; i < 20; i++) {
        void *pointer;
        OK(gpumem_allocate(pool, 2 * MIB, streams[i % 2], NULL, &pointer));
        fill(pointer, 2 * MIB, 1, streams[i % 2]);
        OK(gpumem_free(pool, pointer, streams[i % 2]));
        OK(gpumem_allocate(pool, 2 * MIB, streams[i % 2], NULL, &pointer));
        OK(gpumem_free(pool, pointer, streams[1 - i % 2]));
    }
    end_stream(streams[0]);
    end_stream(streams[1]);
    OK(gpumem_resource_close(pool));
}

/* The pool has room for one block, so each stream gets the memory of one that is gone. */
static void streams_may_end_at_once(void) {
    gpumem_resource *pool;
    OK(gpumem_pool_create(device, 2 * MIB, &pool));
    for (int i = 0; i < 200; i++) {
        void *stream = new_stream();
        void *pointer;
        OK(gpumem_allocate(pool, 2 * MIB, stream, NULL, &pointer));
        fill(pointer, 2 * MIB, 1, stream);
        OK(gpumem_free(pool, pointer, stream));
        end_stream(stream);
    }
    OK(gpumem_resource_close(pool));
}

static struct {
    size_t count;
    struct {
        unsigned block;
        size_t bytes; /* 0 for a free */
    } events[MOST_EVENTS];
} trace;

static size_t load_trace(const char *path) {
    FILE *file = fopen(path, "r");
    char line[512];
    size_t allocations = 0;
    CHECK(file && fgets(line, sizeof line, file));
    while (fgets(line, sizeof line, file)) {
        char *rest = NULL;
        unsigned long block = strtoul(strchr(line, ',') + 1, &rest, 16);
        CHECK(trace.count < MOST_EVENTS && block < MOST_EVENTS);
        trace.events[trace.count].block = (unsigned)block;
        trace.events[trace.count++].bytes = line[0] == 'a' ? strtoul(rest + 1, NULL, 10) : 0;
        allocations += line[0] == 'a';
    }
    fclose(file);
    return allocations;
}

typedef struct {
    gpumem_resource *memory;
    unsigned number;
    gm_random random;
    void *streams[2];
    void *pointers[MOST_EVENTS];
    size_t sizes[MOST_EVENTS];
} player;

/* Its last use and its free are each on the stream that allocated it, or on another. */
static void free_block(player *self, unsigned block) {
    unsigned char *pointer = self->pointers[block];
    size_t bytes = self->sizes[block];
    CHECK(!is_cpu || (pointer[0] == block % 256 && pointer[bytes - 1] == block % 256));
    void *user = self->streams[gm_random_below(&self->random, 2)];
    void *freer = self->streams[gm_random_below(&self->random, 2)];
    if (user != self->streams[0]) {
        order(self->streams[0], user);
    }
    fill(pointer, bytes, 0, user);
    if (user != freer) {
        OK(gpumem_record_use(self->memory, pointer, user));
    }
    OK(gpumem_free(self->memory, pointer, freer));
    self->pointers[block] = NULL;
}

/* Replays the blocks that fall to this thread. */
static void *play(void *argument) {
    player *self = argument;
    self->streams[0] = new_stream();
    self->streams[1] = new_stream();
    for (size_t i = 0; i < trace.count; i++) {
        unsigned block = trace.events[i].block;
        size_t bytes = trace.events[i].bytes;
        if (block % THREADS == self->number && bytes == 0) {
            free_block(self, block);
        } else if (block % THREADS == self->number) {
            OK(gpumem_allocate(self->memory, bytes, self->streams[0], "replayed",
                               &self->pointers[block]));
            self->sizes[block] = bytes;
            fill(self->pointers[block], bytes, (unsigned char)block, self->streams[0]);
        }
        if (i % 1000 == 100 * (size_t)self->number) {
            OK(gpumem_trim(self->memory));
        }
    }
    for (unsigned block = 0; block < MOST_EVENTS; block++) {
        if (self->pointers[block]) {
            free_block(self, block);
        }
    }
    end_stream(self->streams[0]);
    end_stream(self->streams[1]);
    return NULL;
}

static void threads_replay_a_trace(const char *path) {
    static player players[THREADS];
    size_t allocations = load_trace(path);
    char log[] = "alloc_test_XXXXXX";
    CHECK(close(mkstemp(log)) == 0);
    gpumem_resource *layers[3];
    OK(gpumem_pool_create(device, 0, &layers[0]));
    OK(gpumem_budget_create(layers[0], SIZE_MAX, &layers[1]));
    OK(gpumem_logging_create(layers[1], log, GPUMEM_LOG_CSV, &layers[2]));
    OK(gpumem_resource_close(layers[0]));
    OK(gpumem_resource_close(layers[1]));
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        players[i] = (player){.memory = layers[2], .number = i, .random = {i + 1}};
        CHECK(pthread_create(&threads[i], NULL, play, &players[i]) == 0);
    }
    for (unsigned i = 0; i < THREADS; i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
    OK(gpumem_trim(layers[2]));
    gpumem_stats stats = stats_of(layers[2]);
    CHECK(allocations > 1000 && stats.allocations == allocations && stats.failures == 0);
    CHECK(stats.live_blocks == 0 && stats.pending_bytes == 0 && stats.reserved_bytes == 0);
    OK(gpumem_resource_close(layers[2]));
    CHECK(count_lines(log) > 2 * allocations && unlink(log) == 0);
}

int main(int count, char **arguments) {
    CHECK(count == 3 && dlsym(RTLD_DEFAULT, "lua_pushnil") == NULL);
    CHECK(strcmp(gpumem_last_error(), "") == 0);
    OK(gpumem_device_open(arguments[1], &device));
    is_cpu = strcmp(arguments[1], "cpu") == 0;
    if (strcmp(arguments[1], "cuda") == 0) {
        open_cuda();
    }
    bad_arguments_change_nothing();
    a_lost_record_is_reported();
    a_fork_leaves_the_log_alone();
    stacks_have_a_limit();
    unused_memory_may_be_freed_on_any_stream();
    streams_may_end_at_once();
    threads_replay_a_trace(arguments[2]);
    return 0;
}
