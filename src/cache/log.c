#include "cache/log.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/size.h"

enum {
    SHORT_READ = 512,
    LONG_READ = 256 * 1024,
    BATCH_RECORDS = 32,
    LARGEST_KEPT_BUFFER = 4 * 1024 * 1024
};

static gm_kind read_file(const void *file, uint64_t offset, void *data, size_t *length,
                         gm_error *error) {
    return gm_shared_file_read(file, offset, data, length, error);
}

gm_kind gm_cache_log_open(gm_cache_log *log, const char *path, uint64_t timeout_nanos,
                          gm_error *error) {
    *log = (gm_cache_log){.reader = {.read = read_file, .source = &log->file}};
    log->nonces.state = gm_mix(gm_clock_wall()) ^ gm_mix((uintptr_t)log) ^ (uint64_t)getpid();
    log->hash_seed = gm_random_next(&log->nonces);
    return gm_shared_file_open(&log->file, path, timeout_nanos, error);
}

void gm_cache_log_close(gm_cache_log *log) {
    gm_shared_file_close(&log->file);
    gm_map_free(&log->index);
    free(log->reader.window.items);
    free(log->scratch.items);
}

const gm_error *gm_cache_log_trouble(const gm_cache_log *log) {
    if (log->refusal.kind != GM_OK) {
        return &log->refusal;
    }
    return log->file.trouble.kind != GM_OK ? &log->file.trouble : NULL;
}

uint64_t gm_cache_log_hash(const gm_cache_log *log, gm_text key) {
    return gm_hash(key, log->hash_seed);
}

/* Empties the buffer, and lets go of what one huge value made it take. */
static gm_buffer *reuse(gm_buffer *buffer) {
    if (buffer->capacity > LARGEST_KEPT_BUFFER) {
        free(buffer->items);
        *buffer = (gm_buffer){0};
    }
    buffer->count = 0;
    return buffer;
}

gm_cache_reader *gm_cache_log_reader(gm_cache_log *log, size_t read_ahead) {
    reuse(&log->reader.window);
    log->reader.size = log->file.size;
    log->reader.read_ahead = read_ahead;
    return &log->reader;
}

static void restart(gm_cache_log *log) {
    gm_map_free(&log->index);
    log->cursor = gm_cursor_start(&log->file);
    log->restarts++;
}

/* Where the header is in doubt, a record with a good checksum shows that the file is ours. */
static gm_kind confirm_header(gm_cache_log *log, gm_header_verdict *verdict, gm_error *error) {
    bool is_ours = false;
    if (*verdict == GM_HEADER_PERHAPS_OURS) {
        GM_TRY(gm_cache_starts_whole(gm_cache_log_reader(log, SHORT_READ), &is_ours, error));
    }
    /* A put that raced with the emptying of the file leaves zeros, and so can a power cut. */
    if (!is_ours && (*verdict == GM_HEADER_PERHAPS_OURS || *verdict == GM_HEADER_ZEROS)) {
        GM_TRY(gm_cache_ends_whole(gm_cache_log_reader(log, SHORT_READ), &is_ours, error));
    }
    *verdict = is_ours ? GM_HEADER_OURS : *verdict;
    return GM_OK;
}

/* Sets the refusal, and says whether records of ours may follow the header. Under the lock, it
 * mends a damaged header. */
static gm_kind read_header(gm_cache_log *log, bool *has_records, gm_error *error) {
    char start[sizeof "gpumemkv" + sizeof(uint32_t) - 1];
    size_t length = gm_min(sizeof start, log->file.size);
    GM_TRY(gm_shared_file_read(&log->file, 0, start, &length, error));
    uint32_t version = 0;
    gm_header_verdict verdict = gm_cache_judge_header((gm_text){start, length}, &version);
    GM_TRY(confirm_header(log, &verdict, error));
    *has_records = verdict == GM_HEADER_OURS || verdict == GM_HEADER_PERHAPS_OURS;
    if (verdict == GM_HEADER_OURS && memcmp(start, GM_CACHE_HEADER.data, sizeof start) != 0 &&
        gm_shared_file_is_locked(&log->file) && log->file.trouble.kind == GM_OK) {
        GM_TRY(gm_shared_file_patch(&log->file, 0, GM_CACHE_HEADER, error));
    }
    log->refusal.kind = GM_OK;
    if (verdict == GM_HEADER_FOREIGN || verdict == GM_HEADER_ZEROS) {
        gm_error_set(&log->refusal, GM_CORRUPT, "%s is not a gpumem cache", log->file.path);
    } else if (verdict == GM_HEADER_PERHAPS_OURS || verdict == GM_HEADER_OTHER_VERSION) {
        gm_error_set(&log->refusal, GM_UNSUPPORTED,
                     "%s is a cache of format version %u, and this gpumem writes version 1",
                     log->file.path, version);
    }
    return GM_OK;
}

/* Indexes the next few records, or on a failure none of them. */
static gm_kind index_batch(gm_cache_log *log, gm_cache_reader *reader, bool *is_last,
                           gm_error *error) {
    gm_map_entry batch[BATCH_RECORDS];
    size_t count = 0;
    gm_cursor cursor = log->cursor;
    while (count < BATCH_RECORDS && cursor.offset < reader->size) {
        gm_cache_record record;
        GM_TRY(gm_cache_read_next(reader, cursor.offset, &record, error));
        if (record.whole.data == NULL) {
            break;
        }
        batch[count++] =
            (gm_map_entry){.key = gm_cache_log_hash(log, record.key), .number = record.offset};
        /* Its checksum covers a random nonce, so those few bytes are witness enough. */
        size_t skipped = record.whole.length - GM_CACHE_TAIL_BYTES;
        gm_cursor_pass(&cursor, record.offset + skipped,
                       (gm_text){record.whole.data + skipped, GM_CACHE_TAIL_BYTES});
    }
    if (!gm_map_set_numbers(&log->index, batch, count)) {
        return gm_fail_host_memory(error);
    }
    log->cursor = cursor;
    *is_last = count < BATCH_RECORDS;
    return GM_OK;
}

