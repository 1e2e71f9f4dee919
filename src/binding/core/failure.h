/* Failures as scripts get them: nil, the message and the kind. */
#pragma once

#include <lua.h>

#include "binding/core/state.h"

/* Pushes nil, the message and the kind, and notes the failure. */
int gm_lua_failure(lua_State *L, const gm_error *error);

/* Pushes true, or the failure. */
int gm_lua_result(lua_State *L, gm_kind kind, const gm_error *error);

/* Gives the value on top, or pushes the failure. */
int gm_lua_top_or_failure(lua_State *L, gm_kind kind, const gm_error *error);

/* For a function that is about to return, and tells of the failure in results of its own. */
void gm_lua_note_failure(lua_State *L, const gm_error *error);

/* The same for nil, a message and a kind that are on top already. */
void gm_lua_note_failure_on_top(lua_State *L);

/* If a function receives an injected failure and stops before it has asked gpumem anything else, it
 * stops because of that failure, whatever its words. So its message, on top, gets the failure's
 * mark. `function` is the one that stops; if NULL, it is the first Lua function from `level`. */
void gm_lua_add_mark(lua_State *L, int level, const void *function);

/* The script calls this function of ours. Unless that only cleans up or logs, it has gone on. */
void gm_lua_forget_injected(gm_lua_state *state, const char *function);
