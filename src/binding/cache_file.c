/* gpumem.cache_file, and what it shares with gpumem.cache. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "binding/cache.h"
#include "cache/append_file.h"

#define USUAL_TIMEOUT 30.0

uint64_t gm_lua_lock_timeout(lua_State *L, int index) {
    static const char *const keys[] = {"lock_timeout", NULL};
    gm_lua_check_options(L, index, keys);
    lua_Number seconds = USUAL_TIMEOUT;
    if (gm_lua_option(L, index, "lock_timeout")) {
        seconds = gm_lua_number(L, lua_gettop(L), "lock_timeout", 0, HUGE_VAL);
        lua_pop(L, 1);
    }
    return gm_clock_nanos(seconds);
}

void gm_lua_warn_once(lua_State *L, bool *warned, const gm_error *write_error) {
    if (write_error && write_error->kind != GM_OK && !*warned) {
        *warned = true;
        char text[GM_MESSAGE_CAPACITY + 64];
        snprintf(text, sizeof text, "gpumem: nothing will be saved: %s",
                 gm_error_detail(write_error));
        gm_text_disarm(text, strlen(text));
        lua_warning(L, text, false);
    }
}

int gm_lua_push_validity(lua_State *L, const gm_error *write_error) {
    if (write_error == NULL || write_error->kind == GM_OK) {
        lua_pushboolean(L, true);
        lua_pushnil(L);
        return 2;
    }
    gm_error copy = *write_error;
    lua_pushboolean(L, false);
    lua_pushstring(L, copy.message);
    return 2;
}

typedef struct {
    gm_handle handle;
    bool warned;
    gm_error failed_lock; /* GM_OK unless the last lock failed and no unlock has followed */
} file_handle;

static gm_append_file *self(lua_State *L) {
    return gm_lua_object(L, 1, GM_LUA_CACHE_FILE);
}

static int open_file(lua_State *L) {
    const char *path = gm_lua_path(L, 1);
    uint64_t timeout = gm_lua_lock_timeout(L, 2);
    file_handle *handle = gm_lua_new(L, GM_LUA_CACHE_FILE, sizeof *handle, 0);
    gm_append_file *file = calloc(1, sizeof *file);
    gm_error error;
    gm_kind kind = file ? gm_shared_file_open(&file->file, path, timeout, &error)
                        : gm_fail_host_memory(&error);
    if (kind != GM_OK) {
        free(file);
        return gm_lua_failure(L, &error);
    }
    handle->handle.object = file;
    gm_lua_warn_once(L, &handle->warned, &file->file.write_error);
    return 1;
}

static int lock(lua_State *L) {
    file_handle *handle = gm_lua_handle(L, 1, GM_LUA_CACHE_FILE);
    gm_handle *owner = gm_lua_own(L);
    gm_append_file *file = self(L);
    gm_buffer news = {0};
    bool afresh;
    gm_kind kind = gm_append_file_lock(file, &news, &afresh, &handle->failed_lock);
    handle->failed_lock.kind = kind;
    owner->object = news.items;
    gm_lua_warn_once(L, &handle->warned, &file->file.write_error);
    if (kind != GM_OK) {
        return gm_lua_failure(L, &handle->failed_lock);
    }
    lua_pushlstring(L, news.items, news.count);
    gm_lua_close(L, owner, GM_LUA_SCRATCH);
    if (afresh) {
        lua_pushboolean(L, true);
    }
    return afresh ? 2 : 1;
}

static int write_bytes(lua_State *L) {
    const file_handle *handle = gm_lua_handle(L, 1, GM_LUA_CACHE_FILE);
    gm_append_file *file = self(L);
    gm_text data = gm_lua_text(L, 2);
    gm_error error;
    if (gm_shared_file_is_locked(&file->file)) {
        return gm_lua_result(L, gm_append_file_write(file, data, &error), &error);
    }
    error = handle->failed_lock.kind != GM_OK ? handle->failed_lock : file->file.write_error;
    if (error.kind == GM_OK) {
        return luaL_error(L, "attempt to write to a cache file without its lock; call lock first");
    }
    return gm_lua_failure(L, &error);
}

static int unlock(lua_State *L) {
    file_handle *handle = gm_lua_handle(L, 1, GM_LUA_CACHE_FILE);
    gm_shared_file_unlock(&self(L)->file);
    handle->failed_lock.kind = GM_OK;
    lua_pushboolean(L, true);
    return 1;
}

static int valid(lua_State *L) {
    gm_shared_file *file = &self(L)->file;
    if (!gm_shared_file_is_locked(file)) {
        gm_shared_file_refresh(file, file->write_error.kind != GM_OK);
    }
    return gm_lua_push_validity(L, &file->write_error);
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_shared_file *file = &((const gm_append_file *)handle->object)->file;
    snprintf(text, size, "%s%s", file->path, gm_shared_file_is_locked(file) ? ", locked" : "");
}

static void release(void *object) {
    gm_shared_file_close(&((gm_append_file *)object)->file);
    free(object);
}

void gm_lua_open_cache_file(lua_State *L) {
    static const gm_lua_function methods[] = {{"lock", lock, 1},
                                              {"write", write_bytes, 2},
                                              {"unlock", unlock, 1},
                                              {"valid", valid, 1},
                                              {0}};
    static const gm_lua_type type = {.id = GM_LUA_CACHE_FILE,
                                     .name = "gpumem.cache_file",
                                     .methods = methods,
                                     .release = release,
                                     .describe = describe};
    static const gm_lua_function functions[] = {{"cache_file", open_file, 2}, {0}};
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_PUBLIC, NULL, functions);
}
