/* Reads a file and tells from its content which reader it needs. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/size.h"
#include "format/encoding.h"
#include "format/locate.h"
#include "format/pickle.h"
#include "format/scan.h"
#include "format/unpack.h"
#include "trace/foreign.h"
#include "trace/readers.h"

#define LARGEST_TEXT (16 * GM_GIB)

enum {
    READ_SIZE = 1 << 16
};

static const char formats[] = "a PyTorch snapshot or profiler trace, a gpumem log (CSV or JSONL), "
                              "an RMM log or an interval file (id,lower,upper,size)";

/* Needs only the start, so that a huge or endless file of another kind is not read to its end. */
static gm_kind refuse_foreign(gm_text start, gm_error *error) {
    GM_TRY(gm_refuse_foreign_bytes(start, error));
    if (!gm_looks_like_pickle(start) && !gm_looks_like_text(start)) {
        return gm_fail(error, GM_CORRUPT,
                       "offset 0: it is neither a pickle nor text in UTF-8 or marked UTF-16; "
                       "expected %s",
                       formats);
    }
    return GM_OK;
}

static gm_kind read_table(gm_builder *builder, gm_table *table, gm_text text, gm_error *error) {
    static const gm_schema *const schemas[] = {&gm_log_schema, &gm_rmm_schema, &gm_intervals_schema,
                                               NULL};
    GM_TRY(gm_table_open(table, text, schemas, error));
    if (table->schema == &gm_log_schema) {
        return gm_read_log_csv(builder, table, error);
    }
    if (table->schema == &gm_rmm_schema) {
        return gm_read_rmm(builder, table, error);
    }
    if (table->schema == &gm_intervals_schema) {
        return gm_read_intervals(builder, table, error);
    }
    return gm_fail(error, GM_CORRUPT, "line 1: \"%s\" starts no known trace; expected %s",
                   GM_EXCERPT(gm_text_take_line(&text)), formats);
}

static gm_kind read_text(gm_builder *builder, gm_text text, gm_error *error) {
    gm_text content = gm_text_trim(text);
    if (content.length == 0) {
        return gm_fail(error, GM_CORRUPT, "line 1: the file is empty");
    }
    if (gm_looks_like_profile(text)) {
        return gm_read_profile(builder, text, error);
    }
    GM_TRY(gm_refuse_foreign_text(text, error));
    if (content.data[0] == '{') {
        return gm_read_log_jsonl(builder, text, error);
    }
    gm_table table;
    gm_kind kind = read_table(builder, &table, text, error);
    if (kind == GM_OK) {
        kind = gm_builder_note_cut(builder, table.cut_line, error);
    }
    gm_table_free(&table);
    return kind;
}

static gm_kind read_any(gm_builder *builder, gm_text bytes, gm_error *error) {
    GM_TRY(refuse_foreign(bytes, error));
    if (gm_looks_like_pickle(bytes)) {
        return gm_read_snapshot(builder, bytes, error);
    }
    gm_buffer storage = {0};
    gm_text text;
    gm_kind kind = gm_decode_text(bytes, &storage, &text, error);
    if (kind == GM_OK) {
        kind = read_text(builder, text, error);
    }
    free(storage.items);
    return kind;
}

static gm_kind build(gm_builder *builder, gm_text bytes, int64_t gpu, gm_trace **out,
                     gm_error *error) {
    GM_TRY(gm_builder_init(builder, gpu, error));
    GM_TRY(read_any(builder, bytes, error));
    return gm_builder_finish(builder, out, error);
}

gm_kind gm_trace_parse(gm_text bytes, int64_t gpu, gm_trace **out, gm_error *error) {
    gm_builder builder = {0};
    gm_buffer unpacked = {0};
    gm_kind kind = GM_OK;
    if (gm_looks_packed(bytes)) {
        kind = gm_unpack(bytes, refuse_foreign, &unpacked, error);
        bytes = (gm_text){unpacked.items, unpacked.count};
    }
    if (kind == GM_OK) {
        kind = build(&builder, bytes, gpu, out, error);
    }
    gm_builder_free(&builder);
    free(unpacked.items);
    return kind;
}

/* `bytes` is the least that the whole file can have. */
static gm_kind refuse_early(gm_text start, uint64_t bytes, gm_error *error) {
    bool is_packed = gm_looks_packed(start);
    GM_TRY(is_packed ? GM_OK : refuse_foreign(start, error));
    uint64_t limit = is_packed || gm_looks_like_pickle(start) ? GM_PICKLE_MOST_BYTES : LARGEST_TEXT;
    if (bytes > limit) {
        return gm_fail(error, GM_UNSUPPORTED, "it is over the limit of %s", GM_SIZE(limit));
    }
    return GM_OK;
}

/* This does not use mmap, because pipes cannot be mapped, and a file that shrank meanwhile would
 * kill the process. */
static gm_kind read_to_end(int file, gm_buffer *contents, gm_error *error) {
    struct stat status;
    uint64_t size = fstat(file, &status) == 0 ? (uint64_t)status.st_size : 0;
    for (;;) {
        /* Once the start of the file looks like a trace, reserve room for all of it, to avoid
         * copies. */
        size_t rest =
            contents->count >= READ_SIZE && size > contents->count ? size - contents->count : 0;
        if (!GM_ARRAY_RESERVE(contents, rest + READ_SIZE)) {
            return gm_fail_host_memory(error);
        }
        ssize_t count =
            read(file, contents->items + contents->count, contents->capacity - contents->count);
        if (count == 0) {
            return GM_OK;
        }
        if (count < 0 && errno != EINTR) {
            return gm_fail_system(error, errno, "cannot read it");
        }
        contents->count += count > 0 ? (size_t)count : 0;
        if (contents->count >= READ_SIZE) {
            gm_text start = {contents->items, contents->count};
            GM_TRY(refuse_early(start, gm_max(size, start.length), error));
        }
    }
}

static gm_kind read_file(const char *path, gm_buffer *contents, gm_error *error) {
    int file = gm_open(path, O_RDONLY, 0);
    if (file < 0) {
        return gm_fail_system(error, errno, "cannot open it");
    }
    gm_kind kind = read_to_end(file, contents, error);
    close(file);
    return kind;
}

gm_kind gm_trace_load(const char *path, int64_t gpu, gm_trace **out, gm_error *error) {
    gm_buffer contents = {0};
    gm_kind kind = read_file(path, &contents, error);
    if (kind == GM_OK) {
        kind = gm_trace_parse((gm_text){contents.items, contents.count}, gpu, out, error);
    }
    free(contents.items);
    if (kind != GM_OK) {
        gm_error_locate(error, "%s", path);
    }
    return kind;
}
