/* Converts numbers, shapes and dtypes between Lua and tensors. A wrong type raises, and a wrong
 * value is InvalidArgument. Indices are absolute. */
#pragma once

#include "binding/core/core.h"
#include "exec/tensor.h"

/* The dtype named at `index`. For nil it is `fallback`, or f32 if that is NULL. */
gm_kind gm_lua_dtype(lua_State *L, int index, const gm_dtype *fallback, const gm_dtype **out,
                     gm_error *error);

/* Describes a tensor whose shape, a count or a list, is at `index`. */
gm_kind gm_lua_shape(lua_State *L, int index, const gm_dtype *dtype, gm_tensor *tensor,
                     gm_error *error);

/* Describes a tensor from the options `dtype` and `shape`. Without a shape it has that of the list
 * at `list` if that is not 0, or else is a row of `bytes`. */
gm_kind gm_lua_layout(lua_State *L, int options, const gm_dtype *fallback, int list, uint64_t bytes,
                      gm_tensor *tensor, gm_error *error);

void gm_lua_push_shape(lua_State *L, const gm_tensor *tensor);

/* True for a string or an FFI buffer, and false for a list. Raises on any other value. */
bool gm_lua_data_is_bytes(lua_State *L, int index, gm_text *bytes);

/* Why LuaJIT's number at `index` would become another value of that dtype, or NULL. */
const char *gm_lua_why_changed(lua_State *L, int index, const gm_dtype *dtype);

/* The data at `index` as exactly the tensor's bytes. A list is flat, or nested in the
 * tensor's shape. It may push what holds the bytes. */
gm_kind gm_lua_encode(lua_State *L, int index, const gm_tensor *tensor, const void **data,
                      gm_error *error);

/* The number at `index` as one element. */
gm_kind gm_lua_encode_element(lua_State *L, int index, const gm_dtype *dtype, uint64_t *bits,
                              gm_error *error);

void gm_lua_push_element(lua_State *L, const gm_dtype *dtype, uint64_t bits);

/* Pushes nested lists of that shape, or a number if the rank is 0. Returns the end of the data. */
const char *gm_lua_push_elements(lua_State *L, const gm_dtype *dtype, int rank,
                                 const uint64_t *shape, const char *data);
