/* Collects garbage at points that repeat from one run of a scenario to the next.
 *
 * Lua's own pace goes by bytes, and those vary: tables grow as their keys collide, and each state
 * hashes strings with another seed. The objects that a program makes do not vary. So the collector
 * is stopped, an allocator in front of the state's own adds up the new objects, and once there are
 * enough a hook collects at the next call. */
#include "base/size.h"
#include "binding/core/core.h"

#define LEAST_ALLOWANCE (8 * GM_MIB)

/* Garbage that is no object, such as the inside of a long list, is collected after this much. */
#define BACKSTOP (256 * GM_MIB)

enum {
    /* A smaller string may be one that Lua interns, and then whether it is new depends on more. */
    SMALLEST_COUNTED_STRING = 128
};

typedef struct gm_pacer {
    lua_Alloc allocate;
    void *allocator_data;
    lua_State *thread;
    bool was_running;
    bool is_paused;
    uint64_t allowance;
    uint64_t object_bytes;
    uint64_t all_bytes;

    bool armed; /* our hook stands in for this one */
    lua_Hook hook;
    int hook_mask;
    int hook_count;
} pacer;

static pacer *pacer_of(lua_State *L) {
    return gm_lua_find_state(L)->pacer;
}

/* (boolean): the runner's own objects differ with the kind of run, so they are left uncounted. */
static int pause_pacer(lua_State *L) {
    pacer *self = pacer_of(L);
    if (self) {
        self->is_paused = lua_toboolean(L, 1);
    }
    return 0;
}

static void on_due(lua_State *L, lua_Debug *where);

static void disarm(pacer *self) {
    if (self->armed && lua_gethook(self->thread) == on_due) {
        lua_sethook(self->thread, self->hook, self->hook_mask, self->hook_count);
    }
    self->armed = false;
}

static int collect(lua_State *L) {
    lua_gc(L, LUA_GCCOLLECT);
    pacer *self = pacer_of(L);
    if (self) {
        disarm(self);
        self->object_bytes = 0;
        self->all_bytes = 0;
        /* In powers of two, which a few bytes more or less do not change. */
        uint64_t live = (uint64_t)lua_gc(L, LUA_GCCOUNT) * GM_KIB;
        for (self->allowance = LEAST_ALLOWANCE; 2 * self->allowance < live;) {
            self->allowance *= 2;
        }
    }
    return 0;
}

static void on_due(lua_State *L, lua_Debug *where) {
    (void)where;
    collect(L);
    if (lua_gethook(L) == on_due) {
        lua_sethook(L, NULL, 0, 0); /* a coroutine that inherited it */
    }
}

static void arm(pacer *self, int mask) {
    if (!self->armed) {
        self->armed = true;
        self->hook = lua_gethook(self->thread);
        self->hook_mask = lua_gethookmask(self->thread);
        self->hook_count = lua_gethookcount(self->thread);
    } else if (lua_gethook(self->thread) != on_due || lua_gethookmask(self->thread) == mask) {
        return;
    }
    lua_sethook(self->thread, on_due, mask, 1);
}

/* For a new object, `old_size` is its type. */
static void *allocate(void *data, void *old, size_t old_size, size_t size) {
    pacer *self = data;
    if (!self->is_paused && old == NULL && old_size >= LUA_TSTRING &&
        (old_size != LUA_TSTRING || size >= SMALLEST_COUNTED_STRING)) {
        self->object_bytes += size;
    }
    self->all_bytes += old == NULL ? size : size - gm_min(size, old_size);
    if (self->all_bytes > BACKSTOP + 4 * self->allowance) {
        arm(self, LUA_MASKCALL | LUA_MASKCOUNT);
    } else if (self->object_bytes > self->allowance) {
        arm(self, LUA_MASKCALL);
    }
    return self->allocate(self->allocator_data, old, old_size, size);
}

static int end_pacing(lua_State *L) {
    pacer *self = lua_touserdata(L, 1);
    if (pacer_of(L) == self) {
        gm_lua_find_state(L)->pacer = NULL;
        disarm(self);
        lua_setallocf(L, self->allocate, self->allocator_data);
        lua_gc(L, self->was_running ? LUA_GCRESTART : LUA_GCSTOP);
    }
    return 0;
}

/* Paces the collector until the value that it gives is closed. Under a pacer, it gives nil. */
static int pace_collector(lua_State *L) {
    if (pacer_of(L)) {
        return 0;
    }
    pacer *self = lua_newuserdatauv(L, sizeof *self, 1);
    *self = (pacer){.allowance = LEAST_ALLOWANCE};
    lua_pushthread(L);
    lua_setiuservalue(L, -2, 1);
    static const luaL_Reg methods[] = {{"__close", end_pacing}, {"__gc", end_pacing}, {NULL, NULL}};
    luaL_newlib(L, methods);
    lua_setmetatable(L, -2);
    self->thread = L;
    self->was_running = lua_gc(L, LUA_GCISRUNNING) > 0;
    self->allocate = lua_getallocf(L, &self->allocator_data);
    lua_gc(L, LUA_GCSTOP);
    lua_setallocf(L, allocate, self);
    gm_lua_state_of(L)->pacer = self;
    return 1;
}

void gm_lua_open_pacer(lua_State *L) {
    static const gm_lua_function internal[] = {{"pace_collector", pace_collector, GM_LUA_ANY},
                                               {"pause_pacer", pause_pacer, GM_LUA_ANY},
                                               {"collect", collect, GM_LUA_ANY},
                                               {0}};
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
}
