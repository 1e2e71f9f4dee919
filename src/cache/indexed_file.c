#include "cache/indexed_file.h"

#include <assert.h>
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

gm_kind gm_indexed_file_open(gm_indexed_file *indexed, const char *path, uint64_t timeout_nanos,
                             gm_error *error) {
    *indexed = (gm_indexed_file){.reader = {.read = read_file, .source = &indexed->file}};
    indexed->nonces.state =
        gm_mix(gm_clock_wall()) ^ gm_mix((uintptr_t)indexed) ^ (uint64_t)getpid();
    indexed->hash_seed = gm_random_next(&indexed->nonces);
    return gm_shared_file_open(&indexed->file, path, timeout_nanos, error);
}

void gm_indexed_file_close(gm_indexed_file *indexed) {
    gm_shared_file_close(&indexed->file);
    gm_map_free(&indexed->index);
    free(indexed->reader.window.items);
    free(indexed->scratch.items);
}

const gm_error *gm_indexed_file_write_error(const gm_indexed_file *indexed) {
    if (indexed->header_error.kind != GM_OK) {
        return &indexed->header_error;
    }
    return indexed->file.write_error.kind != GM_OK ? &indexed->file.write_error : NULL;
}

uint64_t gm_indexed_file_hash(const gm_indexed_file *indexed, gm_text key) {
    return gm_hash(key, indexed->hash_seed);
}

/* Empties the buffer, and frees it if a huge value has made it large. */
static gm_buffer *reuse(gm_buffer *buffer) {
    if (buffer->capacity > LARGEST_KEPT_BUFFER) {
        free(buffer->items);
        *buffer = (gm_buffer){0};
    }
    buffer->count = 0;
    return buffer;
}

gm_cache_reader *gm_indexed_file_reader(gm_indexed_file *indexed, size_t read_ahead) {
    reuse(&indexed->reader.window);
    indexed->reader.size = indexed->file.size;
    indexed->reader.read_ahead = read_ahead;
    return &indexed->reader;
}

static void restart(gm_indexed_file *indexed) {
    gm_map_free(&indexed->index);
    indexed->cursor = gm_cursor_start(&indexed->file);
    indexed->restarts++;
}

/* Where the header is in doubt, a record with a good checksum shows that the file is ours. */
static gm_kind confirm_header(gm_indexed_file *indexed, gm_header_kind *verdict, gm_error *error) {
    bool is_ours = false;
    if (*verdict == GM_HEADER_PERHAPS_OURS) {
        GM_TRY(gm_cache_starts_whole(gm_indexed_file_reader(indexed, SHORT_READ), &is_ours, error));
    }
    /* A put that raced with the emptying of the file leaves zeros, and so can a power cut. */
    if (!is_ours && (*verdict == GM_HEADER_PERHAPS_OURS || *verdict == GM_HEADER_ZEROS)) {
        GM_TRY(gm_cache_ends_whole(gm_indexed_file_reader(indexed, SHORT_READ), &is_ours, error));
    }
    *verdict = is_ours ? GM_HEADER_OURS : *verdict;
    return GM_OK;
}

/* Sets `header_error`, and whether records in our format may follow the header. If the lock is
 * held, it also repairs a damaged header. */
