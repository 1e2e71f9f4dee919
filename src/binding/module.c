/* The module's entry point, and the life of the state that its functions share. */
#include "base/process.h"
#include "binding/audit.h"
#include "log/mailbox.h"

/* Their addresses are keys in the registry. */
static const char state_key = 0;
static const char module_key = 0;

/* The state is older than any handle, so lua_close finalizes it after all of them. */
static int close_state(lua_State *L) {
    gm_lua_state *state = lua_touserdata(L, 1);
    state->closed = true;
    if (state->epoch != gm_process_epoch()) {
        return 0;
    }
    gm_lua_stop_threads(state);
    gm_lua_set_audit(state, NULL);
    if (state->mailbox) {
        gm_mailbox_close(state->mailbox);
        state->mailbox = NULL;
    }
    return 0;
}

static void ensure_state(lua_State *L) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key) == LUA_TNIL) {
        gm_lua_state *state = lua_newuserdatauv(L, sizeof *state, 0);
        *state = (gm_lua_state){.epoch = gm_process_epoch()};
        lua_createtable(L, 0, 1);
        lua_pushcfunction(L, close_state);
        lua_setfield(L, -2, "__gc");
        lua_setmetatable(L, -2);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &state_key);
    }
    lua_pop(L, 1);
}

gm_lua_state *gm_lua_find_state(lua_State *L) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
    gm_lua_state *state = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return state;
}

void gm_lua_push_function(lua_State *L, lua_CFunction function) {
    lua_rawgetp(L, LUA_REGISTRYINDEX, &state_key);
    lua_pushcclosure(L, function, 1);
}

static int build_module(lua_State *L) {
    lua_newtable(L);
    lua_newtable(L);
    gm_lua_open_handles(L);
    gm_lua_open_device(L);
    gm_lua_open_simulator(L);
    gm_lua_open_stream(L);
    gm_lua_open_event(L);
    gm_lua_open_code(L);
    gm_lua_open_kernel(L);
    gm_lua_open_resource(L);
    gm_lua_open_constructors(L);
    gm_lua_open_block(L);
    gm_lua_open_executor(L);
    gm_lua_open_storage(L);
    gm_lua_open_plan(L);
    gm_lua_open_operations(L);
    gm_lua_open_host(L);
    gm_lua_open_sink(L);
    gm_lua_open_thread(L);
    gm_lua_open_worker(L);
    gm_lua_open_worker_process(L);
    gm_lua_open_pacer(L);
    gm_lua_open_audit(L);
    gm_lua_open_prune(L);
    gm_lua_open_trace(L);
    gm_lua_open_report(L);
    gm_lua_open_json(L);
    gm_lua_open_cache_file(L);
    gm_lua_open_cache(L);
    gm_lua_open_safetensors(L);
    gm_lua_open_files(L);
    gm_lua_open_utilities(L);
    gm_lua_open_doctor(L);
    lua_setfield(L, GM_LUA_MODULE, "_internal");
    gm_lua_set_string(L, "version", GPUMEM_VERSION);
    return 1;
}

int luaopen_gpumem(lua_State *L) {
    luaL_checkversion(L);
    /* Loading again, as busted does for each file, must not disown the handles made so far. */
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &module_key) != LUA_TNIL) {
        return 1;
    }
    gm_process_watch_forks();
    ensure_state(L);
    gm_lua_push_function(L, build_module);
    lua_call(L, 0, 1);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &module_key);
    return 1;
}
