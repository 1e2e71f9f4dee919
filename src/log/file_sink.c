/* The sinks that write CSV or JSON Lines. They gather whole lines for a gm_log_file. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/process.h"
#include "log/encode.h"
#include "log/sink.h"

/* How many of the buffered records came from one writer. */
typedef struct {
    gm_drops *drops;
    uint64_t records;
} share;

typedef struct {
    gm_sink base;
    gm_log_format format;
    uint32_t epoch;
    gm_log_file *file;
    size_t batch_bytes;

    gm_lock lock; /* guards the rest */
    gm_buffer buffer;
    GM_ARRAY(share) shares;
    char path[];
} file_sink;

static void forget_buffer(file_sink *sink) {
    for (size_t i = 0; i < sink->shares.count; i++) {
        gm_drops_release(sink->shares.items[i].drops);
    }
    sink->shares.count = 0;
    sink->buffer.count = 0;
}

static void write_buffer(file_sink *sink) {
    int failure = gm_log_file_append(sink->file, (gm_text){sink->buffer.items, sink->buffer.count});
    if (failure) {
        gm_error error;
        gm_error_set_system(&error, failure, "cannot write %s", sink->path);
        uint64_t lost = 0;
        for (size_t i = 0; i < sink->shares.count; i++) {
            gm_drops_add(sink->shares.items[i].drops, sink->shares.items[i].records, error.message);
            lost += sink->shares.items[i].records;
        }
        gm_sink_note_loss(&sink->base, lost, GM_IO, gm_error_detail(&error));
    }
    forget_buffer(sink);
}

static bool count_share(file_sink *sink, gm_drops *drops) {
    for (size_t i = sink->shares.count; i-- > 0;) {
        if (sink->shares.items[i].drops == drops) {
            sink->shares.items[i].records++;
            return true;
        }
    }
    if (!GM_ARRAY_PUSH(&sink->shares, (share){drops, 1})) {
        return false;
    }
    gm_drops_retain(drops);
    return true;
}

/* In a forked child the buffer is a copy of the parent's, and the file is the parent's. */
static bool is_inherited(const file_sink *sink) {
    return sink->epoch != gm_process_epoch();
}

static void write_record(gm_sink *base, const gm_record *record, gm_drops *drops) {
    file_sink *sink = (file_sink *)base;
    if (is_inherited(sink)) {
        gm_sink_drop(base, drops, GM_IO, "a forked child cannot write to its parent's log");
        return;
    }
    size_t bound = gm_encoded_bound(record);
    gm_lock_acquire(&sink->lock);
    if (sink->buffer.count > 0 && sink->buffer.count + bound > sink->batch_bytes) {
        write_buffer(sink);
    }
    if (GM_ARRAY_RESERVE(&sink->buffer, bound) && count_share(sink, drops)) {
        char *end = sink->buffer.items + sink->buffer.count;
        end =
            sink->format == GM_LOG_CSV ? gm_encode_csv(record, end) : gm_encode_jsonl(record, end);
        assert(end <= sink->buffer.items + sink->buffer.count + bound);
        sink->buffer.count = (size_t)(end - sink->buffer.items);
    } else {
        gm_sink_drop(base, drops, GM_OUT_OF_MEMORY, "the host is out of memory");
    }
    /* A process often dies of a failure, and then this is the record that its user looks for. */
    if (record->result != GM_OK) {
        write_buffer(sink);
    }
    gm_lock_release(&sink->lock);
}

static void write_out(gm_sink *base) {
    file_sink *sink = (file_sink *)base;
    if (is_inherited(sink)) {
        return;
    }
    gm_lock_acquire(&sink->lock);
    if (sink->buffer.count > 0) {
        write_buffer(sink);
    }
    gm_lock_release(&sink->lock);
}

static void destroy(gm_sink *base) {
    file_sink *sink = (file_sink *)base;
    forget_buffer(sink);
    gm_log_file_release(sink->file);
    free(sink->buffer.items);
    free(sink->shares.items);
    free(sink);
}

static const gm_sink_type types[] = {
    [GM_LOG_CSV] = {.name = "csv",
                    .write = write_record,
                    .write_out = write_out,
                    .destroy = destroy},
    [GM_LOG_JSONL] = {.name = "jsonl",
                      .write = write_record,
                      .write_out = write_out,
                      .destroy = destroy},
};

gm_kind gm_file_sink_create(const char *path, gm_log_format format, gm_sink **out,
                            gm_error *error) {
    size_t path_bytes = strlen(path) + 1;
    file_sink *sink = calloc(1, sizeof *sink + path_bytes);
    if (sink == NULL) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind = gm_log_file_open(path, format, &sink->file, error);
    if (kind != GM_OK) {
        free(sink);
        return kind;
    }
    memcpy(sink->path, path, path_bytes);
    sink->format = format;
    sink->epoch = gm_process_epoch();
    sink->batch_bytes = gm_log_file_batch_bytes(sink->file);
    gm_sink_init(&sink->base, &types[format]);
    write_buffer(sink); /* the header */
    *out = &sink->base;
    return GM_OK;
}

bool gm_is_file_sink(const gm_sink *sink) {
    return sink->type->write == write_record;
}

const char *gm_file_sink_path(const gm_sink *sink) {
    return ((const file_sink *)sink)->path;
}
