/* DLPack, for scripts and for gpumem.h. Indices are absolute. */
#pragma once

#include "binding/core/core.h"
#include "exec/dlpack.h"

/* Exports the storage at `index`. */
gm_kind gm_lua_export_tensor(lua_State *L, int index, void *stream, gm_dl_tensor **out,
                             gm_error *error);

/* Pushes storage of the executor at `index`. Nothing raises once it has taken over `given`. */
gm_kind gm_lua_import_tensor(lua_State *L, int index, gm_dl_tensor *given, void *stream,
                             gm_error *error);
