/* The parts that `require "gpumem"` is built from, once for each Lua state. */
#pragma once

#include "binding/core/compat.h"

/* Stack indices of the module's table and of gpumem._internal, while it is built. */
enum {
    GM_LUA_PUBLIC = 1,
    GM_LUA_INTERNAL = 2
};

/* gm_lua_open_PART defines that part's types and adds its functions, and leaves the stack as it
 * was. A part may add methods to the types of the parts before it. */
/* clang-format off */
#define GM_LUA_PARTS(X) \
    X(handles) X(device) X(simulator) X(event) X(block) X(stream) X(module) X(kernel) X(sink) \
    X(callback) X(resource) X(constructors) X(custom) X(use) X(transfer) X(storage) X(executor) \
    X(plan) X(launch) X(operations) X(indexing) X(rearrange) X(dlpack) X(cache_file) X(cache) X(host) \
    X(thread) X(worker) X(worker_process) \
    X(audit) X(json) X(files) X(safetensors) X(utilities) GM_LUA_NEWER_PARTS(X)

/* These serve only modules that need Lua 5.4. cmake/Modules.cmake lists their files. */
#if GM_LUA_IS_OLDER
#define GM_LUA_NEWER_PARTS(X)
#else
#define GM_LUA_NEWER_PARTS(X) X(pacer) X(prune) X(trace) X(report) X(doctor) X(program)
#endif
/* clang-format on */

#define GM_LUA_DECLARE_PART(part) void gm_lua_open_##part(lua_State *L);
GM_LUA_PARTS(GM_LUA_DECLARE_PART)
#undef GM_LUA_DECLARE_PART
