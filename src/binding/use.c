/* The calls that order a block's uses across streams: the resource's three, and stream:use. */
#include "binding/block.h"

typedef gm_kind (*use_step)(gm_block *block, gm_stream *stream, gm_access access, gm_error *error);

static gm_kind check_tracks(const gm_resource *resource, gm_error *error) {
    if (resource == NULL || gm_resource_tracks_use(resource)) {
        return GM_OK;
    }
    return gm_fail(error, GM_STREAM_MISUSE,
                   "a direct resource does not track block uses; use a pool or async, or order "
                   "the streams with events");
}

static gm_kind step_through_resource(lua_State *L, use_step step, gm_access access,
                                     gm_error *error) {
    gm_resource *resource = gm_lua_object(L, 1, GM_LUA_RESOURCE);
    gm_lua_handle(L, 2, GM_LUA_BLOCK);
    gm_stream *stream = gm_lua_optional_stream(L, 3);
    stream = stream ? stream : &gm_resource_device(resource)->stream;
    GM_TRY(check_tracks(resource, error));
    gm_range range;
    GM_TRY(gm_lua_range_regardless(L, 2, stream, &range, error));
    if (!gm_resource_served(resource, range.block)) {
        return gm_fail(error, GM_USE_AFTER_FREE, "block '%.*s' belongs to another resource",
                       GM_TEXT_ARGS(range.block->tag));
    }
    return step(range.block, stream, access, error);
}

static gm_access access_at(lua_State *L, int index) {
    static const char *const names[] = {"read", "write", "read_write", NULL};
    static const gm_access accesses[] = {GM_ACCESS_READ, GM_ACCESS_WRITE, GM_ACCESS_READ_WRITE};
    return accesses[luaL_checkoption(L, index, NULL, names)];
}

static int resource_step(lua_State *L, use_step step, gm_access access) {
    gm_error error;
    return gm_lua_result(L, step_through_resource(L, step, access, &error), &error);
}

static int prepare_block_use(lua_State *L) {
    return resource_step(L, gm_block_prepare, access_at(L, 4));
}

static int finish_block_use(lua_State *L) {
    return resource_step(L, gm_block_finish, access_at(L, 4));
}

static int record_block_use(lua_State *L) {
    return resource_step(L, gm_block_finish, GM_ACCESS_READ);
}

/* The Lua stack of stream:use. It holds copies, since the function may change the originals. */
enum {
    STREAM = 1,
    LISTS,
    FUNCTION,
    OWN_STREAM,
    READS,
    WRITES
};

static void push_copy_of_list(lua_State *L, const char *key) {
    lua_newtable(L);
    if (!gm_lua_option(L, LISTS, key)) {
        return;
    }
    if (!lua_istable(L, -1)) {
        luaL_error(L, "%s must be a list of blocks", key);
    }
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, -2);) {
        if (gm_lua_test(L, -1, GM_LUA_BLOCK) == NULL) {
            luaL_error(L, "%s must be a list of blocks, but holds a %s", key, luaL_typename(L, -1));
        }
        lua_rawseti(L, -4, ++count);
    }
    lua_pop(L, 1);
}

/* Takes the step for every block that allows it, and gives the first failure. */
static gm_kind step_lists(lua_State *L, use_step step, gm_error *error) {
    gm_stream *stream = gm_lua_object(L, OWN_STREAM, GM_LUA_STREAM);
    gm_kind result = GM_OK;
    for (int list = READS; list <= WRITES; list++) {
        for (lua_Integer i = 1; lua_rawgeti(L, list, i) != LUA_TNIL; i++, lua_pop(L, 1)) {
            gm_error later;
            gm_error *failure = result == GM_OK ? error : &later;
            gm_range range;
            gm_kind kind = gm_lua_range_regardless(L, lua_gettop(L), stream, &range, failure);
            kind = kind == GM_OK ? check_tracks(range.block->owner, failure) : kind;
            if (kind == GM_OK) {
                gm_access access = list == READS ? GM_ACCESS_READ : GM_ACCESS_WRITE;
                kind = step(range.block, stream, access, failure);
            }
            result = result == GM_OK ? kind : result;
        }
        lua_pop(L, 1);
    }
    return result;
}

static int finish_use(lua_State *L, int status) {
    luaL_checkstack(L, 8, NULL);
    gm_error error;
    gm_kind kind = step_lists(L, gm_block_finish, &error);
    gm_lua_close(L, lua_touserdata(L, OWN_STREAM), GM_LUA_STREAM);
    if (status != LUA_OK) {
        return lua_error(L);
    }
    int results = lua_gettop(L) - WRITES;
    return kind == GM_OK && results > 0 ? results : gm_lua_result(L, kind, &error);
}

static int stream_use(lua_State *L) {
    static const char *const keys[] = {"read", "write", NULL};
    gm_lua_object(L, STREAM, GM_LUA_STREAM);
    luaL_checktype(L, LISTS, LUA_TTABLE);
    gm_lua_check_options(L, LISTS, keys);
    luaL_checktype(L, FUNCTION, LUA_TFUNCTION);
    lua_settop(L, FUNCTION);
    gm_handle *own = gm_lua_new(L, GM_LUA_STREAM, sizeof *own, 0);
    own->object = gm_lua_object(L, STREAM, GM_LUA_STREAM);
    gm_stream_retain(own->object);
    push_copy_of_list(L, "read");
    push_copy_of_list(L, "write");

    gm_error error;
    if (step_lists(L, gm_block_prepare, &error) != GM_OK) {
        gm_lua_close(L, own, GM_LUA_STREAM);
        return gm_lua_failure(L, &error);
    }
    lua_pushvalue(L, FUNCTION);
    /* It may not yield: a coroutine that was never resumed would leave the uses unfinished. */
    return finish_use(L, lua_pcall(L, 0, LUA_MULTRET, 0));
}

void gm_lua_open_use(lua_State *L) {
    static const gm_lua_function resource_methods[] = {{"prepare_block_use", prepare_block_use, 4},
                                                       {"finish_block_use", finish_block_use, 4},
                                                       {"record_block_use", record_block_use, 3},
                                                       {0}};
    static const gm_lua_function stream_methods[] = {{"use", stream_use, 3}, {0}};
    gm_lua_add_methods(L, GM_LUA_RESOURCE, resource_methods);
    gm_lua_add_methods(L, GM_LUA_STREAM, stream_methods);
}
