/* The CSV that RMM's logging_resource_adaptor writes. It logs an allocation after making it and a
 * free before making it, so the order of the rows is safe to replay. */
#include "base/hash.h"
#include "base/size.h"
#include "format/scan.h"
#include "trace/readers.h"

enum {
    ACTION,
    POINTER,
    SIZE,
    STREAM,
    THREAD,
    TIME
};

/* The two handles that CUDA defines. Any other but 0 is an aligned pointer. */
enum {
    LEGACY_STREAM = 0x1,
    PER_THREAD_STREAM = 0x2
};

typedef struct {
    gm_builder *builder;
    gm_map threads; /* a hash of the Thread field, to the id of that thread's own stream */
} reader;

static bool ends_in_cut_field(const gm_table *table) {
    gm_text stream = gm_text_trim(gm_table_text(table, STREAM));
    return gm_table_ends_in(table, STREAM) && (stream.length == 0 || gm_text_equals(stream, "0x"));
}

const gm_schema gm_rmm_schema = {
    .title = "an RMM log",
    .required = 3,
    .columns = {[ACTION] = "action",
                [POINTER] = "pointer",
                [SIZE] = "size",
                [STREAM] = "stream",
                [THREAD] = "thread",
                [TIME] = "time"},
    .ends_in_cut_field = ends_in_cut_field,
};

/* The threads' own streams get the ids 0x2, 0x102, 0x202 and so on, which no real stream has. */
static gm_kind read_stream(reader *self, const gm_table *table, uint64_t *id, gm_error *error) {
    GM_TRY(gm_table_hexadecimal(table, STREAM, id, error));
    if (*id == LEGACY_STREAM) {
        *id = 0;
    } else if (*id == PER_THREAD_STREAM) {
        gm_text name = gm_text_trim(gm_table_text(table, THREAD));
        gm_map_entry *thread = gm_map_insert(&self->threads, gm_hash(name, 0));
        if (thread == NULL) {
            return gm_fail_host_memory(error);
        }
        if (thread->number == 0) {
            thread->number = (self->threads.count - 1) << 8 | PER_THREAD_STREAM;
        }
        *id = thread->number;
    }
    /* The start of a handle reads as another handle, so one that is new here is suspect. */
    if (gm_table_ends_in(table, STREAM) && *id != 0 && !gm_map_find(&self->builder->streams, *id)) {
        return gm_builder_note_open_end(self->builder, "stream", gm_table_text(table, STREAM),
                                        error);
    }
    return GM_OK;
}

/* A time of day such as 23:59:59.999100, in nanoseconds from a day before the log's first. No
 * replay needs it, so any other spelling leaves it at `last`. */
static uint64_t read_time(gm_text text, uint64_t last) {
    static const char pattern[] = "00:00:00.000000";
    const uint64_t day = UINT64_C(86400000000000);
    if (text.length != strlen(pattern)) {
        return last;
    }
    uint64_t time = 0;
    for (size_t i = 0; i < text.length; i++) {
        bool is_digit = text.data[i] >= '0' && text.data[i] <= '9';
        if (is_digit != (pattern[i] == '0')) {
            return last;
        }
        uint64_t base = i > 0 && pattern[i - 1] == ':' ? 6 : 10;
        time = is_digit ? time * base + (uint64_t)(text.data[i] - '0') : time;
    }
    time = time * 1000 + gm_max(last / day, 1) * day;
    return time + day / 2 < last ? time + day : time > last + day / 2 && last > 0 ? last : time;
}

static gm_kind read_row(const gm_table *table, void *context, gm_error *error) {
    reader *self = context;
    gm_builder *builder = self->builder;
    gm_recorded_request request = {.tag = GM_UNTAGGED};
    builder->now = read_time(gm_text_trim(gm_table_text(table, TIME)), builder->now);
    GM_TRY(gm_table_unsigned(table, SIZE, &request.bytes, error));
    if (gm_table_has(table, STREAM)) {
        GM_TRY(read_stream(self, table, &request.stream_id, error));
    }
    gm_text action = gm_text_trim(gm_table_text(table, ACTION));
    if (gm_text_equals_folded(action, "allocate failure")) {
        return gm_builder_refuse(builder, request, false, error);
    }
    uint64_t address;
    GM_TRY(gm_table_hexadecimal(table, POINTER, &address, error));
    if (gm_text_equals_folded(action, "allocate")) {
        return gm_builder_allocate_at(builder, address, request, error);
    }
    if (gm_text_equals_folded(action, "free")) {
        return gm_builder_deallocate_at(builder, address, &request, error);
    }
    return gm_fail(error, GM_CORRUPT, "action \"%s\" is not allocate, free or allocate failure",
                   GM_EXCERPT(action));
}

gm_kind gm_read_rmm(gm_builder *builder, gm_table *table, gm_error *error) {
    builder->trace->format = "rmm";
    reader self = {.builder = builder};
    gm_kind kind = gm_table_each(table, read_row, &self, error);
    gm_map_free(&self.threads);
    return kind;
}
