/* What every file of the Lua binding includes: the common parts, and the few functions that one
 * type offers another without a header of its own.
 *
 * Rules at this boundary:
 * - Any Lua call that allocates may run finalizers, and those may close any handle. So make the
 *   result's userdata first (it starts closed), then fetch the parents' objects, then acquire.
 * - Any Lua call may raise. So hold no lock across one, and give C memory to gm_lua_own first.
 * - Each function registered here has the state's gm_lua_state as its first upvalue. */
#pragma once

#include <gpumem.h>

#include "binding/handle.h"
#include "binding/module.h"
#include "binding/values.h"
#include "memory/resource.h"

/* device.c */

/* The device at `index` as it is now, after any recovery. Raises as gm_lua_object does. */
gm_device *gm_lua_device(lua_State *L, int index);

/* resource.c */

/* Collects garbage if the failure is a shortage, and says whether that released memory which could
 * cure it. */
bool gm_lua_collecting_helped(lua_State *L, gm_resource *resource, const gm_error *failure);

/* simulator.c */

/* Tells a simulator which line of Lua the calls that follow come from. Allocates nothing. */
void gm_lua_note_origin(lua_State *L, const gm_device *device);

int gm_lua_inject(lua_State *L);
int gm_lua_calls(lua_State *L);

/* stream.c */

/* The stream at `index`, or NULL for nil. */
gm_stream *gm_lua_optional_stream(lua_State *L, int index);

/* code.c, kernel.c, launch.c */

int gm_lua_load_ptx(lua_State *L);
int gm_lua_compile(lua_State *L);
int gm_lua_new_kernel(lua_State *L);
int gm_lua_stream_launch(lua_State *L);
int gm_lua_executor_launch(lua_State *L);

/* callback.c */

int gm_lua_new_callback_sink(lua_State *L);

/* Hands the waiting records to their callbacks, if this is a moment for it. Does not raise. */
void gm_lua_deliver(lua_State *L, gm_lua_state *state);

/* sink.c */

void gm_lua_push_record(lua_State *L, const gm_record *record);

/* thread.c */

/* Interrupts the threads that the state started, and gives them a moment to end. */
void gm_lua_stop_threads(gm_lua_state *state);
