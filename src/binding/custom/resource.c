/* gpumem.resource.custom, and what PyTorch's allocator needs besides. */
#include <stdlib.h>

#include "binding/block.h"
#include "binding/constructors.h"
#include "binding/custom/custom.h"
#include "binding/device.h"
#include "memory/virtual.h"

static gm_kind check_thread(const gm_custom *self, gm_error *error) {
    if (self->all->is_closed || !pthread_equal(self->all->thread, pthread_self())) {
        return gm_fail(error, GM_FAILED_PRECONDITION,
                       "a custom resource works only on the thread that made it");
    }
    return GM_OK;
}

static gm_kind check_may_call(const gm_custom *self, gm_error *error) {
    GM_TRY(check_thread(self, error));
    if (self->is_busy || gm_lua_is_in_finalizer(self->all->L)) {
        return gm_fail(error, GM_FAILED_PRECONDITION, "a custom resource cannot be used %s",
                       self->is_busy ? "by its own functions, which must ask their upstream"
                       : GM_LUA_IS_OLDER && !GM_LUA_IS_JIT
                           ? "in a finalizer, or while the collector is stopped"
                           : "in a finalizer");
    }
    return GM_OK;
}

static void discard(gm_allocator *base, gm_piece *piece) {
    luaL_unref(((gm_custom *)base)->all->L, LUA_REGISTRYINDEX, ((gm_custom_job *)piece)->value);
    free(piece);
}

static gm_kind attempt(gm_custom *self, const gm_request *request, gm_piece **out,
                       gm_error *error) {
    GM_TRY(gm_customs_run(self->all, error));
    gm_custom_job *job = malloc(sizeof *job);
    if (job == NULL) {
        return gm_fail_host_memory(error);
    }
    *job = (gm_custom_job){.owner = self, .value = LUA_NOREF};
    gm_kind kind = gm_custom_call(GM_CUSTOM_ALLOCATE, job, request, error);
    if (kind == GM_OK) {
        *out = &job->piece;
    } else {
        discard(&self->base, &job->piece);
    }
    return kind;
}

static gm_kind allocate(gm_allocator *base, const gm_request *request, gm_piece **out,
                        gm_error *error) {
    gm_custom *self = (gm_custom *)base;
    GM_TRY(check_may_call(self, error));
    gm_kind kind = attempt(self, request, out, error);
    /* The upstream's refusal may have started a collection, whose frees had to wait. */
    bool may_have_room = (kind == GM_OUT_OF_MEMORY || kind == GM_OUT_OF_BUDGET) &&
                         self->all->has_jobs && !self->all->state->is_in_allocator;
    return may_have_room ? attempt(self, request, out, error) : kind;
}

static void queue_free(gm_allocator *base, gm_piece *piece) {
    (void)base;
    gm_customs_queue((gm_custom_job *)piece);
}

static void queue_end(gm_allocator *base) {
    gm_customs_queue(&((gm_custom *)base)->end);
}

static gm_kind reclaim(gm_allocator *base, bool trims, gm_error *error) {
    gm_custom *self = (gm_custom *)base;
    GM_TRY((trims ? check_may_call : check_thread)(self, error));
    GM_TRY(gm_customs_run(self->all, error));
    return trims ? gm_custom_call(GM_CUSTOM_TRIM, &self->end, NULL, error) : GM_OK;
}

static void push_list(lua_State *L) {
    luaL_checktype(L, 2, LUA_TTABLE);
    gm_lua_check_options(L, 2, gm_custom_names + GM_CUSTOM_ALLOCATE);
    lua_createtable(L, GM_CUSTOM_TRIM, 0);
    for (int function = GM_CUSTOM_ALLOCATE; function <= GM_CUSTOM_TRIM; function++) {
        int type = lua_getfield(L, 2, gm_custom_names[function]);
        if (type != LUA_TFUNCTION && (type != LUA_TNIL || function != GM_CUSTOM_TRIM)) {
            luaL_error(L, "%s must be a function, not %s", gm_custom_names[function],
                       luaL_typename(L, -1));
        }
        lua_rawseti(L, -2, function);
    }
    gm_handle *upstream = gm_lua_new(L, GM_LUA_RESOURCE, sizeof *upstream, 0);
    upstream->object = gm_lua_inner_resource(L);
    gm_resource_retain(upstream->object);
    lua_rawseti(L, -2, GM_CUSTOM_UPSTREAM);
}

