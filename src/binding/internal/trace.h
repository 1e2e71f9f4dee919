/* What trace.c, trace_replay.c and report.c share. */
#pragma once

#include "binding/core/core.h"
#include "trace/trace.h"

/* Sets the fields of the table on top that describe the trace itself. */
void gm_lua_set_trace_fields(lua_State *L, const gm_trace *trace);

typedef struct {
    uint64_t bytes;
    uint64_t blocks;
    uint64_t private_bytes;
} gm_live_memory;

/* Pushes the list of the holders after the first `events` events, and returns their totals. The
 * caller keeps the trace alive while Lua code runs. */
gm_live_memory gm_lua_push_holders(lua_State *L, const gm_trace *trace, size_t events,
                                   gm_grouping by);

/* trace_columns(trace) gives a gpumem.torch.Columns. Nobody else may hold the handle. */
int gm_lua_trace_columns(lua_State *L);

/* new_trace(events) is gpumem.trace.new. */
int gm_lua_new_trace(lua_State *L);

/* Pushes a handle that owns an empty layout. */
gm_layout *gm_lua_new_layout(lua_State *L);

/* replay_trace(trace, resource, [progress], [wants_layout]) gives the table that
 * gpumem.trace.replay does, and then the layout that the resource gave the trace, if wanted.
 * `progress(events_done, events)` is called now and then; if it raises, so does the replay, after
 * freeing its blocks. */
int gm_lua_replay_trace(lua_State *L);
