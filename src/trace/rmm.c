/* The CSV that RMM's logging_resource_adaptor writes. It logs an allocation after making it and a
 * free before making it, so the order of the rows is safe to replay; the times are not needed. */
#include "format/scan.h"
#include "trace/readers.h"

enum {
    ACTION,
    POINTER,
    SIZE,
    STREAM
};

const gm_schema gm_rmm_schema = {
    .title = "an RMM log",
    .required = 3,
    .columns = {[ACTION] = "action", [POINTER] = "pointer", [SIZE] = "size", [STREAM] = "stream"},
};

static gm_kind read_row(const gm_table *table, void *context, gm_error *error) {
    gm_builder *builder = context;
    gm_recorded_request request = {.tag = GM_UNTAGGED};
    GM_TRY(gm_table_unsigned(table, SIZE, &request.bytes, error));
    if (gm_table_has(table, STREAM)) {
        GM_TRY(gm_table_hexadecimal(table, STREAM, &request.stream_id, error));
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
    return gm_table_each(table, read_row, builder, error);
}
