/* What the two kinds of cache handle have in common. */
#pragma once

#include "binding/binding.h"

/* Checks the options at `index`, and gives their timeout in nanoseconds. */
uint64_t gm_lua_lock_timeout(lua_State *L, int index);

/* In both, `trouble` is NULL or GM_OK if there is none. */
void gm_lua_warn_once(lua_State *L, bool *warned, const gm_error *trouble);
int gm_lua_push_validity(lua_State *L, const gm_error *trouble);
