/* The sinks that keep records in memory: all of them, or a ring of the newest. */
#include <pthread.h>
#include <stdlib.h>

#include "base/array.h"
#include "log/sink.h"

typedef struct {
    gm_sink base;
    gm_memory_sink_options options;
    pthread_mutex_t lock;
    GM_ARRAY(gm_record *) records;
    size_t oldest; /* the next to be replaced, once a ring is full */
} memory_sink;

static void keep(gm_sink *base, const gm_record *record, gm_drops *drops) {
    memory_sink *sink = (memory_sink *)base;
    gm_record *copy = gm_record_duplicate(record);
    gm_record *unwanted = NULL;
    bool kept = copy != NULL;
    pthread_mutex_lock(&sink->lock);
    bool is_full = sink->options.capacity > 0 && sink->records.count == sink->options.capacity;
    if (is_full && sink->options.keeps_oldest) {
        unwanted = copy;
    } else if (kept && is_full) {
        unwanted = sink->records.items[sink->oldest];
        sink->records.items[sink->oldest] = copy;
        sink->oldest = (sink->oldest + 1) % sink->records.count;
    } else if (kept && !GM_ARRAY_PUSH(&sink->records, copy)) {
        unwanted = copy;
        kept = false;
    }
    pthread_mutex_unlock(&sink->lock);
    free(unwanted);
    if (!kept) {
        gm_sink_drop(base, drops, GM_OUT_OF_MEMORY, "the host is out of memory");
    }
}

static void destroy(gm_sink *base) {
    memory_sink *sink = (memory_sink *)base;
    gm_memory_sink_clear(base);
    pthread_mutex_destroy(&sink->lock);
    free(sink);
}

static const gm_sink_type memory_type = {.name = "memory", .write = keep, .destroy = destroy};
static const gm_sink_type ring_type = {.name = "ring", .write = keep, .destroy = destroy};

gm_kind gm_memory_sink_create(gm_memory_sink_options options, gm_sink **out, gm_error *error) {
    memory_sink *sink = calloc(1, sizeof *sink);
    if (sink == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_sink_init(&sink->base, options.capacity > 0 ? &ring_type : &memory_type);
    pthread_mutex_init(&sink->lock, NULL);
    sink->options = options;
    *out = &sink->base;
    return GM_OK;
}

bool gm_is_memory_sink(const gm_sink *sink) {
    return sink->type->write == keep;
}

size_t gm_memory_sink_count(gm_sink *base) {
    memory_sink *sink = (memory_sink *)base;
    pthread_mutex_lock(&sink->lock);
    size_t count = sink->records.count;
    pthread_mutex_unlock(&sink->lock);
    return count;
}

void gm_memory_sink_clear(gm_sink *base) {
    memory_sink *sink = (memory_sink *)base;
    pthread_mutex_lock(&sink->lock);
    for (size_t i = 0; i < sink->records.count; i++) {
        free(sink->records.items[i]);
    }
    free(sink->records.items);
    sink->records = (__typeof__(sink->records)){0};
    sink->oldest = 0;
    pthread_mutex_unlock(&sink->lock);
}

static gm_record *copy_records(const memory_sink *sink) {
    size_t count = sink->records.count;
    size_t bytes = count * sizeof(gm_record);
    for (size_t i = 0; i < count; i++) {
        bytes += gm_record_text_bytes(sink->records.items[i]);
    }
    gm_record *copies = malloc(bytes + 1);
    if (copies) {
        char *room = (char *)(copies + count);
        for (size_t i = 0; i < count; i++) {
            copies[i] = *sink->records.items[i];
            room = gm_record_move_texts(&copies[i], room);
        }
    }
    return copies;
}

static int by_counter(const void *left, const void *right) {
    uint64_t a = ((const gm_record *)left)->order_counter;
    uint64_t b = ((const gm_record *)right)->order_counter;
    return (a > b) - (a < b);
}

gm_kind gm_memory_sink_snapshot(gm_sink *base, gm_record **records, size_t *count,
                                gm_error *error) {
    memory_sink *sink = (memory_sink *)base;
    pthread_mutex_lock(&sink->lock);
    *records = copy_records(sink);
    *count = sink->records.count;
    pthread_mutex_unlock(&sink->lock);
    if (*records == NULL) {
        return gm_fail_host_memory(error);
    }
    qsort(*records, *count, sizeof(gm_record), by_counter);
    return GM_OK;
}