static int new_custom(lua_State *L) {
    lua_settop(L, 2);
    gm_customs *all = gm_customs_of(L);
    gm_handle *handle = gm_lua_new(L, GM_LUA_RESOURCE, sizeof *handle, 0);
    push_list(L);
    lua_rawgeti(L, -1, GM_CUSTOM_UPSTREAM);
    gm_resource *inner = gm_lua_object(L, -1, GM_LUA_RESOURCE);
    lua_pop(L, 1);
    int list = luaL_ref(L, LUA_REGISTRYINDEX);

    gm_error error;
    gm_resource *made = NULL;
    gm_custom *self = malloc(sizeof *self);
    if (self == NULL || gm_custom_create(inner, &self->base, &made, &error) != GM_OK) {
        luaL_unref(L, LUA_REGISTRYINDEX, list);
        free(self);
        return gm_lua_result(L, gm_fail_host_memory(&error), &error);
    }
    *self = (gm_custom){.base = {allocate, discard, queue_free, queue_end, reclaim},
                        .all = all,
                        .device = gm_resource_device(inner),
                        .end = {.owner = self, .value = list},
                        .older = all->newest,
                        .link = &all->newest,
                        .height = gm_resource_height(made)};
    if (self->older) {
        self->older->link = &self->older;
    }
    all->newest = self;
    gm_refcount_retain(&all->refs);
    gm_device_retain(self->device);
    handle->object = made;
    return 1;
}

/* allocator_of(resource): the `allocate` of the uppermost custom resource in it, or nothing. */
static int allocator_of(lua_State *L) {
    const gm_custom *self =
        (gm_custom *)gm_resource_allocator(gm_lua_object(L, 1, GM_LUA_RESOURCE));
    if (self == NULL || self->all != gm_lua_state_of(L)->customs) {
        return 0;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, self->end.value);
    lua_rawgeti(L, -1, GM_CUSTOM_ALLOCATE);
    return 1;
}

/* is_on(resource, device): and then whether its memory is the card's own. */
static int is_on(lua_State *L) {
    const gm_resource *resource = gm_lua_object(L, 1, GM_LUA_RESOURCE);
    lua_pushboolean(L, gm_resource_device(resource) == gm_lua_device(L, 2));
    lua_pushboolean(L, gm_resource_memory(resource) == GM_MEMORY_DEVICE);
    return 2;
}

/* limit_reserve(resource, bytes) */
static int limit_reserve(lua_State *L) {
    uint64_t bytes = gm_lua_size(L, 2, "limit");
    gm_error error;
    gm_kind kind = gm_resource_limit_reserve(gm_lua_object(L, 1, GM_LUA_RESOURCE), bytes, &error);
    return gm_lua_result(L, kind, &error);
}

/* new_virtual(device) */
static int new_virtual(lua_State *L) {
    gm_handle *handle = gm_lua_new(L, GM_LUA_RESOURCE, sizeof *handle, 0);
    gm_resource *made = NULL;
    gm_error error;
    gm_kind kind = gm_virtual_create(gm_lua_device(L, 1), &made, &error);
    handle->object = made;
    return gm_lua_top_or_failure(L, kind, &error);
}

/* map_virtual(block, offset, bytes, page_bytes) */
static int map_virtual(lua_State *L) {
    uint64_t offset = gm_lua_size(L, 2, "offset");
    uint64_t bytes = gm_lua_size(L, 3, "bytes");
    uint64_t page_bytes = gm_lua_size(L, 4, "page");
    gm_range range;
    gm_error error;
    gm_kind kind = gm_lua_range_regardless(L, 1, NULL, &range, &error);
    kind = kind == GM_OK ? gm_range_check(range, offset, bytes, &error) : kind;
    if (kind == GM_OK) {
        kind =
            gm_virtual_map((gm_range){range.block, range.ptr + offset, bytes}, page_bytes, &error);
    }
    return gm_lua_result(L, kind, &error);
}

void gm_lua_open_custom(lua_State *L) {
    static const gm_lua_function functions[] = {{"custom", new_custom, 2}, {0}};
    static const gm_lua_function internal[] = {
        {"allocator_of", allocator_of, GM_LUA_ANY},   {"is_on", is_on, GM_LUA_ANY},
        {"limit_reserve", limit_reserve, GM_LUA_ANY}, {"new_virtual", new_virtual, GM_LUA_ANY},
        {"map_virtual", map_virtual, GM_LUA_ANY},     {0}};
    gm_lua_export(L, GM_LUA_PUBLIC, "resource", functions);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
}
