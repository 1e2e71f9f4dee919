/* require "gpumem_spec_hooks": what specs need of the library's inside, and no user does. */
#include <lauxlib.h>

#include "base/simd.h"
#include "kernel/builtin.h"
#include "kernel/image_cache.h"

/* Caps the vector instructions of native code, or lifts the cap. Gives the name of those now in
 * use, which are lesser ones if the processor lacks what was asked for. */
static int limit_simd(lua_State *L) {
    static const char *const names[] = {"portable", "avx2", "avx512", NULL};
    gm_simd_limit((gm_simd)luaL_checkoption(L, 1, names[GM_SIMD_COUNT - 1], names));
    lua_pushstring(L, names[gm_simd_level()]);
    return 1;
}

/* Gives the built-in operations the kernels of an older GPU, such as 75, or lifts the cap. */
static int limit_capability(lua_State *L) {
    gm_builtin_limit_capability((int)luaL_optinteger(L, 1, INT_MAX));
    return 0;
}

/* How often NVRTC has run in this process. */
static int compilations(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)gm_image_compilations());
    return 1;
}

__attribute__((visibility("default"))) int luaopen_gpumem_spec_hooks(lua_State *L);

int luaopen_gpumem_spec_hooks(lua_State *L) {
    static const luaL_Reg functions[] = {{"limit_simd", limit_simd},
                                         {"limit_capability", limit_capability},
                                         {"compilations", compilations},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
