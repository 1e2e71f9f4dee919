#include <stdio.h>

#include "base/size.h"
#include "binding/sink.h"

void gm_lua_push_record(lua_State *L, const gm_record *record) {
    lua_createtable(L, 0, 13);
    gm_lua_set_string(L, "action", gm_action_name(record->action));
    gm_lua_set_integer(L, "device_ordinal", (uint64_t)record->device_ordinal);
    gm_lua_set_integer(L, "thread_id", record->thread_id);
    gm_lua_set_integer(L, "order_counter", record->order_counter);
    gm_lua_set_integer(L, "timestamp_nanos", record->timestamp_nanos);
    gm_lua_set_string(L, "result", gm_kind_name(record->result));
    if (record->action != GM_ACTION_REAP_PENDING) {
        gm_lua_set_integer(L, "stream_id", record->stream_id);
        gm_lua_set_integer(L, "bytes", record->bytes);
        gm_lua_set_text(L, "tag", record->tag);
    }
    if (record->generation != 0) {
        gm_lua_set_integer(L, "ptr", record->ptr);
        gm_lua_set_integer(L, "generation", record->generation);
    }
    if (record->message.data) {
        gm_lua_set_text(L, "message", record->message);
    }
    if (record->collected) {
        gm_lua_set_boolean(L, "collected", true);
    }
}

static gm_sink *memory_sink(lua_State *L) {
    gm_sink *sink = gm_lua_object(L, 1, GM_LUA_SINK);
    if (!gm_is_memory_sink(sink)) {
        luaL_error(L, "only a memory or ring sink can do this, not a %s sink", sink->type->name);
    }
    return sink;
}

static int snapshot(lua_State *L) {
    memory_sink(L);
    gm_handle *copy = gm_lua_own(L);
    gm_error error;
    gm_record *records;
    size_t count;
    if (gm_memory_sink_snapshot(memory_sink(L), &records, &count, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    copy->object = records;
    lua_createtable(L, (int)gm_min(count, INT32_MAX), 0);
    for (size_t i = 0; i < count; i++) {
        gm_lua_push_record(L, &records[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    gm_lua_close(L, copy, GM_LUA_SCRATCH);
    return 1;
}

static int clear(lua_State *L) {
    gm_memory_sink_clear(memory_sink(L));
    lua_pushboolean(L, true);
    return 1;
}

static int is_empty(lua_State *L) {
    lua_pushboolean(L, gm_memory_sink_count(memory_sink(L)) == 0);
    return 1;
}

static int length(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)gm_memory_sink_count(memory_sink(L)));
    return 1;
}

static int flush(lua_State *L) {
    gm_sink *sink = gm_lua_object(L, 1, GM_LUA_SINK);
    gm_error error;
    return gm_lua_result(L, gm_sink_flush(sink, &error), &error);
}

/* A resource may keep the sink, but what it has so far must reach the file now. `check` is NULL, or
 * gives the losses to report. */
static gm_kind close_with(lua_State *L, gm_kind (*check)(gm_sink *, gm_error *), gm_error *error) {
    gm_handle *handle = gm_lua_handle(L, 1, GM_LUA_SINK);
    gm_sink *sink = handle->object;
    if (sink == NULL) {
        return GM_OK;
    }
    gm_sink_write_out(sink);
    gm_kind kind = check ? check(sink, error) : GM_OK;
    gm_lua_close(L, handle, GM_LUA_SINK);
    return kind;
}

static int close_sink(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, close_with(L, gm_sink_flush, &error), &error);
}

/* Nobody sees the result of <close>, so a loss raises. It is left for the sink's end if it would
 * replace another error, or if there is no caller, as in lua_close, which discards errors. */
static int close_at_scope_end(lua_State *L) {
    bool may_raise = lua_isnoneornil(L, 2) && lua_getstack(L, 1, &(lua_Debug){0});
    gm_error error;
    if (close_with(L, may_raise ? gm_sink_take_unreported : NULL, &error) != GM_OK) {
        return luaL_error(L, "%s", error.message);
    }
    return 0;
}

static int open_memory(lua_State *L, gm_memory_sink_options options) {
    gm_handle *handle = gm_lua_new(L, GM_LUA_SINK, sizeof *handle, 0);
    gm_error error;
    gm_sink *sink = NULL;
    gm_kind kind = gm_memory_sink_create(options, &sink, &error);
    handle->object = sink;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int new_memory(lua_State *L) {
    return open_memory(L, (gm_memory_sink_options){0});
}

static int new_ring(lua_State *L) {
    lua_Integer count = gm_lua_integer(L, 1, "count", 1, LUA_MAXINTEGER);
    return open_memory(L, (gm_memory_sink_options){.capacity = (uint64_t)count});
}

static int new_prefix_sink(lua_State *L) {
    uint64_t count = (uint64_t)gm_lua_integer(L, 1, "count", 1, LUA_MAXINTEGER);
    return open_memory(L, (gm_memory_sink_options){.capacity = count, .keeps_oldest = true});
}

static int new_null(lua_State *L) {
    gm_handle *handle = gm_lua_new(L, GM_LUA_SINK, sizeof *handle, 0);
    gm_error error;
    gm_sink *sink = NULL;
    gm_kind kind = gm_null_sink_create(&sink, &error);
    handle->object = sink;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int open_file(lua_State *L, gm_log_format format) {
    const char *path = gm_lua_path(L, 1);
    /* A sink that the script has dropped must not keep the file from being replaced. */
    if (gm_log_file_is_in_use(path)) {
        lua_gc(L, LUA_GCCOLLECT);
    }
    gm_handle *handle = gm_lua_new(L, GM_LUA_SINK, sizeof *handle, 0);
    gm_error error;
    gm_sink *sink = NULL;
    gm_kind kind = gm_file_sink_create(path, format, &sink, &error);
    handle->object = sink;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int new_csv(lua_State *L) {
    return open_file(L, GM_LOG_CSV);
}

static int new_jsonl(lua_State *L) {
    return open_file(L, GM_LOG_JSONL);
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    gm_sink *sink = handle->object;
    if (gm_is_memory_sink(sink)) {
        size_t count = gm_memory_sink_count(sink);
        snprintf(text, size, "%s, %zu record%s", sink->type->name, count, count == 1 ? "" : "s");
    } else if (gm_is_file_sink(sink)) {
        snprintf(text, size, "%s, %s", sink->type->name, gm_file_sink_path(sink));
    } else {
        snprintf(text, size, "%s", sink->type->name);
    }
}

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_sink)

void gm_lua_open_sink(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"snapshot", snapshot, 1},
        {"clear", clear, 1},
        {"is_empty", is_empty, 1},
        {"__len", length, GM_LUA_ANY},
        {"flush", flush, 1},
        {"close", close_sink, 1},
        {"__close", close_at_scope_end, GM_LUA_ANY},
        {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_SINK,
                                     .name = "gpumem.sink",
                                     .methods = methods,
                                     .release = release,
                                     .retain = retain,
                                     .describe = describe};
    static const gm_lua_function functions[] = {
        {"memory", new_memory, 0}, {"ring", new_ring, 1},   {"null", new_null, 0},
        {"csv", new_csv, 1},       {"jsonl", new_jsonl, 1}, {0},
    };
    static const gm_lua_function internal[] = {{"prefix_sink", new_prefix_sink, GM_LUA_ANY}, {0}};
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_PUBLIC, "sink", functions);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
}
