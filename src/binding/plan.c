/* gpumem.plan, and exec:capture. */
#include "exec/plan.h"

#include <inttypes.h>
#include <stdio.h>

#include "binding/event.h"
#include "binding/executor.h"

enum {
    EXECUTOR = 1,
    FUNCTION,
    PLAN
};

static const char dropped[] = "its plan was dropped before it was submitted";

/* It allocates nothing in Lua, so it cannot raise while the plan has no handle. */
static void abandon(lua_State *L, gm_plan *plan, int message) {
    char cause[GM_MESSAGE_CAPACITY];
    snprintf(cause, sizeof cause, "its capture failed: %s",
             lua_type(L, message) == LUA_TSTRING ? lua_tostring(L, message)
                                                 : "the function raised an error");
    gm_plan_free(plan, cause, false);
}

static int capture(lua_State *L) {
    gm_lua_executor(L, EXECUTOR);
    luaL_checktype(L, FUNCTION, LUA_TFUNCTION);
    lua_settop(L, FUNCTION);
    gm_handle *handle = gm_lua_new(L, GM_LUA_PLAN, sizeof *handle, 0);
    gm_plan *plan = NULL;
    gm_error error;
    if (gm_plan_begin(gm_lua_executor(L, EXECUTOR), &plan, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_pushvalue(L, FUNCTION);
    /* It may not yield: a coroutine that was never resumed would leave the capture open. */
    int status = lua_pcall(L, 0, LUA_MULTRET, 0);
    gm_plan_end(plan);
    if (status != LUA_OK) {
        abandon(L, plan, -1);
        return lua_error(L);
    }
    int results = lua_gettop(L) - PLAN;
    if (results >= 2 && lua_isnil(L, PLAN + 1) && lua_type(L, PLAN + 2) == LUA_TSTRING) {
        abandon(L, plan, PLAN + 2);
        return results;
    }
    handle->object = plan;
    return 1 + results;
}

static int submit(lua_State *L) {
    gm_lua_object(L, 1, GM_LUA_PLAN);
    gm_handle *event = gm_lua_new(L, GM_LUA_EVENT, sizeof *event, 0);
    gm_plan *plan = gm_lua_object(L, 1, GM_LUA_PLAN);
    gm_lua_note_origin(L, gm_plan_stream(plan)->device);
    gm_batch *batch = NULL;
    gm_error error;
    gm_kind kind = gm_plan_submit(plan, &batch, &error);
    kind = kind == GM_OK ? gm_lua_batch_event(event, gm_plan_stream(plan), batch, &error) : kind;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int collect(lua_State *L) {
    gm_handle *handle = lua_touserdata(L, 1);
    gm_plan *plan = handle->object;
    if (plan && gm_lua_is_ours(handle)) {
        handle->object = NULL;
        gm_plan_free(plan, dropped, true);
    }
    return 0;
}

static void release(void *plan) {
    gm_plan_free(plan, dropped, false);
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    size_t length = gm_plan_length(handle->object);
    snprintf(text, size, "%zu operation%s on stream %" PRIu64, length, length == 1 ? "" : "s",
             gm_plan_stream(handle->object)->id);
}

void gm_lua_open_plan(lua_State *L) {
    static const gm_lua_function executor_methods[] = {{"capture", capture, 2}, {0}};
    static const gm_lua_function methods[] = {
        {"submit", submit, 1}, {"__gc", collect, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {.id = GM_LUA_PLAN,
                                     .name = "gpumem.plan",
                                     .methods = methods,
                                     .release = release,
                                     .describe = describe};
    gm_lua_define(L, &type);
    gm_lua_add_methods(L, GM_LUA_EXECUTOR, executor_methods);
}
