#include <stdio.h>

#include "base/size.h"
#include "binding/block.h"

static gm_resource *self(lua_State *L) {
    return gm_lua_object(L, 1, GM_LUA_RESOURCE);
}

static inline gm_kind attempt(lua_State *L, gm_lua_state *state, gm_resource *resource,
                              const gm_request *request, gm_lua_block *handle, gm_error *error) {
    GM_TRY(gm_device_check_deferred(gm_resource_device(resource), error));
    gm_lua_note_origin(L, gm_resource_device(resource));
    gm_block *block;
    GM_TRY(gm_resource_allocate(resource, request, &block, error));
    gm_lua_adopt_block(handle, block);
    gm_lua_audit_block(L, state, block);
    handle->is_counted = true;
    state->garbage.live_bytes += handle->bytes;
    return GM_OK;
}

static void collect_if_due(lua_State *L, gm_lua_state *state) {
    gm_lua_collect_if_due(L, &state->garbage, gm_resource_device(self(L))->total_bytes);
}

static int allocate_block(lua_State *L, bool may_collect) {
    gm_lua_state *state = gm_lua_state_of(L);
    bool is_plain = lua_gettop(L) == 2; /* no stream and no tag */
    if (!is_plain) {
        lua_settop(L, 4);
    }
    const gm_handle *owner = gm_lua_handle(L, 1, GM_LUA_RESOURCE);
    bool is_tagged = !is_plain && !lua_isnil(L, 4);
    gm_lua_block *handle =
        gm_lua_new_block(L, GM_LUA_ALLOCATED, is_tagged ? GM_LUA_BLOCK_TAG : GM_LUA_BLOCK_KEEPER);
    gm_request request = {.bytes = gm_lua_size(L, 2, "bytes")};
    if (is_tagged) {
        request.tag = gm_lua_text(L, 4);
        lua_pushvalue(L, 4);
        lua_setiuservalue(L, -2, GM_LUA_BLOCK_TAG);
    }
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, GM_LUA_BLOCK_PARENT);
    if (state->audit) {
        gm_lua_audit_resource(L, state, 1);
    }
    bool may_be_due = gm_lua_count_request(&state->garbage);
    if (may_be_due && may_collect) {
        collect_if_due(L, state);
    }

    gm_error error;
    for (bool may_retry = may_collect;; may_retry = false) {
        /* Each time, since a collection may close either handle. */
        gm_resource *resource = owner->object ? owner->object : self(L);
        request.stream = is_plain ? NULL : gm_lua_optional_stream(L, 3);
        gm_kind kind = attempt(L, state, resource, &request, handle, &error);
        if (kind == GM_OK && may_be_due && !may_collect) {
            collect_if_due(L, state); /* so that garbage cannot change this answer */
        }
        if (kind == GM_OK || !may_retry ||
            !gm_lua_collecting_helped(L, resource, request.bytes, &error)) {
            return gm_lua_top_or_failure(L, kind, &error);
        }
    }
}

static int allocate(lua_State *L) {
    return allocate_block(L, true);
}

static int try_allocate(lua_State *L) {
    return allocate_block(L, false);
}

static int deallocate(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, gm_lua_free_block(L, 2, self(L), &error), &error);
}

static int reclaim(lua_State *L, gm_kind (*how)(gm_resource *, gm_error *)) {
    gm_resource *resource = self(L);
    gm_error error;
    gm_kind kind = how(resource, &error);
    kind = kind == GM_OK ? gm_device_check_deferred(gm_resource_device(resource), &error) : kind;
    return gm_lua_result(L, kind, &error);
}

static int reap_pending(lua_State *L) {
    return reclaim(L, gm_resource_reap);
}

static int trim(lua_State *L) {
    return reclaim(L, gm_resource_trim);
}

static int bytes_outstanding(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)gm_resource_outstanding(self(L)));
    return 1;
}

static int device_ordinal(lua_State *L) {
    lua_pushinteger(L, gm_resource_device(self(L))->ordinal);
    return 1;
}

