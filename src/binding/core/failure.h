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
