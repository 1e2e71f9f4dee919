/* gpumem.resource.*: the functions that make resources. */
#include "binding/constructors.h"

#include <string.h>

#include "base/size.h"
#include "binding/device.h"

static gm_handle *new_handle(lua_State *L) {
    /* Absent arguments must stay absent, not turn into the new handle. */
    lua_settop(L, 2);
    return gm_lua_new(L, GM_LUA_RESOURCE, sizeof(gm_handle), 0);
}

gm_resource *gm_lua_inner_resource(lua_State *L) {
    gm_resource *inner = gm_lua_object(L, 1, GM_LUA_RESOURCE);
    if (gm_resource_height(inner) >= GM_TALLEST_STACK) {
        luaL_error(L, "resources stack at most %d high", GM_TALLEST_STACK);
    }
    return inner;
}

/* `resource` is passed by address because the call that sets it is an argument too. */
static int finish(lua_State *L, gm_handle *handle, gm_kind kind, gm_resource *const *resource,
                  const gm_error *error) {
    handle->object = kind == GM_OK ? *resource : NULL;
    return gm_lua_top_or_failure(L, kind, error);
}

static gm_memory memory_option(lua_State *L) {
    if (!gm_lua_option(L, 2, "memory")) {
        return GM_MEMORY_DEVICE;
    }
    const char *name = lua_type(L, -1) == LUA_TSTRING ? gm_lua_path(L, lua_gettop(L)) : "";
    gm_memory memory = 0;
    while (gm_memory_names[memory] && strcmp(name, gm_memory_names[memory]) != 0) {
        memory++;
    }
    if (gm_memory_names[memory] == NULL) {
        luaL_error(L, "memory must be \"device\", \"pinned\" or \"managed\"");
    }
    lua_pop(L, 1);
    return memory;
}

static int new_direct(lua_State *L) {
    static const char *const keys[] = {"memory", NULL};
    gm_handle *handle = new_handle(L);
    gm_lua_check_options(L, 2, keys);
    gm_memory memory = memory_option(L);
    gm_resource *made;
    gm_error error;
    gm_kind kind = gm_direct_create(gm_lua_device(L, 1), memory, &made, &error);
    return finish(L, handle, kind, &made, &error);
}

static int new_async(lua_State *L) {
    gm_handle *handle = new_handle(L);
    gm_resource *made;
    gm_error error;
    return finish(L, handle, gm_async_create(gm_lua_device(L, 1), &made, &error), &made, &error);
}

static int new_pool(lua_State *L) {
    static const char *const keys[] = {"limit", "page_size", "memory", NULL};
    gm_handle *handle = new_handle(L);
    gm_lua_check_options(L, 2, keys);
    gm_pool_options options = {.limit = gm_lua_size_option(L, 2, "limit", GM_SIZE_MAX),
                               .page_size = gm_lua_size_option(L, 2, "page_size", 0),
                               .memory = memory_option(L)};
    gm_resource *made;
    gm_error error;
    gm_kind kind = gm_pool_create(gm_lua_device(L, 1), options, &made, &error);
    return finish(L, handle, kind, &made, &error);
}

static int new_budget(lua_State *L) {
    gm_handle *handle = new_handle(L);
    uint64_t limit = gm_lua_size(L, 2, "limit");
    gm_resource *made;
    gm_error error;
    return finish(L, handle, gm_budget_create(gm_lua_inner_resource(L), limit, &made, &error),
                  &made, &error);
}

static int new_logging(lua_State *L) {
    gm_handle *handle = new_handle(L);
    gm_resource *inner = gm_lua_inner_resource(L);
    gm_sink *sink = gm_lua_object(L, 2, GM_LUA_SINK);
    gm_resource *made;
    gm_error error;
    return finish(L, handle, gm_logging_create(inner, sink, &made, &error), &made, &error);
}

static int new_guard(lua_State *L) {
    static const char *const keys[] = {"redzone", "quarantine", NULL};
    gm_handle *handle = new_handle(L);
    gm_lua_check_options(L, 2, keys);
    gm_guard_options options = {.redzone = gm_lua_size_option(L, 2, "redzone", GM_BLOCK_ALIGNMENT),
                                .quarantine = gm_lua_size_option(L, 2, "quarantine", 16 * GM_MIB)};
    gm_resource *made;
    gm_error error;
    return finish(L, handle, gm_guard_create(gm_lua_inner_resource(L), options, &made, &error),
                  &made, &error);
}

static int new_faulty(lua_State *L) {
    static const char *const keys[] = {"after", "every", "probability", "seed", NULL};
    gm_handle *handle = new_handle(L);
    gm_lua_check_options(L, 2, keys);
    gm_faulty_options options = {
        .after = (uint64_t)gm_lua_integer_option(L, 2, "after", 0, 0),
        .every = (uint64_t)gm_lua_integer_option(L, 2, "every", 1, 0),
        .seed = (uint64_t)gm_lua_integer_option(L, 2, "seed", LUA_MININTEGER, 0),
        .probability = -1,
    };
    if (gm_lua_option(L, 2, "probability")) {
        options.probability = gm_lua_number(L, lua_gettop(L), "probability", 0, 1);
        lua_pop(L, 1);
    }
    gm_resource *made;
    gm_error error;
    return finish(L, handle, gm_faulty_create(gm_lua_inner_resource(L), options, &made, &error),
                  &made, &error);
}

void gm_lua_open_constructors(lua_State *L) {
    static const gm_lua_function functions[] = {
        {"direct", new_direct, 2},   {"async", new_async, 1},
        {"pool", new_pool, 2},       {"budget", new_budget, 2},
        {"logging", new_logging, 2}, {"guard", new_guard, 2},
        {"faulty", new_faulty, 2},   {0},
    };
    gm_lua_export(L, GM_LUA_PUBLIC, "resource", functions);
}
