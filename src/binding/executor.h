/* The userdata of an executor. */
#pragma once

#include "binding/storage.h"

/* Raises on another type or a closed handle. It also tells a simulator the line of Lua. */
gm_executor *gm_lua_executor(lua_State *L, int index);

/* Pushes a table whose weak keys are the executors that were made in this Lua state. */
void gm_lua_push_executors(lua_State *L);

/* Pushes new storage like `description` from the executor at the absolute `index`: ready with
 * `data`, or uninitialized if that is NULL. When memory is short it collects garbage and tries once
 * more. On a failure it pushes a closed handle. `data` and `tag` must outlast a collection. */
gm_kind gm_lua_make_storage(lua_State *L, int index, const gm_tensor *description, const void *data,
                            gm_text tag, gm_error *error);
