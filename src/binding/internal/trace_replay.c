/* Runs a replay for Lua, and describes the trace and the outcome in one table. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "binding/internal/trace.h"
#include "memory/adaptor/custom.h"
#include "trace/replay.h"

/* The stack of gm_lua_replay_trace. */
enum {
    TRACE = 1,
    RESOURCE,
    PROGRESS,
    LAYOUT,
    OWN_TRACE,
    PAUSE
};

typedef struct {
    gm_replay_result result;
    uint64_t capacity;
    bool injects_failures;
    bool is_modelled; /* whether what the resource reserved is what it would on a GPU */
} outcome;

/* Sets the field `key` of the table on top to the holders after the first `events` events. */
static gm_live_memory set_holders(lua_State *L, const char *key, const gm_trace *trace,
                                  size_t events) {
    gm_live_memory live = gm_lua_push_holders(L, trace, events, GM_BY_TAG);
    lua_setfield(L, -2, key);
    return live;
}

/* Pushes a table of a request and of the memory in use before it, and gives that memory's bytes.
 * `private_bytes` is what the private pools held. */
static uint64_t push_request(lua_State *L, const gm_trace *trace, size_t event, uint64_t bytes,
                             uint64_t stream_id, gm_text tag, uint64_t private_bytes) {
    lua_newtable(L);
    gm_lua_set_integer(L, "bytes", bytes);
    gm_lua_set_integer(L, "stream", stream_id);
    gm_lua_set_text(L, "tag", tag);
    gm_live_memory live = set_holders(L, "holders", trace, event);
    gm_lua_set_integer(L, "live_bytes", live.bytes);
    gm_lua_set_integer(L, "live_blocks", live.blocks);
    uint64_t idle = private_bytes - gm_min(private_bytes, live.private_bytes);
    if (idle > 0) {
        gm_lua_set_integer(L, "idle_private_bytes", idle);
    }
    return gm_min(live.bytes + idle, GM_SIZE_MAX);
}

static void push_recorded_oom(lua_State *L, const gm_trace *trace) {
    const gm_trace_refusal *refusal = &trace->refusal;
    uint64_t needed =
        refusal->bytes + push_request(L, trace, refusal->event, refusal->bytes, refusal->stream_id,
                                      gm_trace_tag(trace, refusal->tag),
                                      gm_steps_at(&trace->private_bytes, refusal->event));
    gm_lua_set_integer(L, "count", refusal->count);
    gm_lua_set_boolean(L, "replayed", refusal->replayed);
    if (refusal->survived) {
        gm_lua_set_boolean(L, "survived", true);
    }
    if (refusal->has_reserved_bytes) {
        gm_lua_set_integer(L, "reserved_bytes", refusal->reserved_bytes);
    }
    if (refusal->has_device_free_bytes) {
        gm_lua_set_integer(L, "device_free_bytes", refusal->device_free_bytes);
    }
    /* If the device itself had room, a limit that the trace does not show may have been the cause,
     * unless the allocator's own idle memory would have done. */
    bool may_be_limited =
        refusal->bytes <= refusal->device_free_bytes && needed > refusal->reserved_bytes;
    if (refusal->has_reserved_bytes && refusal->has_device_free_bytes && !may_be_limited) {
        gm_lua_set_boolean(L, "fragmentation",
                           needed <= refusal->reserved_bytes + refusal->device_free_bytes);
    }
}

/* Pushes the request that stopped the replay, and gives its bytes and those in use together. */
static uint64_t push_failed_request(lua_State *L, const gm_trace *trace,
                                    const gm_replay_result *result, bool *is_free) {
    size_t position = result->events_done;
    if (result->failed_in_private_pools) {
        uint64_t bytes = result->missing_private_bytes;
        *is_free = bytes == 0;
        return bytes + push_request(L, trace, position, bytes, 0, GM_TEXT(GM_PRIVATE_POOLS_TAG),
                                    result->private_bytes);
    }
    gm_trace_event event = trace->events.items[position];
    gm_trace_block block = trace->blocks.items[event.block];
    uint64_t used =
        push_request(L, trace, position, block.bytes, trace->streams.items[block.stream].id,
                     gm_trace_tag(trace, block.tag), result->private_bytes);
    gm_lua_set_integer(L, "id", (uint64_t)event.block + 1);
    *is_free = event.is_free;
    return block.bytes + used;
}

