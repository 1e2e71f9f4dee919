/* A host's function for portable_spec.lua, built for each Lua. */
#include <gpumem.h>
#include <lauxlib.h>
#include <string.h>

/* fill(memory, byte, meanwhile) ends its use only if meanwhile() gives true. */
static int fill(lua_State *L) {
    const gpumem_use *use = gpumem_begin_use(L, 1, GPUMEM_WRITE, NULL);
    if (use == NULL) {
        return 3;
    }
    lua_pushvalue(L, 3);
    lua_call(L, 0, 1);
    int ends = lua_toboolean(L, -1);
    lua_pop(L, 1);
    memset(use->data, (int)lua_tointeger(L, 2), use->bytes);
    return ends && !gpumem_end_use(L) ? 3 : 0;
}

__attribute__((visibility("default"))) int luaopen_uses(lua_State *L);

int luaopen_uses(lua_State *L) {
    lua_pushcfunction(L, fill);
    return 1;
}
