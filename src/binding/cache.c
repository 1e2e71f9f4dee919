#include "binding/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cache/cache.h"

/* Waiting longer for the lock would cost more than compiling again. */
#define COMPILE_LOCK_TIMEOUT GM_SECOND

typedef struct {
    gm_handle handle;
    bool warned;
} cache_handle;

/* The upvalues of an iterator. */
enum {
    CACHE = 2,
    TICKETS,
    COUNT,
    POSITION
};

static gm_cache *self(lua_State *L) {
    return gm_lua_object(L, 1, GM_LUA_CACHE);
}

void gm_lua_warn_of_cache(lua_State *L, gm_handle *handle) {
    if (handle->object) {
        gm_lua_warn_once(L, &((cache_handle *)handle)->warned,
                         gm_cache_write_error(handle->object));
    }
}

void gm_lua_push_default_cache_path(lua_State *L) {
    const char *base = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (base && base[0] == '/') {
        lua_pushfstring(L, "%s/gpumem/kernels.cache", base);
    } else if (home && home[0] == '/') {
        lua_pushfstring(L, "%s/.cache/gpumem/kernels.cache", home);
    } else {
        lua_pushnil(L);
    }
}

gm_handle *gm_lua_push_compile_cache(lua_State *L, const char *path) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, "gpumem.compile_caches");
    if (lua_getfield(L, -1, path) == LUA_TNIL) {
        lua_pop(L, 2);
        /* Only the latest is kept, since each holds a descriptor and an index. */
        lua_newtable(L);
        gm_handle *handle = gm_lua_new(L, GM_LUA_CACHE, sizeof(cache_handle), 0);
        gm_cache *cache = NULL;
        gm_error ignored;
        gm_cache_open(path, COMPILE_LOCK_TIMEOUT, &cache, &ignored);
        handle->object = cache;
        lua_pushvalue(L, -1);
        lua_setfield(L, -3, path);
        lua_pushvalue(L, -2);
        lua_setfield(L, LUA_REGISTRYINDEX, "gpumem.compile_caches");
    }
    lua_remove(L, -2);
    return lua_touserdata(L, -1);
}

static int finish(lua_State *L, gm_kind kind, const gm_error *error) {
    gm_lua_warn_of_cache(L, lua_touserdata(L, 1));
    return gm_lua_result(L, kind, error);
}

static int open_cache(lua_State *L) {
    const char *path = gm_lua_path(L, 1);
    uint64_t timeout = gm_lua_lock_timeout(L, 2);
    cache_handle *handle = gm_lua_new(L, GM_LUA_CACHE, sizeof *handle, 0);
    gm_cache *cache;
    gm_error error;
    if (gm_cache_open(path, timeout, &cache, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    handle->handle.object = cache;
    gm_lua_warn_of_cache(L, &handle->handle);
    return 1;
}

static int get(lua_State *L) {
    gm_cache_entry entry;
    gm_error error;
    gm_cache *cache = self(L);
    if (gm_cache_get(cache, gm_lua_text(L, 2), &entry, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    /* Lua copies a string before it lets the collector run, which could close the cache. */
    if (entry.key.data) {
        lua_pushlstring(L, entry.value.data, entry.value.length);
    } else {
        lua_pushnil(L);
    }
    return 1;
}

static int put(lua_State *L) {
    gm_cache *cache = self(L);
    gm_text key = gm_lua_text(L, 2);
    gm_error error;
    return finish(L, gm_cache_put(cache, key, gm_lua_text(L, 3), &error), &error);
}

static int compact(lua_State *L) {
    gm_error error;
    return finish(L, gm_cache_compact(self(L), &error), &error);
}

static int valid(lua_State *L) {
    gm_error error;
    gm_cache *cache = self(L);
    bool readable = gm_cache_refresh(cache, &error) == GM_OK;
    return gm_lua_push_validity(L, readable ? gm_cache_write_error(cache) : &error);
}

/* `#` and `pairs` have no way to return a failure. */
static void must(lua_State *L, gm_kind kind, const gm_error *error) {
    if (kind != GM_OK) {
        luaL_error(L, "%s", error->message);
    }
}

static int length(lua_State *L) {
    size_t count = 0;
    gm_error error;
    must(L, gm_cache_count(self(L), &count, &error), &error);
    lua_pushinteger(L, (lua_Integer)count);
    return 1;
}

/* Pushing the key may run a finalizer that uses the cache, so the value is taken out first. */
static int push_entry(lua_State *L, gm_handle *owner, gm_cache_entry entry) {
    owner->object = malloc(entry.value.length + 1);
    if (owner->object == NULL) {
        gm_lua_raise_no_memory(L);
    }
    memcpy(owner->object, entry.value.data, entry.value.length);
    lua_pushlstring(L, entry.key.data, entry.key.length);
    lua_pushlstring(L, owner->object, entry.value.length);
    gm_lua_close(L, owner, GM_LUA_SCRATCH);
    return 2;
}

static int next_entry(lua_State *L) {
    gm_handle *owner = gm_lua_own(L);
    const gm_handle *list = lua_touserdata(L, lua_upvalueindex(TICKETS));
    const uint64_t *tickets = list->object;
    lua_Integer position = lua_tointeger(L, lua_upvalueindex(POSITION));
    gm_cache_entry entry = {0};
    while (tickets && !entry.key.data && position < lua_tointeger(L, lua_upvalueindex(COUNT))) {
        gm_cache *cache = gm_lua_object(L, lua_upvalueindex(CACHE), GM_LUA_CACHE);
        gm_error error;
        must(L, gm_cache_get_by_hash(cache, tickets[position++], &entry, &error), &error);
    }
    lua_pushinteger(L, position);
    lua_replace(L, lua_upvalueindex(POSITION));
    return entry.key.data ? push_entry(L, owner, entry) : 0;
}

static int iterate(lua_State *L) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    gm_handle *list = gm_lua_own(L);
    uint64_t *tickets = NULL;
    size_t count = 0;
    gm_error error;
    must(L, gm_cache_list(self(L), &tickets, &count, &error), &error);
    list->object = tickets;
    lua_pushinteger(L, (lua_Integer)count);
    lua_pushinteger(L, 0);
    lua_pushcclosure(L, next_entry, POSITION);
    return 1;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    snprintf(text, size, "%s%s", gm_cache_path(handle->object),
             gm_cache_write_error(handle->object) ? ", not saving" : "");
}

static void release(void *cache) {
    gm_cache_close(cache);
}

void gm_lua_open_cache(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"get", get, 2},
        {"put", put, 3},
        {"compact", compact, 1},
        {"valid", valid, 1},
        {"__len", length, GM_LUA_ANY},
        {"entries", iterate, 1},
        {"__pairs", iterate, GM_LUA_ANY},
        {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_CACHE,
                                     .name = "gpumem.cache",
                                     .methods = methods,
                                     .release = release,
                                     .describe = describe};
    static const gm_lua_function functions[] = {{"cache", open_cache, 2}, {0}};
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_PUBLIC, NULL, functions);
}