static int stats(lua_State *L) {
    gm_stats figures = gm_resource_stats(self(L));
    lua_createtable(L, 0, 9);
    gm_lua_set_integer(L, "live_bytes", figures.live_bytes);
    gm_lua_set_integer(L, "live_blocks", figures.live_blocks);
    gm_lua_set_integer(L, "pending_bytes", figures.pending_bytes);
    gm_lua_set_integer(L, "reserved_bytes", figures.reserved_bytes);
    gm_lua_set_integer(L, "peak_live_bytes", figures.peak_live_bytes);
    gm_lua_set_integer(L, "peak_reserved_bytes", figures.peak_reserved_bytes);
    gm_lua_set_integer(L, "allocations", figures.allocations);
    gm_lua_set_integer(L, "failures", figures.failures);
    gm_lua_set_integer(L, "collected_blocks", figures.collected_blocks);
    return 1;
}

static int live(lua_State *L) {
    self(L);
    gm_handle *copy = gm_lua_own(L);
    gm_error error;
    gm_block_info *blocks;
    size_t count;
    if (gm_resource_live(self(L), &blocks, &count, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    copy->object = blocks;
    lua_createtable(L, (int)gm_min(count, INT32_MAX), 0);
    for (size_t i = 0; i < count; i++) {
        lua_createtable(L, 0, 4);
        gm_lua_set_integer(L, "ptr", blocks[i].ptr);
        gm_lua_set_integer(L, "bytes", blocks[i].bytes);
        gm_lua_set_text(L, "tag", blocks[i].tag);
        gm_lua_set_integer(L, "generation", blocks[i].generation);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    gm_lua_close(L, copy, GM_LUA_SCRATCH);
    return 1;
}

static int supports_block_use_tracking(lua_State *L) {
    lua_pushboolean(L, gm_resource_tracks_use(self(L)));
    return 1;
}

static int dropped_records(lua_State *L) {
    self(L);
    const gm_lua_state *state = gm_lua_state_of(L);
    if (state->mailbox) {
        state->deliver(L);
    }
    uint64_t count;
    gm_drop_reason reason;
    if (!gm_resource_dropped_records(self(L), &count, &reason)) {
        return luaL_error(L, "dropped_records needs a logging resource");
    }
    lua_pushinteger(L, (lua_Integer)count);
    if (count == 0) {
        return 1;
    }
    lua_pushstring(L, reason.text);
    return 2;
}

/* As in "logging(budget(pool)), 4 MiB in 1 block". */
static void describe(const gm_handle *handle, char *text, size_t size) {
    static const char closers[] = "))))))))))))))))";
    size_t used = 0;
    int depth = 0;
    const gm_resource *layer = handle->object;
    for (; gm_resource_inner(layer) && closers[depth]; layer = gm_resource_inner(layer), depth++) {
        used += (size_t)snprintf(text + used, size - used, "%s(", gm_resource_name(layer));
    }
    gm_stats figures = gm_resource_stats(handle->object);
    snprintf(text + used, size - used, "%s%.*s, %s in %llu block%s", gm_resource_name(layer), depth,
             closers, GM_SIZE(figures.live_bytes), (unsigned long long)figures.live_blocks,
             figures.live_blocks == 1 ? "" : "s");
}

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_resource)

void gm_lua_open_resource(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"allocate", allocate, 4},
        {"try_allocate", try_allocate, 4},
        {"deallocate", deallocate, 2},
        {"reap_pending", reap_pending, 1},
        {"trim", trim, 1},
        {"bytes_outstanding", bytes_outstanding, 1},
        {"device_ordinal", device_ordinal, 1},
        {"stats", stats, 1},
        {"live", live, 1},
        {"supports_block_use_tracking", supports_block_use_tracking, 1},
        {"dropped_records", dropped_records, 1},
        {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_RESOURCE,
                                     .name = "gpumem.resource",
                                     .methods = methods,
                                     .release = release,
                                     .retain = retain,
                                     .describe = describe};
    gm_lua_define(L, &type);
}
