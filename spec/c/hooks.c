/* require "gpumem_spec_hooks": what specs need of the library's inside, and no user does. */
#include <lauxlib.h>

#include "base/simd.h"
#include "kernel/image_cache.h"

/* Caps the vector instructions of native code, or lifts the cap. Gives the name of those now in
 * use, which are lesser ones if the processor lacks what was asked for. */
static int limit_simd(lua_State *L) {
    static const char *const names[] = {"portable", "avx2", "avx512", NULL};
    gm_simd_limit((gm_simd)luaL_checkoption(L, 1, names[GM_SIMD_COUNT - 1], names));
    lua_pushstring(L, names[gm_simd_level()]);
    return 1;
}

/* How often NVRTC has run in this process. */
static int compilations(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)gm_image_compilations());
    return 1;
}

__attribute__((visibility("default"))) int luaopen_gpumem_spec_hooks(lua_State *L);

int luaopen_gpumem_spec_hooks(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"limit_simd", limit_simd}, {"compilations", compilations}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
