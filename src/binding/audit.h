/* A Lua state's part in the audit of a scenario's run. The states that it starts, for threads and
 * for the run itself, share that audit. Outside a run there is none, and these do nothing. */
#pragma once

#include "binding/binding.h"
#include "memory/audit.h"

/* Takes a reference of its own. `audit` may be NULL. */
void gm_lua_set_audit(gm_lua_state *state, gm_audit *audit);

/* The innermost line that is running outside gpumem's own modules, or else inside them. */
gm_lua_origin gm_lua_audit_origin(lua_State *L, const gm_audit *audit);

/* The script is using the device. It allocates nothing in Lua. */
static inline void gm_lua_audit_device(lua_State *L, const gm_lua_state *state, gm_device *device) {
    /* A finalizer may be for something from before the run. */
    if (state->audit && !gm_lua_is_in_finalizer(L)) {
        gm_audit_add_device(state->audit, device);
    }
}

/* The script has allocated the block. It allocates nothing in Lua. */
static inline void gm_lua_audit_block(lua_State *L, const gm_lua_state *state, gm_block *block) {
    if (state->audit) {
        gm_audit_add_block(state->audit, block,
                           gm_text_of(gm_lua_audit_origin(L, state->audit).text));
    }
}

/* The script allocates from the resource at the absolute `index`. There must be an audit. */
void gm_lua_audit_resource(lua_State *L, const gm_lua_state *state, int index);
