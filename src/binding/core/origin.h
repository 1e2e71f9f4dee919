/* Tells a simulator, and the audit of a scenario's run, what a script does and on which line.
 * The Lua states that a run starts, such as its threads', share its audit. Outside a run there is
 * none, and the functions for it do nothing. */
#pragma once

#include "binding/core/state.h"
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

/* Pushes a table whose weak keys are those resources, and whose values order them by last use. */
void gm_lua_push_audited_resources(lua_State *L, const gm_audit *audit);

/* Call it before giving the device work. It tells a simulator which line of Lua that comes from,
 * and adds the device to the audit. It allocates nothing in Lua. */
void gm_lua_note_origin(lua_State *L, gm_device *device);

/* In a run, tells a simulator the line that allocated the block in place of that. */
void gm_lua_note_allocation_line(const gm_block *block);