static gm_kind read_header(gm_indexed_file *indexed, bool *has_records, gm_error *error) {
    char start[sizeof "gpumemkv" + sizeof(uint32_t) - 1];
    size_t length = gm_min(sizeof start, indexed->file.size);
    GM_TRY(gm_shared_file_read(&indexed->file, 0, start, &length, error));
    uint32_t version = 0;
    gm_header_kind verdict = gm_cache_classify_header((gm_text){start, length}, &version);
    GM_TRY(confirm_header(indexed, &verdict, error));
    *has_records = verdict == GM_HEADER_OURS || verdict == GM_HEADER_PERHAPS_OURS;
    if (verdict == GM_HEADER_OURS && memcmp(start, GM_CACHE_HEADER.data, sizeof start) != 0 &&
        gm_shared_file_is_locked(&indexed->file) && indexed->file.write_error.kind == GM_OK) {
        GM_TRY(gm_shared_file_patch(&indexed->file, 0, GM_CACHE_HEADER, error));
    }
    indexed->header_error.kind = GM_OK;
    if (verdict == GM_HEADER_FOREIGN || verdict == GM_HEADER_ZEROS) {
        gm_error_set(&indexed->header_error, GM_CORRUPT, "%s is not a gpumem cache",
                     indexed->file.path);
    } else if (verdict == GM_HEADER_PERHAPS_OURS || verdict == GM_HEADER_OTHER_VERSION) {
        gm_error_set(&indexed->header_error, GM_UNSUPPORTED,
                     "%s is a cache of format version %u, and this gpumem writes version 1",
                     indexed->file.path, version);
    }
    return GM_OK;
}

/* Indexes the next few records, or on a failure none of them. */
static gm_kind index_batch(gm_indexed_file *indexed, gm_cache_reader *reader, bool *is_last,
                           gm_error *error) {
    gm_map_entry batch[BATCH_RECORDS];
    size_t count = 0;
    gm_cursor cursor = indexed->cursor;
    while (count < BATCH_RECORDS && cursor.offset < reader->size) {
        gm_cache_record record;
        GM_TRY(gm_cache_read_next(reader, cursor.offset, &record, error));
        if (record.whole.data == NULL) {
            break;
        }
        batch[count++] = (gm_map_entry){.key = gm_indexed_file_hash(indexed, record.key),
                                        .number = record.offset};
        /* The record's checksum covers a random nonce, so its tail is enough to identify it. */
        size_t skipped = record.whole.length - GM_CACHE_TAIL_BYTES;
        gm_cursor_advance(&cursor, record.offset + skipped,
                          (gm_text){record.whole.data + skipped, GM_CACHE_TAIL_BYTES});
    }
    if (!gm_map_set_numbers(&indexed->index, batch, count)) {
        return gm_fail_host_memory(error);
    }
    indexed->cursor = cursor;
    *is_last = count < BATCH_RECORDS;
    return GM_OK;
}

static gm_kind index_records(gm_indexed_file *indexed, gm_error *error) {
    gm_cache_reader *reader = gm_indexed_file_reader(indexed, LONG_READ);
    for (bool is_last = false; !is_last;) {
        GM_TRY(index_batch(indexed, reader, &is_last, error));
    }
    return GM_OK;
}

gm_kind gm_indexed_file_catch_up(gm_indexed_file *indexed, gm_error *error) {
    bool has_records;
    GM_TRY(read_header(indexed, &has_records, error));
    if (!has_records || !gm_cursor_is_valid(&indexed->cursor, &indexed->file)) {
        restart(indexed);
    }
    if (!has_records) {
        return GM_OK;
    }
    indexed->cursor.offset = gm_max(indexed->cursor.offset, GM_CACHE_HEADER.length);
    return index_records(indexed, error);
}

static gm_kind read_indexed(gm_indexed_file *indexed, uint64_t hash, gm_cache_record *record,
                            bool *stale, gm_error *error) {
    const gm_map_entry *entry = gm_map_find(&indexed->index, hash);
    *record = (gm_cache_record){0};
    if (entry) {
        assert(entry->number >= GM_CACHE_HEADER.length && entry->number < indexed->cursor.offset);
        GM_TRY(gm_cache_read_at(gm_indexed_file_reader(indexed, SHORT_READ), entry->number, record,
                                error));
    }
    *stale = entry && (!record->whole.data || gm_indexed_file_hash(indexed, record->key) != hash);
    if (*stale) {
        *record = (gm_cache_record){0};
    }
    return GM_OK;
}