static void push_failure(lua_State *L, const gm_trace *trace, const outcome *run) {
    const gm_error *refusal = &run->result.refusal;
    bool is_free;
    uint64_t needed = push_failed_request(L, trace, &run->result, &is_free);
    gm_lua_set_string(L, "action", is_free ? "deallocate" : "allocate");
    gm_lua_set_integer(L, "event", run->result.events_done + 1);
    gm_lua_set_string(L, "kind", gm_kind_name(refusal->kind));
    gm_lua_set_string(L, "message", refusal->message);

    bool lacked_memory = refusal->kind == GM_OUT_OF_MEMORY || refusal->kind == GM_OUT_OF_BUDGET;
    bool had_room = needed + run->result.other_live_bytes <= run->capacity;
    if (lacked_memory && !is_free && !(had_room && run->injects_failures)) {
        gm_lua_set_boolean(L, "fragmentation", had_room);
    }
}

static void set_peaks(lua_State *L, const gm_trace *trace) {
    gm_lua_set_integer(L, "peak_live_bytes", trace->peak_live_bytes);
    set_holders(L, "peak_holders", trace, trace->peak_event);
    if (trace->recorded_peak_reserved_bytes > 0) {
        gm_lua_set_integer(L, "recorded_peak_reserved_bytes", trace->recorded_peak_reserved_bytes);
        gm_lua_set_integer(L, "recorded_peak_live_bytes", trace->recorded_peak_live_bytes);
    }
}

/* The names differ from the peaks', so that no program takes these for them. */
static void push_incomplete(lua_State *L, const gm_trace *trace) {
    lua_newtable(L);
    gm_lua_set_string(L, "reason", trace->incomplete);
    gm_lua_set_integer(L, "live_bytes", trace->peak_live_bytes);
    set_holders(L, "holders", trace, trace->peak_event);
    if (trace->recorded_peak_reserved_bytes > 0) {
        gm_lua_set_integer(L, "reserved_bytes", trace->recorded_peak_reserved_bytes);
    }
}

static void set_private_pools(lua_State *L, const gm_trace *trace) {
    uint64_t most = 0;
    for (size_t i = 0; i < trace->private_bytes.count; i++) {
        most = gm_max(most, trace->private_bytes.items[i].bytes);
    }
    if (most == 0) {
        return;
    }
    gm_lua_set_integer(L, "private_bytes", most);
    lua_newtable(L);
    for (size_t i = 0; i < trace->private_pools.count; i++) {
        const gm_private_pool *pool = &trace->private_pools.items[i];
        lua_newtable(L);
        gm_lua_set_integer(L, "bytes", pool->peak_bytes);
        if (pool->has_id) {
            lua_pushfstring(L, "(%I, %I)", (lua_Integer)pool->id[0], (lua_Integer)pool->id[1]);
            lua_setfield(L, -2, "id");
        }
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "private_pools");
}

void gm_lua_set_trace_fields(lua_State *L, const gm_trace *trace) {
    gm_lua_set_string(L, "format", trace->format);
    if (trace->gpu >= 0) {
        gm_lua_set_integer(L, "gpu", (uint64_t)trace->gpu);
    }
    gm_lua_set_integer(L, "allocations", trace->blocks.count);
    gm_lua_set_integer(L, "streams", trace->streams.count);
    if (trace->incomplete == NULL) {
        set_peaks(L, trace);
    } else {
        push_incomplete(L, trace);
        lua_setfield(L, -2, "incomplete");
    }
    set_private_pools(L, trace);
    if (trace->refusal.count > 0) {
        push_recorded_oom(L, trace);
        lua_setfield(L, -2, "recorded_oom");
    }
    lua_newtable(L);
    for (size_t i = 0; i < trace->notes.count; i++) {
        lua_pushstring(L, trace->notes.items[i].text);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "notes");
}

