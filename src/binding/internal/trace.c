/* A loaded trace. lua/gpumem/trace.lua makes it public. */
#include "binding/internal/trace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "trace/trace.h"

static int load_trace(lua_State *L) {
    static const char *const keys[] = {"gpu", NULL};
    const char *path = gm_lua_path(L, 1);
    lua_settop(L, 2);
    gm_lua_check_options(L, 2, keys);
    lua_Integer gpu = gm_lua_integer_option(L, 2, "gpu", 0, GM_TRACE_BUSIEST_GPU);
    gm_handle *handle = gm_lua_new(L, GM_LUA_TRACE, sizeof *handle, 0);
    gm_trace *trace = NULL;
    gm_error error;
    gm_kind kind = gm_trace_load(path, gpu, &trace, &error);
    handle->object = trace;
    return gm_lua_top_or_failure(L, kind, &error);
}

enum {
    ITERATED_TRACE = 2,
    NEXT_EVENT = 3
};

static int next_event(lua_State *L) {
    const gm_handle *handle = lua_touserdata(L, lua_upvalueindex(ITERATED_TRACE));
    lua_Integer position = lua_tointeger(L, lua_upvalueindex(NEXT_EVENT));
    lua_createtable(L, 0, 5);
    const gm_trace *trace = handle->object;
    if (trace == NULL) {
        return luaL_error(L, "the gpumem.trace is closed");
    }
    if ((size_t)position == trace->events.count) {
        lua_pushnil(L);
        return 1;
    }
    gm_trace_event event = trace->events.items[position];
    gm_trace_block block = trace->blocks.items[event.block];
    uint64_t stream = trace->streams.items[block.stream].id;
    /* This copies the tag before it lets a finalizer run; the trace is not touched after it. */
    gm_lua_set_text(L, "tag", gm_trace_tag(trace, block.tag));
    gm_lua_set_string(L, "action", event.is_free ? "deallocate" : "allocate");
    gm_lua_set_integer(L, "id", (uint64_t)event.block + 1);
    gm_lua_set_integer(L, "bytes", block.bytes);
    gm_lua_set_integer(L, "stream", stream);
    lua_pushinteger(L, position + 1);
    lua_replace(L, lua_upvalueindex(NEXT_EVENT));
    return 1;
}

static int trace_events(lua_State *L) {
    gm_lua_object(L, 1, GM_LUA_TRACE);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_pushinteger(L, 0);
    lua_pushcclosure(L, next_event, 3);
    return 1;
}

static void set_stack(lua_State *L, const gm_trace *trace, uint32_t stack) {
    lua_newtable(L);
    for (lua_Integer depth = 1; stack != GM_NO_STACK; depth++) {
        gm_trace_frame frame = trace->frames.items[stack - 1];
        gm_text name = gm_trace_tag(trace, frame.name);
        lua_pushlstring(L, name.data, name.length);
        lua_rawseti(L, -2, depth);
        stack = frame.caller;
    }
    lua_setfield(L, -2, "stack");
}

static void push_holder(lua_State *L, const gm_trace *trace, const gm_trace_holder *holder,
                        gm_grouping by) {
    lua_createtable(L, 0, 4);
    gm_lua_set_integer(L, "bytes", holder->bytes);
    gm_lua_set_integer(L, "blocks", holder->blocks);
    gm_text name = holder->tag;
    char text[32];
    if (by == GM_BY_STACK) {
        set_stack(L, trace, holder->example->stack);
    } else if (by == GM_BY_ROLE) {
        name = gm_text_of(gm_role_names[holder->example->role]);
        gm_lua_set_text(L, "role", name);
    } else if (by == GM_BY_STREAM) {
        /* A large id is a handle, that is, a pointer. */
        uint64_t id = trace->streams.items[holder->example->stream].id;
        snprintf(text, sizeof text, id > UINT16_MAX ? "stream 0x%" PRIx64 : "stream %" PRIu64, id);
        name = gm_text_of(text);
        gm_lua_set_integer(L, "stream", id);
    }
    gm_lua_set_text(L, "tag", name);
}

gm_live_memory gm_lua_push_holders(lua_State *L, const gm_trace *trace, size_t events,
                                   gm_grouping by) {
    gm_handle *owner = gm_lua_own(L);
    gm_trace_census *census = owner->object = gm_trace_sum(trace, events, by);
    if (census == NULL) {
        gm_lua_raise_no_memory(L);
    }
    lua_createtable(L, (int)gm_min(census->count, INT_MAX), 0);
    for (size_t i = 0; i < census->count; i++) {
        push_holder(L, trace, &census->holders[i], by);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    gm_live_memory live = {census->live_bytes, census->live_blocks, census->live_private_bytes};
    owner->object = NULL;
    free(census);
    lua_remove(L, -2);
    return live;
}

/* job:holders([by], [events]) */
static int trace_holders(lua_State *L) {
    static const char *const groupings[] = {"tag", "stack", "stream", "role", NULL};
    gm_lua_handle(L, 1, GM_LUA_TRACE);
    lua_settop(L, 3);
    gm_grouping by = (gm_grouping)luaL_checkoption(L, 2, "tag", groupings);
    /* A finalizer may close the caller's handle. */
    gm_handle *own = gm_lua_new(L, GM_LUA_TRACE, sizeof *own, 0);
    lua_toclose(L, -1);
    gm_trace *trace = gm_lua_object(L, 1, GM_LUA_TRACE);
    gm_trace_retain(trace);
    own->object = trace;
    size_t events = trace->peak_event;
    if (!lua_isnil(L, 3)) {
        events = (size_t)gm_lua_integer(L, 3, "events", 0, (lua_Integer)trace->events.count);
    }
    gm_lua_push_holders(L, trace, events, by);
    return 1;
}

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_trace)

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_trace *trace = handle->object;
    snprintf(text, size, "%s, %zu allocation%s, %s %s", trace->format, trace->blocks.count,
             trace->blocks.count == 1 ? "" : "s",
             trace->incomplete ? "incomplete, at least" : "peak", GM_SIZE(trace->peak_live_bytes));
}

static const gm_lua_function methods[] = {
    {"events", trace_events, 1},
    {"holders", trace_holders, 3},
    {0},
};

static const gm_lua_type type = {
    .id = GM_LUA_TRACE,
    .name = "gpumem.trace",
    .methods = methods,
    .release = release,
    .retain = retain,
    .describe = describe,
};

static const gm_lua_function functions[] = {
    {"load_trace", load_trace, 2},
    {"new_trace", gm_lua_new_trace, 1},
    {"trace_columns", gm_lua_trace_columns, GM_LUA_ANY},
    {"replay_trace", gm_lua_replay_trace, GM_LUA_ANY},
    {0},
};

void gm_lua_open_trace(lua_State *L) {
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, functions);
}
