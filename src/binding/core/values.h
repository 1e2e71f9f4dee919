/* Reads arguments and options, and sets the fields of results. Misuse raises. A returned text
 * belongs to Lua, and lasts as long as its string is reachable. */
#pragma once

#include <stdint.h>

#include "base/status.h"
#include "base/text.h"
#include "binding/core/compat.h"

/* Raises an out-of-memory error, for code that cannot return a failure. */
_Noreturn void gm_lua_raise_no_memory(lua_State *L);

/* These raise, naming `what`, unless the value at `index` is a size, or a whole number in range. */
uint64_t gm_lua_size(lua_State *L, int index, const char *what);
lua_Integer gm_lua_integer(lua_State *L, int index, const char *what, lua_Integer least,
                           lua_Integer most);

/* Raises unless the value at `index` is a number from `least` to `most`. */
lua_Number gm_lua_number(lua_State *L, int index, const char *what, lua_Number least,
                         lua_Number most);

/* Gives NULL, or why the value at `index` is no size. */
const char *gm_lua_to_size(lua_State *L, int index, uint64_t *bytes);

/* A string, and not a number that Lua would convert. A path also has no NUL. */
gm_text gm_lua_text(lua_State *L, int index);
const char *gm_lua_path(lua_State *L, int index);

/* The bytes of a string or an FFI buffer. It may run finalizers. */
gm_text gm_lua_bytes(lua_State *L, int index);

/* Whether the table at the absolute `index` has no gaps and no other keys. It does not raise. */
bool gm_lua_is_list(lua_State *L, int index);

/* The length of such a table. Raises on any other. */
size_t gm_lua_list_length(lua_State *L, int index, const char *what);

/* Raises unless the argument is absent, or a table with no key outside `keys` (NULL ends it). */
void gm_lua_check_options(lua_State *L, int index, const char *const *keys);

/* Pushes the option and gives true if it is set; else pushes nothing. */
bool gm_lua_option(lua_State *L, int index, const char *key);
uint64_t gm_lua_size_option(lua_State *L, int index, const char *key, uint64_t fallback);
lua_Integer gm_lua_integer_option(lua_State *L, int index, const char *key, lua_Integer least,
                                  lua_Integer fallback);
bool gm_lua_boolean_option(lua_State *L, int index, const char *key, bool fallback);

/* Set a field of the table on top. */
void gm_lua_set_integer(lua_State *L, const char *key, uint64_t value);
void gm_lua_set_boolean(lua_State *L, const char *key, bool value);
void gm_lua_set_string(lua_State *L, const char *key, const char *value);
void gm_lua_set_text(lua_State *L, const char *key, gm_text value);
