/* The CSV that RMM's logging_resource_adaptor writes. It logs an allocation after making it and a
 * free before making it, so the order of the rows is safe to replay; the times are not needed. */
#include "base/hash.h"
#include "format/scan.h"
#include "trace/readers.h"

enum {
    ACTION,
    POINTER,
    SIZE,
    STREAM,
    THREAD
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
                [THREAD] = "thread"},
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

static gm_kind read_row(const gm_table *table, void *context, gm_error *error) {
    reader *self = context;
    gm_builder *builder = self->builder;
    gm_recorded_request request = {.tag = GM_UNTAGGED};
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
