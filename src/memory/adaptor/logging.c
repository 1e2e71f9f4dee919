/* Writes a record of each operation to a sink. An allocation is numbered after it is made and a
 * free before it starts, so in the order of the counter no address is ever live twice. */
#include <string.h>

#include "memory/layer.h"

typedef struct {
    gm_resource base;
    gm_sink *sink;
    gm_drops *drops;
} logging_resource;

static void begin(const gm_resource *base, gm_record *record, gm_action action,
                  gm_block_info block) {
    record->action = action;
    record->device_ordinal = base->stack->device->ordinal;
    record->stream_id = block.stream_id;
    record->ptr = block.ptr;
    record->bytes = block.bytes;
    record->generation = block.generation;
    record->tag = block.tag;
    record->message = (gm_text){0};
    record->collected = false;
    gm_record_stamp(record);
}

static gm_kind emit(gm_resource *base, gm_record *record, gm_kind kind, const gm_error *error) {
    logging_resource *self = (logging_resource *)base;
    char message[GM_MESSAGE_CAPACITY];
    record->result = kind;
    record->reserved_bytes = base->stack->reserved_bytes;
    record->stack = base->stack->leaf->type->refresh_reserved ? 0 : (uintptr_t)base->stack;
    if (kind != GM_OK) {
        size_t length = strlen(error->message);
        memcpy(message, error->message, length + 1);
        record->message =
            (gm_text){message, gm_text_shorten(message, length, GM_RECORD_MESSAGE_LIMIT)};
    }
    self->sink->type->write(self->sink, record, self->drops);
    record->message = (gm_text){0};
    return kind;
}

static gm_kind allocate(gm_resource *base, const gm_request *request, gm_block **out,
                        gm_error *error) {
    gm_kind kind = gm_layer_allocate(base->inner, request, out, error);
    gm_block_info asked = {
        .bytes = request->bytes, .stream_id = request->stream->id, .tag = request->tag};
    gm_record record;
    begin(base, &record, GM_ACTION_ALLOCATE, kind == GM_OK ? gm_block_describe(*out) : asked);
    return emit(base, &record, kind, error);
}

static gm_kind deallocate(gm_resource *base, gm_block *block, gm_error *error) {
    gm_record record;
    begin(base, &record, GM_ACTION_DEALLOCATE, gm_block_describe(block));
    record.collected = block->collected;
    return emit(base, &record, gm_layer_deallocate(base->inner, block, error), error);
}

static void note_refused_free(gm_resource *base, const gm_block_info *block,
                              const gm_error *reason) {
    gm_record record;
    begin(base, &record, GM_ACTION_DEALLOCATE, *block);
    emit(base, &record, reason->kind, reason);
}

static gm_kind reclaim(gm_resource *base, gm_reclaim depth, gm_error *error) {
    gm_kind kind = gm_layer_reclaim(base->inner, depth, error);
    gm_record record;
    begin(base, &record, GM_ACTION_REAP_PENDING, (gm_block_info){0});
    return emit(base, &record, kind, error);
}

static uint64_t dropped_records(gm_resource *base, gm_drop_reason *reason) {
    logging_resource *self = (logging_resource *)base;
    gm_sink_write_out(self->sink);
    uint64_t count = gm_drops_read(self->drops, reason);
    if (count > 0) {
        gm_sink_mark_reported(self->sink);
    }
    return count;
}

static void finish(gm_resource *base) {
    logging_resource *self = (logging_resource *)base;
    gm_sink_release(self->sink);
    gm_drops_release(self->drops);
}

static const gm_layer_type logging_type = {.name = "logging",
                                           .allocate = allocate,
                                           .deallocate = deallocate,
                                           .reclaim = reclaim,
                                           .finish = finish,
                                           .note_refused_free = note_refused_free,
                                           .dropped_records = dropped_records};

gm_kind gm_logging_create(gm_resource *inner, gm_sink *sink, gm_resource **out, gm_error *error) {
    gm_drops *drops = gm_drops_create();
    if (drops == NULL) {
        return gm_fail_host_memory(error);
    }
    logging_resource *self = gm_adaptor_new(&logging_type, sizeof *self, inner);
    if (self == NULL) {
        gm_drops_release(drops);
        return gm_fail_host_memory(error);
    }
    gm_sink_retain(sink);
    self->sink = sink;
    self->drops = drops;
    *out = &self->base;
    return GM_OK;
}

bool gm_resource_logs_to(const gm_resource *resource, const gm_sink *sink) {
    for (const gm_resource *layer = resource; layer; layer = layer->inner) {
        if (layer->type == &logging_type && ((const logging_resource *)layer)->sink == sink) {
            return true;
        }
    }
    return false;
}

gm_kind gm_resource_flush_logs(const gm_resource *resource, gm_error *error) {
    gm_kind first = GM_OK;
    for (const gm_resource *layer = resource; layer; layer = layer->inner) {
        if (layer->type == &logging_type) {
            gm_sink *sink = ((const logging_resource *)layer)->sink;
            gm_kind kind = gm_sink_flush(sink, first == GM_OK ? error : &(gm_error){0});
            first = first == GM_OK ? kind : first;
        }
    }
    return first;
}
