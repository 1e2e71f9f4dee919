/* A Lua module that knows CUDA, but nothing of gpumem: fill(address, bytes) on a new stream. */
#include <lauxlib.h>

#include "api.h"

__attribute__((visibility("default"))) int luaopen_c_library(lua_State *L);

static int fill(lua_State *L) {
    gm_cu_stream stream;
    cudaStreamCreateWithFlags(&stream, GM_CU_STREAM_NON_BLOCKING);
    lua_pushinteger(L, cudaMemsetAsync((void *)(uintptr_t)luaL_checkinteger(L, 1), 7,
                                       (size_t)luaL_checkinteger(L, 2), stream));
    return 1;
}

int luaopen_c_library(lua_State *L) {
    lua_pushcfunction(L, fill);
    return 1;
}
