/* What lua/gpumem/report.lua needs under gpumem._internal. */
#include <stdlib.h>

#include "binding/internal/trace.h"
#include "trace/pack.h"
#include "trace/records.h"

gm_layout *gm_lua_new_layout(lua_State *L) {
    gm_handle *handle = gm_lua_new(L, GM_LUA_LAYOUT, sizeof *handle, 0);
    handle->object = calloc(1, sizeof(gm_layout));
    if (handle->object == NULL) {
        gm_lua_raise_no_memory(L);
    }
    return handle->object;
}

/* These read the record on top, raw, so that its texts live as long as it does. */

static uint64_t number_field(lua_State *L, const char *key, lua_Integer most) {
    lua_pushstring(L, key);
    lua_Integer value = lua_rawget(L, -2) == LUA_TNIL ? 0 : gm_lua_integer(L, -1, key, 0, most);
    lua_pop(L, 1);
    return (uint64_t)value;
}

static gm_text text_field(lua_State *L, const char *key, gm_text fallback) {
    lua_pushstring(L, key);
    int type = lua_rawget(L, -2);
    if (type != LUA_TNIL && type != LUA_TSTRING) {
        luaL_error(L, "a record's %s must be a string, not a %s", key, luaL_typename(L, -1));
    }
    gm_text text = type == LUA_TNIL ? fallback : gm_lua_text(L, lua_gettop(L));
    lua_pop(L, 1);
    return text;
}

static gm_record to_record(lua_State *L, size_t position) {
    if (!lua_istable(L, -1)) {
        luaL_error(L, "record %I is a %s, not a table", (lua_Integer)position,
                   luaL_typename(L, -1));
    }
    gm_record record = {
        .order_counter = number_field(L, "order_counter", LUA_MAXINTEGER),
        .stream_id = number_field(L, "stream_id", LUA_MAXINTEGER),
        .ptr = number_field(L, "ptr", LUA_MAXINTEGER),
        .bytes = number_field(L, "bytes", LUA_MAXINTEGER),
        .generation = number_field(L, "generation", LUA_MAXINTEGER),
        .device_ordinal = (int)number_field(L, "device_ordinal", INT32_MAX),
        .tag = text_field(L, "tag", (gm_text){0}),
    };
    gm_text action = text_field(L, "action", GM_TEXT(""));
    while (!gm_text_equals(action, gm_action_name(record.action))) {
        if (record.action++ == GM_ACTION_REAP_PENDING) {
            luaL_error(L, "the action of record %I is not allocate, deallocate or reap_pending",
                       (lua_Integer)position);
        }
    }
    gm_text result = text_field(L, "result", GM_TEXT("Ok"));
    while (!gm_text_equals(result, gm_kind_name(record.result))) {
        if (++record.result == GM_KIND_COUNT) {
            luaL_error(L, "the result of record %I is neither Ok nor a kind of error",
                       (lua_Integer)position);
        }
    }
    return record;
}

static gm_kind read_list(lua_State *L, gm_handle *owner, size_t *count, gm_error *error) {
    *count = gm_lua_list_length(L, 1, "the records");
    gm_record *records = owner->object = calloc(*count + 1, sizeof *records);
    if (records == NULL) {
        return gm_fail_host_memory(error);
    }
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, 1, (lua_Integer)i + 1);
        records[i] = to_record(L, i + 1);
        lua_pop(L, 1);
    }
    return GM_OK;
}

static gm_kind read_sink(lua_State *L, gm_handle *owner, size_t *count, gm_error *error) {
    gm_sink *sink = gm_lua_object(L, 1, GM_LUA_SINK);
    if (!gm_is_memory_sink(sink)) {
        luaL_error(L, "a %s sink keeps no records; use a memory sink, or trace.load on a log",
                   sink->type->name);
    }
    gm_record *records = NULL;
    gm_kind kind = gm_memory_sink_snapshot(sink, &records, count, error);
    owner->object = records;
    if (lua_toboolean(L, 2)) {
        gm_memory_sink_clear(sink);
    }
    return kind;
}

