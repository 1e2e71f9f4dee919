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

/* The device at `index` as it is now, after any recovery; it joins the audit. Raises as
 * gm_lua_object does. */
gm_device *gm_lua_device(lua_State *L, int index);

/* Pushes a list like that of device:findings. It asks for the findings afresh after each Lua call.
 */
void gm_lua_push_findings(lua_State *L, gm_findings *(*findings_of)(lua_State *L));

/* pacer.c */

/* False in a finalizer, and if the script has stopped the collector. */
bool gm_lua_may_collect(lua_State *L);

/* simulator.c */

/* Call it before giving the device work. It tells a simulator which line of Lua that comes from,
 * and adds the device to the audit. It allocates nothing in Lua. */
void gm_lua_note_origin(lua_State *L, gm_device *device);
void gm_lua_note_origin_in(lua_State *L, const gm_lua_state *state, gm_device *device);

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