gm_kind gm_indexed_file_find(gm_indexed_file *indexed, uint64_t hash, gm_cache_record *record,
                             gm_error *error) {
    bool stale;
    GM_TRY(read_indexed(indexed, hash, record, &stale, error));
    if (!stale) {
        return GM_OK;
    }
    /* The file has changed under the index, which is then not to be trusted for any key. */
    gm_shared_file_refresh(&indexed->file, false);
    restart(indexed);
    GM_TRY(gm_indexed_file_catch_up(indexed, error));
    return read_indexed(indexed, hash, record, &stale, error);
}

gm_kind gm_indexed_file_check_writable(const gm_indexed_file *indexed, gm_error *error) {
    const gm_error *cause = gm_indexed_file_write_error(indexed);
    if (cause) {
        *error = *cause;
    }
    return cause ? cause->kind : GM_OK;
}

/* Makes the file end where a record may start. The caller holds the lock. A complete last record
 * proves that it does, so a put need not read what others have put. */
static gm_kind repair(gm_indexed_file *indexed, gm_error *error) {
    bool whole;
    GM_TRY(read_header(indexed, &whole, error));
    GM_TRY(gm_indexed_file_check_writable(indexed, error));
    if (whole) {
        GM_TRY(gm_cache_ends_whole(gm_indexed_file_reader(indexed, SHORT_READ), &whole, error));
    }
    if (whole) {
        return GM_OK;
    }
    GM_TRY(gm_indexed_file_catch_up(indexed, error));
    GM_TRY(gm_indexed_file_check_writable(indexed, error));
    if (indexed->file.size > indexed->cursor.offset) {
        GM_TRY(gm_shared_file_cut(&indexed->file, indexed->cursor.offset, error));
    }
    return GM_OK;
}

static gm_kind append_locked(gm_indexed_file *indexed, gm_text key, gm_text value,
                             gm_error *error) {
    GM_TRY(repair(indexed, error));
    gm_buffer *bytes = reuse(&indexed->scratch);
    gm_text header = indexed->file.size == 0 ? GM_CACHE_HEADER : GM_TEXT("");
    uint32_t nonce = (uint32_t)gm_random_next(&indexed->nonces);
    if (!gm_buffer_append(bytes, header.data, header.length) ||
        !gm_cache_encode(bytes, indexed->file.size + header.length, nonce, key, value)) {
        return gm_fail_host_memory(error);
    }
    return gm_shared_file_append(&indexed->file, (gm_text){bytes->items, bytes->count}, error);
}

gm_kind gm_indexed_file_append(gm_indexed_file *indexed, gm_text key, gm_text value,
                               gm_error *error) {
    /* Do not wait for the lock of a file that cannot be written. */
    if (gm_indexed_file_write_error(indexed)) {
        gm_shared_file_refresh(&indexed->file, true);
        GM_TRY(gm_indexed_file_catch_up(indexed, error));
        GM_TRY(gm_indexed_file_check_writable(indexed, error));
    }
    GM_TRY(gm_shared_file_lock(&indexed->file, error));
    gm_kind kind = append_locked(indexed, key, value, error);
    gm_shared_file_unlock(&indexed->file);
    return kind;
}

static int by_offset(const void *left, const void *right) {
    uint64_t a = ((const gm_map_entry *)left)->number;
    uint64_t b = ((const gm_map_entry *)right)->number;
    return (a > b) - (a < b);
}

gm_map_entry *gm_indexed_file_entries(const gm_indexed_file *indexed, uint64_t from,
                                      size_t *count) {
    *count = 0;
    gm_map_entry *entries = malloc((indexed->index.count + 1) * sizeof *entries);
    if (entries) {
        for (gm_map_entry *entry = NULL; (entry = gm_map_next(&indexed->index, entry));) {
            if (entry->number >= from) {
                entries[(*count)++] = *entry;
            }
        }
        qsort(entries, *count, sizeof *entries, by_offset);
    }
    return entries;
}
