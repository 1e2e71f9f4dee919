/* The parts that module.c builds the module from, once for each Lua state. */
#pragma once

#include <lua.h>

/* Pushes a function that has the state as its upvalue. The module must be loaded. */
void gm_lua_push_function(lua_State *L, lua_CFunction function);

/* The state, for code that has no such upvalue. */
struct gm_lua_state *gm_lua_find_state(lua_State *L);

/* Each of these defines its types and adds its functions to the module's table, at
 * GM_LUA_MODULE, or to gpumem._internal, at GM_LUA_INTERNAL. It leaves the stack as it was. */
enum {
    GM_LUA_MODULE = 1,
    GM_LUA_INTERNAL = 2
};

void gm_lua_open_handles(lua_State *L);
void gm_lua_open_device(lua_State *L);
void gm_lua_open_simulator(lua_State *L);
void gm_lua_open_stream(lua_State *L);
void gm_lua_open_event(lua_State *L);
void gm_lua_open_code(lua_State *L);
void gm_lua_open_kernel(lua_State *L);
void gm_lua_open_resource(lua_State *L);
void gm_lua_open_constructors(lua_State *L);
void gm_lua_open_block(lua_State *L);
void gm_lua_open_executor(lua_State *L);
void gm_lua_open_storage(lua_State *L);
void gm_lua_open_plan(lua_State *L);
void gm_lua_open_operations(lua_State *L);
void gm_lua_open_host(lua_State *L);
void gm_lua_open_sink(lua_State *L);
void gm_lua_open_thread(lua_State *L);
void gm_lua_open_worker(lua_State *L);
void gm_lua_open_worker_process(lua_State *L);
void gm_lua_open_pacer(lua_State *L);
void gm_lua_open_audit(lua_State *L);
void gm_lua_open_prune(lua_State *L);
void gm_lua_open_trace(lua_State *L);
void gm_lua_open_report(lua_State *L);
void gm_lua_open_json(lua_State *L);
void gm_lua_open_cache_file(lua_State *L);
void gm_lua_open_cache(lua_State *L);
void gm_lua_open_safetensors(lua_State *L);
void gm_lua_open_files(lua_State *L);
void gm_lua_open_utilities(lua_State *L);
void gm_lua_open_doctor(lua_State *L);
