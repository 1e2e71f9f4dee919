/* The module's entry point, which creates and finalizes the gm_lua_state. */
#include <stdlib.h>

#include "base/process.h"
#include "binding/custom/custom.h"
#include "binding/process/thread.h"
#include "exec/dlpack.h"
#include "log/mailbox.h"

/* Its address is a key in the registry. */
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
    if (state->exports) {
        gm_exports_close(state->exports);
        state->exports = NULL;
    }
    if (state->customs) {
        gm_lua_release_postponed(state);
        free(state->postponed.items);
        gm_customs_close(state->customs);
        state->customs = NULL;
    }
    return 0;
}

static int build_module(lua_State *L) {
    lua_newtable(L);
    lua_newtable(L);
#define OPEN(part) gm_lua_open_##part(L);
    GM_LUA_PARTS(OPEN)
#undef OPEN
    lua_setfield(L, GM_LUA_PUBLIC, "_internal");
    gm_lua_set_string(L, "version", GPUMEM_VERSION);
    return 1;
}

int luaopen_gpumem(lua_State *L) {
    gm_lua_check_host(L);
    luaL_checkversion(L);
    /* Loading again, as busted does for each file, must not disown the handles made so far. */
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &module_key) != LUA_TNIL) {
        return 1;
    }
    gm_process_watch_forks();
    gm_lua_open_ffi(L);
    gm_lua_ensure_state(L, close_state);
    gm_lua_push_function(L, build_module);
    lua_call(L, 0, 1);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &module_key);
    return 1;
}
