/* What trace.c needs from trace_replay.c. */
#pragma once

#include "binding/binding.h"

/* replay_trace(trace, resource, [progress]) gives the table that gpumem.trace.replay does.
 * `progress(events_done, events)` is called now and then; if it raises, so does the replay, after
 * freeing its blocks. */
int gm_lua_replay_trace(lua_State *L);
