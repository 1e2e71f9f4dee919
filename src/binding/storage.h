/* Executors and storage as scripts hold them. A storage's handle has its own gm_tensor, with one
 * reference. As everywhere, a Lua call that allocates may close any handle: copy what you need to
 * describe an output, make it, and only then fetch the executor and the inputs again. */
#pragma once

#include "binding/binding.h"
#include "exec/executor.h"

/* These raise on another type or a closed handle. gm_lua_executor also tells a simulator the line
 * of Lua. */
gm_executor *gm_lua_executor(lua_State *L, int index);
const gm_tensor *gm_lua_tensor(lua_State *L, int index);

/* Pushes new storage like `description` from the executor at the absolute `index`: ready with
 * `data`, or uninitialized if that is NULL. When memory is short it collects garbage and tries once
 * more. On a failure it pushes a closed handle. `data` and `tag` must outlast a collection. */
gm_kind gm_lua_make_storage(lua_State *L, int index, const gm_tensor *description, const void *data,
                            gm_text tag, gm_error *error);

/* Pushes a closed handle with a copy of `description`. Once its storage is set, open it. */
gm_tensor *gm_lua_new_storage(lua_State *L, const gm_tensor *description);
void gm_lua_open_tensor(gm_tensor *tensor);

void gm_lua_close_storage(lua_State *L, int index);

/* Gives the storage on top; or, if its operation was refused, closes it and pushes the failure. */
int gm_lua_output_or_failure(lua_State *L, gm_kind recorded, const gm_error *error);

/* exec:capture, from plan.c. */
int gm_lua_capture(lua_State *L);
