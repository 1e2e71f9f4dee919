/* A loaded trace. lua/gpumem/trace.lua makes it public. */
#include "binding/internal/trace.h"

#include <stdio.h>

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

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_trace)

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_trace *trace = handle->object;
    snprintf(text, size, "%s, %zu allocation%s, %s %s", trace->format, trace->blocks.count,
             trace->blocks.count == 1 ? "" : "s",
             trace->incomplete ? "incomplete, at least" : "peak", GM_SIZE(trace->peak_live_bytes));
}

static const gm_lua_function methods[] = {
    {"events", trace_events, 1},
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
    {"replay_trace", gm_lua_replay_trace, GM_LUA_ANY},
    {0},
};

void gm_lua_open_trace(lua_State *L) {
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, functions);
}