/* trace_of_records(list or memory sink, [empty]): emptying a large sink makes room for the work. */
static int trace_of_records(lua_State *L) {
    lua_settop(L, 2);
    gm_handle *records = gm_lua_own(L);
    gm_handle *handle = gm_lua_new(L, GM_LUA_TRACE, sizeof *handle, 0);
    gm_error error;
    gm_trace *trace = NULL;
    size_t count = 0;
    gm_kind kind = (lua_istable(L, 1) ? read_list : read_sink)(L, records, &count, &error);
    if (kind == GM_OK) {
        kind = gm_trace_from_records(records->object, count, &trace, &error);
    }
    handle->object = trace;
    gm_lua_close(L, records, GM_LUA_SCRATCH);
    return gm_lua_top_or_failure(L, kind, &error);
}

/* events_until(trace, order_counter) */
static int events_until(lua_State *L) {
    uint64_t order = (uint64_t)gm_lua_integer(L, 2, "order_counter", 0, LUA_MAXINTEGER);
    const gm_trace *trace = gm_lua_object(L, 1, GM_LUA_TRACE);
    lua_pushinteger(L, (lua_Integer)gm_trace_events_until(trace, order));
    return 1;
}

static void push_failures(lua_State *L, const gm_trace *trace) {
    lua_newtable(L);
    for (size_t i = 0; i < trace->failures.count; i++) {
        const gm_trace_failure *failure = &trace->failures.items[i];
        lua_newtable(L);
        gm_lua_set_integer(L, "moment", failure->event);
        gm_lua_set_integer(L, "bytes", failure->bytes);
        gm_lua_set_text(L, "tag", gm_trace_tag(trace, failure->tag));
        gm_lua_set_string(L, "kind", gm_kind_name(failure->kind));
        gm_lua_set_string(L, "action", failure->is_free ? "deallocate" : "allocate");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

/* describe_trace(trace): the fields that a replay's result has about it, and some more. Nobody
 * else may hold the handle. */
static int describe_trace(lua_State *L) {
    const gm_trace *trace = gm_lua_object(L, 1, GM_LUA_TRACE);
    lua_newtable(L);
    gm_lua_set_trace_fields(L, trace);
    gm_lua_set_integer(L, "events", trace->events.count);
    gm_lua_set_boolean(L, "has_addresses", gm_layout_has_addresses(&trace->recorded, trace));
    gm_lua_set_integer(L, "failures_omitted", trace->failures_omitted);
    gm_lua_set_integer(L, "oom_moment", trace->refusal.event);
    push_failures(L, trace);
    lua_setfield(L, -2, "failures");
    return 1;
}

/* pack_trace(trace, most_blocks, [layout]): the recorded layout comes first, then that one. */
static int pack_trace(lua_State *L) {
    size_t most_blocks = (size_t)gm_lua_integer(L, 2, "most_blocks", 1, LUA_MAXINTEGER);
    lua_settop(L, 3);
    gm_handle *owner = gm_lua_own(L);
    const gm_trace *trace = gm_lua_object(L, 1, GM_LUA_TRACE);
    const gm_layout *layouts[] = {&trace->recorded,
                                  lua_isnil(L, 3) ? NULL : gm_lua_object(L, 3, GM_LUA_LAYOUT)};
    gm_buffer packed = {0};
    gm_error error;
    gm_kind kind = gm_trace_pack(trace, layouts, layouts[1] ? 2 : 1, most_blocks, &packed, &error);
    owner->object = packed.items;
    lua_pushlstring(L, packed.items, packed.count);
    gm_lua_close(L, owner, GM_LUA_SCRATCH);
    return gm_lua_top_or_failure(L, kind, &error);
}

static void release_layout(void *layout) {
    gm_layout_free(layout);
    free(layout);
}

void gm_lua_open_report(lua_State *L) {
    static const gm_lua_type layout = {
        .id = GM_LUA_LAYOUT, .name = "gpumem.layout", .release = release_layout};
    static const gm_lua_function functions[] = {
        {"trace_of_records", trace_of_records, GM_LUA_ANY},
        {"events_until", events_until, GM_LUA_ANY},
        {"describe_trace", describe_trace, GM_LUA_ANY},
        {"pack_trace", pack_trace, GM_LUA_ANY},
        {0},
    };
    gm_lua_define(L, &layout);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, functions);
}
