/* Converts log records to Lua tables. */
#pragma once

#include "binding/core/core.h"

void gm_lua_push_record(lua_State *L, const gm_record *record);
