/* A keeper is a reusable userdata that carries the finalizer for a block.
 *
 * Lua frees a userdata with a finalizer one cycle late, so its incremental collector falls ever
 * further behind a loop that creates them. A block therefore has no finalizer. It and its keeper
 * reference each other until the block is freed, and become garbage together if it is dropped.
 *
 * Each keeper also has a slot in a weak table. A freed block's slot is idle, and the next block
 * takes it with its keeper. Lua removes an object from such a table before it queues the finalizer,
 * so a keeper that is found there has no finalizer pending. An empty slot gets a new keeper. */
#include <assert.h>

#include "binding/block.h"

enum {
    KEPT_BLOCK = 1, /* a keeper's user value */
    FIRST_SLOTS = 64
};

typedef struct {
    gm_handle handle;
    uint32_t slot; /* 0 while it keeps no block */
} keeper;

/* Doubles the slots, unless a finalizer that runs meanwhile has freed or added some. */
static void add_slots(lua_State *L, gm_lua_keepers *keepers) {
    uint32_t before = keepers->slot_count;
    uint32_t count = before ? 2 * before : FIRST_SLOTS;
    uint32_t *idle = lua_newuserdatauv(L, count * sizeof *idle, 0);
    if (keepers->idle_count > 0 || keepers->slot_count != before) {
        lua_pop(L, 1);
        return;
    }
    lua_rawsetp(L, LUA_REGISTRYINDEX, &keepers->idle);
    keepers->idle = idle;
    keepers->slot_count = count;
    for (uint32_t slot = count; slot > before; slot--) {
        idle[keepers->idle_count++] = slot;
    }
}

static void give_up_slot(gm_lua_keepers *keepers, keeper *self) {
    if (self->slot != 0) {
        assert(keepers->idle_count < keepers->slot_count);
        keepers->idle[keepers->idle_count++] = self->slot;
        self->slot = 0;
    }
}

void gm_lua_assign_keeper(lua_State *L, gm_lua_keepers *keepers) {
    while (keepers->idle_count == 0) {
        add_slots(L, keepers);
    }
    uint32_t slot = keepers->idle[--keepers->idle_count];
    lua_rawgeti(L, LUA_REGISTRYINDEX, keepers->reference);
    lua_rawgeti(L, -1, slot);
    keeper *self = lua_touserdata(L, -1);
    if (self == NULL) {
        lua_pop(L, 1);
        self = gm_lua_new(L, GM_LUA_KEEPER, sizeof *self, 1);
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, slot);
    }
    self->slot = slot;
    lua_pushvalue(L, -3);
    lua_setiuservalue(L, -2, KEPT_BLOCK);
    lua_setiuservalue(L, -3, GM_LUA_BLOCK_KEEPER);
    lua_pop(L, 1);
}

void gm_lua_dismiss_keeper(lua_State *L, gm_lua_keepers *keepers, int index) {
    lua_getiuservalue(L, index, GM_LUA_BLOCK_KEEPER);
    give_up_slot(keepers, lua_touserdata(L, -1));
    lua_pop(L, 1);
    /* Otherwise a freed block that the script still holds would keep the next one alive. */
    lua_pushnil(L);
    lua_setiuservalue(L, index, GM_LUA_BLOCK_KEEPER);
}

static int collect(lua_State *L) {
    if (lua_getiuservalue(L, 1, KEPT_BLOCK) == LUA_TUSERDATA) {
        gm_lua_collect_block(L, lua_gettop(L));
    }
    /* It still has its slot if the allocation failed, since that block was never open. */
    give_up_slot(&gm_lua_state_of(L)->keepers, lua_touserdata(L, 1));
    return 0;
}

void gm_lua_open_keepers(lua_State *L) {
    static const gm_lua_function methods[] = {{"__gc", collect, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {
        .id = GM_LUA_KEEPER, .name = "gpumem.keeper", .methods = methods};
    gm_lua_define(L, &type);
    lua_createtable(L, FIRST_SLOTS, 0);
    lua_createtable(L, 0, 1);
    gm_lua_set_string(L, "__mode", "v");
    lua_setmetatable(L, -2);
    gm_lua_state_of(L)->keepers.reference = luaL_ref(L, LUA_REGISTRYINDEX);
}
