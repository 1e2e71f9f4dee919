/* Makes a trace from a list of events. */
#include <stdlib.h>

#include "base/size.h"
#include "binding/internal/trace.h"
#include "format/locate.h"
#include "trace/builder.h"

typedef struct {
    gm_recorded_request request;
    gm_text tag; /* owned by the list */
    lua_Integer id;
    bool is_free;
} listed_event;

/* Pushes a field of the event on top, raw, so that its text lives as long as the event does. */
static int push_field(lua_State *L, const char *key) {
    lua_pushstring(L, key);
    return lua_rawget(L, -2);
}

/* Pops the field. */
static void expect(lua_State *L, bool holds, size_t position, const char *rule) {
    if (!holds) {
        luaL_error(L, "event %I: %s, not %s", (lua_Integer)position, rule,
                   luaL_tolstring(L, -1, NULL));
    }
    lua_pop(L, 1);
}

static bool to_integer(lua_State *L, lua_Integer *value) {
    int is_whole;
    *value = lua_tointegerx(L, -1, &is_whole);
    return is_whole && lua_type(L, -1) == LUA_TNUMBER;
}

static bool to_text(lua_State *L, gm_text *text) {
    bool is_string = lua_type(L, -1) == LUA_TSTRING;
    *text = is_string ? gm_lua_text(L, lua_gettop(L)) : GM_TEXT("untagged");
    return is_string;
}

/* Pops the event. A free needs only its id. */
static listed_event to_event(lua_State *L, size_t position) {
    listed_event event = {0};
    lua_pushvalue(L, -1);
    expect(L, lua_istable(L, -1), position, "it must be a table");
    gm_text action;
    push_field(L, "action");
    event.is_free = to_text(L, &action) && gm_text_equals(action, "deallocate");
    expect(L, event.is_free || gm_text_equals(action, "allocate"), position,
           "action must be \"allocate\" or \"deallocate\"");
    push_field(L, "id");
    expect(L, to_integer(L, &event.id), position, "id must be an integer");
    uint64_t *bytes = &event.request.bytes;
    bool is_absent = push_field(L, "bytes") == LUA_TNIL;
    expect(L, is_absent ? event.is_free : !gm_lua_to_size(L, lua_gettop(L), bytes) && *bytes > 0,
           position, "bytes must be a size above 0");
    lua_Integer stream = 0;
    is_absent = push_field(L, "stream") == LUA_TNIL;
    expect(L, is_absent || to_integer(L, &stream), position, "stream must be an integer");
    event.request.stream_id = (uint64_t)stream;
    is_absent = push_field(L, "tag") == LUA_TNIL;
    expect(L, to_text(L, &event.tag) || is_absent, position, "tag must be a string");
    lua_pop(L, 1);
    return event;
}

/* `live` maps an id to its block plus one, or to 0. */
static gm_kind add_event(gm_builder *builder, gm_map *live, listed_event event, gm_error *error) {
    gm_map_entry *slot = gm_map_insert(live, (uint64_t)event.id);
    if (slot == NULL) {
        return gm_fail_host_memory(error);
    }
    if ((slot->number != 0) != event.is_free) {
        return gm_fail(error, GM_CORRUPT, "block %lld is %s", (long long)event.id,
                       event.is_free ? "freed while it is not live" : "allocated while it is live");
    }
    uint32_t block = (uint32_t)(slot->number - 1);
    if (event.is_free) {
        uint64_t bytes = event.request.bytes;
        builder->anomalies[GM_ANOMALY_FREE_SIZE] +=
            bytes > 0 && bytes != builder->trace->blocks.items[block].bytes;
        slot->number = 0;
        return gm_builder_deallocate(builder, block, error);
    }
    GM_TRY(gm_builder_tag(builder, event.tag, &event.request.tag, error));
    GM_TRY(gm_builder_allocate(builder, event.request, &block, error));
    slot->number = (uint64_t)block + 1;
    return GM_OK;
}

static gm_kind build(gm_builder *builder, gm_map *live, const listed_event *events, size_t count,
                     gm_trace **out, gm_error *error) {
    GM_TRY(gm_builder_init(builder, GM_TRACE_BUSIEST_GPU, error));
    builder->trace->format = "list";
    for (size_t i = 0; i < count; i++) {
        if (add_event(builder, live, events[i], error) != GM_OK) {
            gm_error_locate(error, "event %zu", i + 1);
            return error->kind;
        }
    }
    return gm_builder_finish(builder, out, error);
}

int gm_lua_new_trace(lua_State *L) {
    lua_settop(L, 1);
    if (!lua_istable(L, 1)) {
        luaL_error(L, "the events must be a list, not a %s", luaL_typename(L, 1));
    }
    size_t count = gm_lua_list_length(L, 1, "the events");
    gm_handle *owner = gm_lua_own(L);
    gm_handle *handle = gm_lua_new(L, GM_LUA_TRACE, sizeof *handle, 0);
    listed_event *events = owner->object = calloc(count + 1, sizeof *events);
    if (events == NULL) {
        gm_lua_raise_no_memory(L);
    }
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 1, (lua_Integer)i + 1);
        events[i] = to_event(L, i + 1);
    }
    gm_builder builder;
    gm_map live = {0};
    gm_trace *trace = NULL;
    gm_error error;
    gm_kind kind = build(&builder, &live, events, count, &trace, &error);
    handle->object = trace;
    gm_map_free(&live);
    gm_builder_free(&builder);
    gm_lua_close(L, owner, GM_LUA_SCRATCH);
    return gm_lua_top_or_failure(L, kind, &error);
}