static gm_kind index_records(gm_cache_log *log, gm_error *error) {
    gm_cache_reader *reader = gm_cache_log_reader(log, LONG_READ);
    for (bool is_last = false; !is_last;) {
        GM_TRY(index_batch(log, reader, &is_last, error));
    }
    return GM_OK;
}

gm_kind gm_cache_log_catch_up(gm_cache_log *log, gm_error *error) {
    bool has_records;
    GM_TRY(read_header(log, &has_records, error));
    if (!has_records || !gm_cursor_holds(&log->cursor, &log->file)) {
        restart(log);
    }
    if (!has_records) {
        return GM_OK;
    }
    log->cursor.offset = gm_max(log->cursor.offset, GM_CACHE_HEADER.length);
    return index_records(log, error);
}

static gm_kind read_indexed(gm_cache_log *log, uint64_t hash, gm_cache_record *record, bool *stale,
                            gm_error *error) {
    const gm_map_entry *entry = gm_map_find(&log->index, hash);
    *record = (gm_cache_record){0};
    if (entry) {
        GM_TRY(
            gm_cache_read_at(gm_cache_log_reader(log, SHORT_READ), entry->number, record, error));
    }
    *stale = entry && (!record->whole.data || gm_cache_log_hash(log, record->key) != hash);
    if (*stale) {
        *record = (gm_cache_record){0};
    }
    return GM_OK;
}

gm_kind gm_cache_log_find(gm_cache_log *log, uint64_t hash, gm_cache_record *record,
                          gm_error *error) {
    bool stale;
    GM_TRY(read_indexed(log, hash, record, &stale, error));
    if (!stale) {
        return GM_OK;
    }
    /* The file has changed under the index, which is then not to be trusted for any key. */
    gm_shared_file_look(&log->file, false);
    restart(log);
    GM_TRY(gm_cache_log_catch_up(log, error));
    return read_indexed(log, hash, record, &stale, error);
}

gm_kind gm_cache_log_check_writable(const gm_cache_log *log, gm_error *error) {
    const gm_error *trouble = gm_cache_log_trouble(log);
    if (trouble) {
        *error = *trouble;
    }
    return trouble ? trouble->kind : GM_OK;
}

/* Under the lock, makes the file end where a record may start. A whole last record is proof enough
 * of that, so a put does not have to read what others have put. */
static gm_kind repair(gm_cache_log *log, gm_error *error) {
    bool whole;
    GM_TRY(read_header(log, &whole, error));
    GM_TRY(gm_cache_log_check_writable(log, error));
    if (whole) {
        GM_TRY(gm_cache_ends_whole(gm_cache_log_reader(log, SHORT_READ), &whole, error));
    }
    if (whole) {
        return GM_OK;
    }
    GM_TRY(gm_cache_log_catch_up(log, error));
    GM_TRY(gm_cache_log_check_writable(log, error));
    if (log->file.size > log->cursor.offset) {
        GM_TRY(gm_shared_file_cut(&log->file, log->cursor.offset, error));
    }
    return GM_OK;
}

static gm_kind append_locked(gm_cache_log *log, gm_text key, gm_text value, gm_error *error) {
    GM_TRY(repair(log, error));
    gm_buffer *bytes = reuse(&log->scratch);
    gm_text header = log->file.size == 0 ? GM_CACHE_HEADER : GM_TEXT("");
    uint32_t nonce = (uint32_t)gm_random_next(&log->nonces);
    if (!gm_buffer_append(bytes, header.data, header.length) ||
        !gm_cache_encode(bytes, log->file.size + header.length, nonce, key, value)) {
        return gm_fail_host_memory(error);
    }
    return gm_shared_file_append(&log->file, (gm_text){bytes->items, bytes->count}, error);
}

gm_kind gm_cache_log_append(gm_cache_log *log, gm_text key, gm_text value, gm_error *error) {
    /* Waiting for the lock of a file that we may not write would be time lost. */
    if (gm_cache_log_trouble(log)) {
        gm_shared_file_look(&log->file, true);
        GM_TRY(gm_cache_log_catch_up(log, error));
        GM_TRY(gm_cache_log_check_writable(log, error));
    }
    GM_TRY(gm_shared_file_lock(&log->file, error));
    gm_kind kind = append_locked(log, key, value, error);
    gm_shared_file_unlock(&log->file);
    return kind;
}

static int by_offset(const void *left, const void *right) {
    uint64_t a = ((const gm_map_entry *)left)->number;
    uint64_t b = ((const gm_map_entry *)right)->number;
    return (a > b) - (a < b);
}

gm_map_entry *gm_cache_log_entries(const gm_cache_log *log, uint64_t from, size_t *count) {
    *count = 0;
    gm_map_entry *entries = malloc((log->index.count + 1) * sizeof *entries);
    if (entries) {
        for (gm_map_entry *entry = NULL; (entry = gm_map_next(&log->index, entry));) {
            if (entry->number >= from) {
                entries[(*count)++] = *entry;
            }
        }
        qsort(entries, *count, sizeof *entries, by_offset);
    }
    return entries;
}
