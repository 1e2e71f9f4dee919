/* The sinks that write CSV or JSON Lines. A buffer goes to the file whole or not at all, so even
 * a full disk leaves only whole lines. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/lock.h"
#include "base/process.h"
#include "log/encode.h"
#include "log/sink.h"

enum {
    BUFFER_BYTES = 64 * 1024
};

/* How many of the buffered records came from one writer. */
typedef struct {
    gm_drops *drops;
    uint64_t records;
} share;

typedef struct file_sink {
    gm_sink base;
    struct file_sink *next; /* in open_sinks */
    gm_log_format format;
    uint32_t epoch;
    int file;

    gm_lock lock; /* guards the rest */
    gm_buffer buffer;
    gm_csv_stamp stamp;
    GM_ARRAY(share) shares;
    off_t file_bytes;
    gm_error failure; /* not yet reported by a flush */
    char path[];
} file_sink;

/* For the flush at exit. This lock is taken before a sink's. */
static pthread_mutex_t open_sinks_lock = PTHREAD_MUTEX_INITIALIZER;
static file_sink *open_sinks;

static int append(file_sink *sink, const char *data, size_t length) {
    int number = gm_write_all_without_signals(sink->file, GM_IN_TURN, data, length);
    if (number == 0) {
        sink->file_bytes += (off_t)length;
    } else if (ftruncate(sink->file, sink->file_bytes) == 0) {
        lseek(sink->file, sink->file_bytes, SEEK_SET);
    }
    return number;
}

static void write_buffer(file_sink *sink) {
    int number = 0;
    /* In a forked child the buffer is a copy of the parent's, and the file is the parent's. */
    if (sink->epoch != gm_process_epoch()) {
        number = EPERM;
    } else if (sink->format == GM_LOG_CSV && sink->file_bytes == 0) {
        number = append(sink, GM_CSV_HEADER, sizeof GM_CSV_HEADER - 1);
    }
    if (number == 0) {
        number = append(sink, sink->buffer.items, sink->buffer.count);
    }
    if (number != 0) {
        gm_error_set_system(&sink->failure, number, "cannot write %s", sink->path);
    }
    for (size_t i = 0; i < sink->shares.count; i++) {
        if (number != 0) {
            gm_drops_add(sink->shares.items[i].drops, sink->shares.items[i].records,
                         sink->failure.message);
        }
        gm_drops_release(sink->shares.items[i].drops);
    }
    sink->shares.count = 0;
    sink->buffer.count = 0;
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

static void write_record(gm_sink *base, const gm_record *record, gm_drops *drops) {
    file_sink *sink = (file_sink *)base;
    gm_lock_acquire(&sink->lock);
    if (GM_ARRAY_RESERVE(&sink->buffer, gm_encoded_bound(record)) && count_share(sink, drops)) {
        char *end = sink->buffer.items + sink->buffer.count;
        end = sink->format == GM_LOG_CSV ? gm_encode_csv(record, &sink->stamp, end)
                                         : gm_encode_jsonl(record, end);
        sink->buffer.count = (size_t)(end - sink->buffer.items);
    } else {
        gm_drops_add(drops, 1, "the host is out of memory");
    }
    if (sink->buffer.count >= BUFFER_BYTES) {
        write_buffer(sink);
    }
    gm_lock_release(&sink->lock);
}

static void settle(gm_sink *base) {
    file_sink *sink = (file_sink *)base;
    gm_lock_acquire(&sink->lock);
    write_buffer(sink);
    gm_lock_release(&sink->lock);
}

static void destroy(gm_sink *base) {
    file_sink *sink = (file_sink *)base;
    pthread_mutex_lock(&open_sinks_lock);
    file_sink **link = &open_sinks;
    while (*link != sink) {
        link = &(*link)->next;
    }
    *link = sink->next;
    pthread_mutex_unlock(&open_sinks_lock);

    write_buffer(sink);
    close(sink->file);
    free(sink->buffer.items);
    free(sink->shares.items);
    free(sink);
}

/* os.exit runs no finalizer. In a forked child, a thread that no longer exists may hold a lock. */
__attribute__((destructor)) static void flush_at_exit(void) {
    if (gm_process_epoch() == 0) {
        pthread_mutex_lock(&open_sinks_lock);
    } else if (pthread_mutex_trylock(&open_sinks_lock) != 0) {
        return;
    }
    for (file_sink *sink = open_sinks; sink; sink = sink->next) {
        if (sink->epoch == gm_process_epoch()) {
            settle(&sink->base);
        }
    }
    pthread_mutex_unlock(&open_sinks_lock);
}

static const gm_sink_type types[] = {
    [GM_LOG_CSV] = {.name = "csv", .write = write_record, .settle = settle, .destroy = destroy},
    [GM_LOG_JSONL] = {.name = "jsonl", .write = write_record, .settle = settle, .destroy = destroy},
};

gm_kind gm_file_sink_create(const char *path, gm_log_format format, gm_sink **out,
                            gm_error *error) {
    size_t path_bytes = strlen(path) + 1;
    file_sink *sink = calloc(1, sizeof *sink + path_bytes);
    if (sink == NULL) {
        return gm_fail_host_memory(error);
    }
    sink->file = gm_open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (sink->file < 0) {
        int number = errno;
        free(sink);
        return gm_fail_system(error, number, "cannot create %s", path);
    }
    gm_sink_init(&sink->base, &types[format]);
    memcpy(sink->path, path, path_bytes);
    sink->format = format;
    sink->epoch = gm_process_epoch();
    write_buffer(sink);

    pthread_mutex_lock(&open_sinks_lock);
    sink->next = open_sinks;
    open_sinks = sink;
    pthread_mutex_unlock(&open_sinks_lock);
    *out = &sink->base;
    return GM_OK;
}

bool gm_is_file_sink(const gm_sink *sink) {
    return sink->type->write == write_record;
}

const char *gm_file_sink_path(const gm_sink *sink) {
    return ((const file_sink *)sink)->path;
}

gm_kind gm_file_sink_flush(gm_sink *base, gm_error *error) {
    file_sink *sink = (file_sink *)base;
    gm_lock_acquire(&sink->lock);
    write_buffer(sink);
    gm_kind kind = sink->failure.kind;
    if (kind != GM_OK) {
        *error = sink->failure;
        sink->failure.kind = GM_OK;
    }
    gm_lock_release(&sink->lock);
    return kind;
}
