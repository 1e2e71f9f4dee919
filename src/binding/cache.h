/* The code that gpumem.cache and gpumem.cache_file share, and the cache of device:compile. */
#pragma once

#include "binding/core/core.h"

/* Checks the options at `index`, and gives their timeout in nanoseconds. */
uint64_t gm_lua_lock_timeout(lua_State *L, int index);

/* Pushes the state's own handle to the cache at `path`, which stays open from one compilation to
 * the next. Its object is NULL if the host is out of memory. */
gm_handle *gm_lua_push_compile_cache(lua_State *L, const char *path);

/* Pushes where device:compile keeps its cache unless told otherwise, or nil for nowhere. */
void gm_lua_push_default_cache_path(lua_State *L);

/* Gives the handle's one warning, if it is due. */
void gm_lua_warn_of_cache(lua_State *L, gm_handle *handle);

/* In both, `write_error` is NULL or GM_OK if there is none. */
void gm_lua_warn_once(lua_State *L, bool *warned, const gm_error *write_error);
int gm_lua_push_validity(lua_State *L, const gm_error *write_error);
