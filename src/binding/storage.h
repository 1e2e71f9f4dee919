/* The userdata of storage. Each handle has its own gm_tensor, with one reference. Any Lua call that
 * allocates may close any handle. So copy what you need to describe an output, create the output,
 * and only then fetch the executor and the inputs again. */
#pragma once

#include "binding/core/core.h"
#include "exec/executor.h"

/* Raises on another type or a closed handle. */
const gm_tensor *gm_lua_tensor(lua_State *L, int index);

/* The same for index 1. It also tells a simulator the line of Lua. */
const gm_tensor *gm_lua_storage_self(lua_State *L);

/* Pushes a closed handle with a copy of `description`. Once its storage is set, open it. */
gm_tensor *gm_lua_new_storage(lua_State *L, const gm_tensor *description);
void gm_lua_open_tensor(gm_tensor *tensor);

void gm_lua_close_storage(lua_State *L, int index);

/* Gives the storage on top; or, if its operation was refused, closes it and pushes the failure. */
int gm_lua_output_or_failure(lua_State *L, gm_kind recorded, const gm_error *error);
