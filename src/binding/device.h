/* The userdata of a device. */
#pragma once

#include "binding/core/core.h"

/* The latest successor of the device at `index`, which is also added to the audit. It raises as
 * gm_lua_object does. */
gm_device *gm_lua_device(lua_State *L, int index);

/* Pushes a list like that of device:findings. A Lua call may close a handle, so it asks for the
 * findings again after each. */
void gm_lua_push_findings(lua_State *L, gm_findings *(*findings_of)(lua_State *L));
