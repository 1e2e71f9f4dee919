/* A keeper is a reusable userdata that carries the finalizer for a block.
 *
 * Lua frees a userdata with a finalizer one cycle late, so its incremental collector falls ever
 * further behind a loop that creates them. A block therefore has no finalizer. It and its keeper
 * reference each other until the block is freed, and become garbage together if it is dropped.
 *
 * Recent keepers are also in a weak table, for reuse. Lua removes an object from such a table
 * before it queues the finalizer, so a keeper that is found there has no finalizer pending. */
#include "binding/block.h"

enum {
    KEPT_BLOCK = 1 /* a keeper's user value */
};

void gm_lua_assign_keeper(lua_State *L, gm_lua_keepers *keepers, gm_lua_block *handle) {
    bool is_idle = keepers->idle != 0;
    int slot = is_idle ? __builtin_ctzll(keepers->idle) : keepers->turn++ % GM_LUA_KEEPER_SLOTS;
    lua_rawgeti(L, LUA_REGISTRYINDEX, keepers->reference);
    if (!is_idle || lua_rawgeti(L, -1, slot + 1) == LUA_TNIL) {
        lua_pop(L, is_idle);
        /* A finalizer may take the same slot here, and then loses it to the lines below. */
        gm_lua_new(L, GM_LUA_KEEPER, sizeof(gm_handle), 1);
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, slot + 1);
    }
    keepers->idle &= ~(UINT64_C(1) << slot);
    keepers->blocks[slot] = handle;
    handle->keeper_slot = (unsigned)slot % GM_LUA_KEEPER_SLOTS;
    lua_pushvalue(L, -3);
    lua_setiuservalue(L, -2, KEPT_BLOCK);
    lua_setiuservalue(L, -3, GM_LUA_BLOCK_KEEPER);
    lua_pop(L, 1);
}

void gm_lua_dismiss_keeper(lua_State *L, gm_lua_keepers *keepers, int index,
                           const gm_lua_block *handle) {
    if (keepers->blocks[handle->keeper_slot] == handle) {
        keepers->blocks[handle->keeper_slot] = NULL;
        keepers->idle |= UINT64_C(1) << handle->keeper_slot;
        /* Otherwise a freed block that the script still holds would keep the next one alive. */
        lua_pushnil(L);
        lua_setiuservalue(L, index, GM_LUA_BLOCK_KEEPER);
    }
}

static int collect(lua_State *L) {
    if (lua_getiuservalue(L, 1, KEPT_BLOCK) == LUA_TUSERDATA) {
        gm_lua_collect_block(L, lua_gettop(L));
    }
    return 0;
}

void gm_lua_open_keepers(lua_State *L) {
    static const gm_lua_function methods[] = {{"__gc", collect, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {
        .id = GM_LUA_KEEPER, .name = "gpumem.keeper", .methods = methods};
    gm_lua_define(L, &type);
    lua_createtable(L, GM_LUA_KEEPER_SLOTS, 0);
    lua_createtable(L, 0, 1);
    gm_lua_set_string(L, "__mode", "v");
    lua_setmetatable(L, -2);
    gm_lua_state_of(L)->keepers.reference = luaL_ref(L, LUA_REGISTRYINDEX);
}
