/* What trace.c, trace_replay.c and report.c share. */
#pragma once

#include "binding/core/core.h"
#include "trace/trace.h"

/* Sets the fields of the table on top that describe the trace itself. */
void gm_lua_set_trace_fields(lua_State *L, const gm_trace *trace);

/* Pushes a handle that owns an empty layout. */
gm_layout *gm_lua_new_layout(lua_State *L);

/* replay_trace(trace, resource, [progress], [wants_layout]) gives the table that
 * gpumem.trace.replay does, and then the layout that the resource gave the trace, if wanted.
 * `progress(events_done, events)` is called now and then; if it raises, so does the replay, after
 * freeing its blocks. */
int gm_lua_replay_trace(lua_State *L);
