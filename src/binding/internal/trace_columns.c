/* A trace as plain lists, for the model of PyTorch's allocator, which reads it many times. */
#include "base/size.h"
#include "binding/internal/trace.h"

/* Sets a field of the table on top to the list of `value` for each `i` below `count`. */
#define SET_LIST(L, key, count, value)                                                             \
    do {                                                                                           \
        lua_createtable(L, (int)gm_min(count, INT_MAX), 0);                                        \
        for (size_t i = 0; i < (count); i++) {                                                     \
            lua_pushinteger(L, (lua_Integer)(value));                                              \
            lua_rawseti(L, -2, (lua_Integer)i + 1);                                                \
        }                                                                                          \
        lua_setfield(L, -2, key);                                                                  \
    } while (0)

static void set_segments(lua_State *L, const gm_trace *trace) {
    static const char *const changes[] = {"early", "reserved", "released", "emptied"};
    lua_newtable(L);
    for (size_t i = 0; i < trace->segments.count; i++) {
        const gm_trace_segment *segment = &trace->segments.items[i];
        lua_createtable(L, 0, 6);
        gm_lua_set_integer(L, "moment", segment->moment);
        gm_lua_set_integer(L, "address", segment->address);
        gm_lua_set_integer(L, "bytes", segment->bytes);
        gm_lua_set_integer(L, "stream", segment->stream_id);
        gm_lua_set_integer(L, "pool", segment->pool);
        gm_lua_set_string(L, "change", changes[segment->change]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "segments");
}

static lua_Integer number_of(gm_trace_event event) {
    return ((lua_Integer)event.block + 1) * (event.is_free ? -1 : 1);
}

int gm_lua_trace_columns(lua_State *L) {
    const gm_trace *trace = gm_lua_object(L, 1, GM_LUA_TRACE);
    const gm_trace_block *blocks = trace->blocks.items;
    lua_newtable(L);
    SET_LIST(L, "events", trace->events.count, number_of(trace->events.items[i]));
    SET_LIST(L, "bytes", trace->blocks.count, blocks[i].bytes);
    SET_LIST(L, "streams", trace->blocks.count, trace->streams.items[blocks[i].stream].id);
    SET_LIST(L, "pools", trace->block_pools.count, trace->block_pools.items[i]);
    SET_LIST(L, "early", trace->early_blocks, gm_layout_address(&trace->recorded, i));
    set_segments(L, trace);
    gm_lua_set_string(L, "settings", trace->settings);
    gm_lua_set_boolean(L, "is_expandable", trace->is_expandable);
    if (trace->refusal.replayed) {
        gm_lua_set_integer(L, "fatal_moment", trace->refusal.event);
    }
    return 1;
}
