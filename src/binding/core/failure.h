/* Returns failures to scripts as nil, a message and a kind. */
#pragma once

#include "binding/core/state.h"

/* Pushes nil, the message and the kind, and notes the failure. */
int gm_lua_failure(lua_State *L, const gm_error *error);

/* Pushes true, or the failure. */
int gm_lua_result(lua_State *L, gm_kind kind, const gm_error *error);

/* Gives the value on top, or pushes the failure. */
int gm_lua_top_or_failure(lua_State *L, gm_kind kind, const gm_error *error);

/* Records a failure that the running function is about to return in a format of its own. */
void gm_lua_note_failure(lua_State *L, const gm_error *error);

/* The same for nil, a message and a kind that are on top already. */
void gm_lua_note_failure_on_top(lua_State *L);

/* Appends the injected failure's mark to the message on top, if the function that is stopping
 * received that failure and has not called gpumem since. `function` is that function, or NULL for
 * the first Lua function from `level`. */
void gm_lua_add_mark(lua_State *L, int level, const void *function);

/* Call this when the script calls our `function`. Unless that only cleans up or logs, the script
 * has handled the injected failure. */
void gm_lua_forget_injected(gm_lua_state *state, const char *function);