static void push_result(lua_State *L, const gm_trace *trace, const outcome *run) {
    bool completed = run->result.refusal.kind == GM_OK;
    lua_newtable(L);
    gm_lua_set_trace_fields(L, trace);
    gm_lua_set_boolean(L, "completed", completed);
    /* Any other figure could be mistaken for a saving over the job's own allocator. */
    if (completed && trace->incomplete == NULL && run->is_modelled) {
        gm_lua_set_integer(L, "peak_reserved_bytes", run->result.peak_reserved_bytes);
    }
    gm_lua_set_integer(L, "capacity_bytes", run->capacity);
    if (!completed) {
        push_failure(L, trace, run);
        lua_setfield(L, -2, "failure");
    }
}

/* Calls its first argument, if any, on the others. It is a gpumem call of its own, so as it returns
 * callback sinks get their records and an interpreter's interrupt takes effect. */
static int pause_replay(lua_State *L) {
    if (!lua_isnil(L, 1)) {
        lua_call(L, lua_gettop(L) - 1, 0);
    }
    return 0;
}

static void push_pause(lua_State *L) {
    static const gm_lua_function functions[] = {{"pause", pause_replay, GM_LUA_ANY}, {0}};
    lua_newtable(L);
    gm_lua_set_functions(L, functions);
    lua_getfield(L, -1, "pause");
    lua_remove(L, -2);
}

/* Leaves the error on the stack if there is one. */
static bool keep_going(void *context, size_t events_done) {
    lua_State *L = context;
    const gm_trace *trace = ((gm_handle *)lua_touserdata(L, OWN_TRACE))->object;
    lua_pushvalue(L, PAUSE);
    lua_pushvalue(L, PROGRESS);
    lua_pushinteger(L, (lua_Integer)events_done);
    lua_pushinteger(L, (lua_Integer)trace->events.count);
    return lua_pcall(L, 3, 0, 0) == LUA_OK;
}

static bool injects_failures(const gm_resource *resource) {
    for (; resource != NULL; resource = gm_resource_inner(resource)) {
        if (strcmp(gm_resource_name(resource), "faulty") == 0) {
            return true;
        }
    }
    return false;
}

/* The software driver's own allocators never fragment, so only the figures of a pool carry over,
 * and those of an allocator in Lua, which does its own placement. */
static bool is_modelled(const gm_resource *resource) {
    if (gm_resource_allocator(resource)) {
        return true;
    }
    while (gm_resource_inner(resource) != NULL) {
        resource = gm_resource_inner(resource);
    }
    return gm_resource_device(resource)->is_gpu || strcmp(gm_resource_name(resource), "pool") == 0;
}

int gm_lua_replay_trace(lua_State *L) {
    gm_lua_handle(L, TRACE, GM_LUA_TRACE);
    gm_lua_handle(L, RESOURCE, GM_LUA_RESOURCE);
    bool has_private_pools = lua_toboolean(L, LAYOUT + 1);
    lua_settop(L, LAYOUT);
    gm_layout *layout = NULL;
    if (lua_toboolean(L, LAYOUT)) {
        layout = gm_lua_new_layout(L);
        lua_replace(L, LAYOUT);
    }
    gm_handle *own = gm_lua_new(L, GM_LUA_TRACE, sizeof *own, 0);
    lua_toclose(L, OWN_TRACE);
    push_pause(L);

    /* Lua code runs during the replay and may close the caller's handles. */
    gm_trace *trace = gm_lua_object(L, TRACE, GM_LUA_TRACE);
    gm_resource *resource = gm_lua_object(L, RESOURCE, GM_LUA_RESOURCE);
    gm_trace_retain(trace);
    own->object = trace;
    gm_resource_retain(resource);
    outcome run = {
        .capacity = gm_resource_capacity(resource),
        .injects_failures = injects_failures(resource),
        .is_modelled = is_modelled(resource),
    };
    gm_error error;
    gm_replay_observer observer = {keep_going, L, layout, has_private_pools};
    gm_kind kind = gm_replay(trace, resource, &observer, &run.result, &error);
    gm_resource_release(resource);

    if (lua_gettop(L) > PAUSE) {
        return lua_error(L);
    }
    if (kind != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    push_result(L, trace, &run);
    if (layout == NULL) {
        return 1;
    }
    lua_pushvalue(L, LAYOUT);
    return 2;
}
