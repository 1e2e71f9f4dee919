/* gpumem._internal.prune: the steps that lua/gpumem/prune puts together, and the counters that it
 * measures them with. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "binding/executor.h"
#include "device/call.h"
#include "ops/prune/counts.h"
#include "ops/prune/host.h"
#include "ops/prune/operations.h"

static uint64_t optional_count(lua_State *L, int index, const char *what) {
    return lua_isnoneornil(L, index) ? 0 : (uint64_t)gm_lua_integer(L, index, what, 0, INT64_MAX);
}

static gm_prune_request request_of(lua_State *L) {
    static const char *const steps[] = {"inspect",        "select",       "apply",
                                        "runs",           "score_groups", "clear_groups",
                                        "column_squares", "transpose",    NULL};
    return (gm_prune_request){(gm_prune_step)luaL_checkoption(L, 2, NULL, steps),
                              gm_lua_tensor(L, 3),
                              lua_isnil(L, 4) ? NULL : gm_lua_tensor(L, 4),
                              optional_count(L, 5, "the count"),
                              optional_count(L, 6, "the height"),
                              optional_count(L, 7, "the width")};
}

/* step(exec, name, weights, [extra], [wanted], [height], [width]): returns the step's result. */
static int step(lua_State *L) {
    lua_settop(L, 7);
    gm_error error;
    gm_tensor result;
    gm_prune_request request = request_of(L);
    if (gm_prune_describe(&request, &result, &error) != GM_OK ||
        gm_lua_make_storage(L, 1, &result, NULL, GM_TEXT("prune"), &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    request = request_of(L);
    gm_kind kind = gm_prune_record(gm_lua_executor(L, 1), &request, gm_lua_tensor(L, -1), &error);
    return gm_lua_output_or_failure(L, kind, &error);
}

/* transpose_into(exec, from, to) */
static int transpose_into(lua_State *L) {
    gm_error error;
    gm_prune_request request = {GM_PRUNE_TRANSPOSE, .weights = gm_lua_tensor(L, 2)};
    gm_kind kind = gm_prune_record(gm_lua_executor(L, 1), &request, gm_lua_tensor(L, 3), &error);
    return gm_lua_result(L, kind, &error);
}

/* norms(exec, squares, is_gram, name): f32 storage with the inputs' norms, and their scale. */
static int norms(lua_State *L) {
    const char *name = luaL_checkstring(L, 4);
    gm_handle *values = gm_lua_own(L);
    const gm_tensor *squares = gm_lua_tensor(L, 2);
    luaL_argcheck(L, squares->rank == 2 && squares->count > 0, 2, "a matrix expected");
    gm_error error;
    gm_tensor result;
    double scale = 1;
    gm_kind kind =
        gm_tensor_describe(&result, gm_dtype_named(GM_TEXT("f32")), 1, &squares->shape[1], &error);
    if (kind == GM_OK) {
        values->object = malloc(result.bytes);
        kind = values->object ? gm_prune_norms(squares, lua_toboolean(L, 3), name, values->object,
                                               &scale, &error)
                              : gm_fail_host_memory(&error);
    }
    if (kind != GM_OK ||
        gm_lua_make_storage(L, 1, &result, values->object, GM_TEXT("prune"), &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_pushnumber(L, scale);
    return 2;
}

/* hessian(calibration, is_gram, scale): a handle for the next two. */
static int hessian(lua_State *L) {
    double scale = luaL_checknumber(L, 3);
    gm_handle *handle = gm_lua_own(L);
    gm_error error;
    gm_hessian *made = NULL;
    gm_kind kind = gm_prune_hessian(gm_lua_tensor(L, 1), lua_toboolean(L, 2), scale, &made, &error);
    handle->object = made;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int factor(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, gm_hessian_factor(gm_lua_object(L, 1, GM_LUA_SCRATCH), &error), &error);
}

/* sparse_gpt(weights, hessian, sparsity, keeps_zeros, [wanted, length]): the count pruned, the
 * zeros, and whether a weight changed. */
static int sparse_gpt(lua_State *L) {
    gm_sparse_gpt_options options = {.sparsity = gm_lua_number(L, 3, "the sparsity", 0, 1),
                                     .keeps_zeros = lua_toboolean(L, 4),
                                     .wanted = optional_count(L, 5, "the count"),
                                     .length = optional_count(L, 6, "the length")};
    gm_error error;
    gm_sparse_gpt_outcome outcome;
    if (gm_prune_sparse_gpt(gm_lua_tensor(L, 1), gm_lua_object(L, 2, GM_LUA_SCRATCH), options,
                            &outcome, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_pushinteger(L, (lua_Integer)outcome.pruned);
    lua_pushinteger(L, (lua_Integer)outcome.zeros);
    lua_pushboolean(L, outcome.changed);
    return 3;
}

/* Loads OpenBLAS, and gives its `path` and `description`. */
static int openblas(lua_State *L) {
    gm_error error;
    gm_blas_info info;
    if (gm_blas_load(&info, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_createtable(L, 0, 2);
    gm_lua_set_string(L, "path", info.path);
    gm_lua_set_string(L, "description", info.description);
    return 1;
}

/* share(sparsity, total, "round" or "floor") */
static int share(lua_State *L) {
    static const char *const ways[] = {"round", "floor", NULL};
    double sparsity = gm_lua_number(L, 1, "the sparsity", 0, 1);
    uint64_t total = optional_count(L, 2, "the total");
    bool floors = luaL_checkoption(L, 3, NULL, ways);
    lua_pushinteger(L, (lua_Integer)(floors ? gm_share_floor : gm_share_round)(sparsity, total));
    return 1;
}

/* A string that is the same for two storages only if they show the same contents in one way. */
static int contents(lua_State *L) {
    const gm_tensor *tensor = gm_lua_tensor(L, 1);
    char text[GM_SHAPE_TEXT_SIZE + 64];
    snprintf(text, sizeof text, "%" PRIu64 "+%" PRIu64 "%s%s", gm_storage_version(tensor->storage),
             tensor->offset, tensor->dtype->name, GM_SHAPE(tensor));
    lua_pushstring(L, text);
    return 1;
}

/* counters(exec): this thread's driver calls so far, the peak of reserved bytes in the executor's
 * resource, and all the bytes that it has ever reserved. */
static int counters(lua_State *L) {
    gm_stats stats = gm_resource_stats(gm_executor_resource(gm_lua_executor(L, 1)));
    lua_pushinteger(L, (lua_Integer)gm_device_calls_made());
    lua_pushinteger(L, (lua_Integer)stats.peak_reserved_bytes);
    lua_pushinteger(L, (lua_Integer)stats.total_reserved_bytes);
    return 3;
}

void gm_lua_open_prune(lua_State *L) {
    static const gm_lua_function functions[] = {
        {"step", step, GM_LUA_ANY},
        {"transpose_into", transpose_into, GM_LUA_ANY},
        {"norms", norms, GM_LUA_ANY},
        {"hessian", hessian, GM_LUA_ANY},
        {"factor", factor, GM_LUA_ANY},
        {"sparse_gpt", sparse_gpt, GM_LUA_ANY},
        {"openblas", openblas, GM_LUA_ANY},
        {"share", share, GM_LUA_ANY},
        {"contents", contents, GM_LUA_ANY},
        {"counters", counters, GM_LUA_ANY},
        {0},
    };
    gm_lua_export(L, GM_LUA_INTERNAL, "prune", functions);
}
