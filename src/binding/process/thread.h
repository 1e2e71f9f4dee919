/* The threads that a Lua state has started. */
#pragma once

#include "binding/core/state.h"

/* Interrupts them, and gives them a moment to end. */
void gm_lua_stop_threads(gm_lua_state *state);
