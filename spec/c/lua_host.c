/* A Lua host for the specs: lua_host SCRIPT [ARGUMENT...]. It is built with the module's sanitizers
 * and, like most embedding hosts but unlike lua5.4, leaves the collector incremental.
 *
 * Scripts get a global `host` with what only an embedder can do. */
#undef _FORTIFY_SOURCE
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_THREAD__
/* Debian's Lua raises errors through this, and GCC 12's ThreadSanitizer follows only longjmp. */
__attribute__((visibility("default"))) void __longjmp_chk(jmp_buf target, int value);
void __longjmp_chk(jmp_buf target, int value) {
    longjmp(target, value);
}

/* glibc frees an ended thread's variables from another thread, under a lock that it cannot see. */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) {
    return "race:_dl_deallocate_tls\n";
}
#endif

/* host.run_in_new_state(source): gives true, or nil and the error. */
static int run_in_new_state(lua_State *L) {
    const char *source = luaL_checkstring(L, 1);
    lua_State *other = luaL_newstate();
    luaL_openlibs(other);
    int failed = luaL_dostring(other, source);
    lua_pushboolean(L, !failed);
    lua_pushstring(L, failed ? lua_tostring(other, -1) : NULL);
    lua_close(other);
    return 2;
}

/* host.fork(): gives 0 in the child. The parent waits, and gets 1 and the child's wait status. */
static int fork_and_wait(lua_State *L) {
    fflush(NULL);
    pid_t child = fork();
    int status = 0;
    if (child < 0 || (child > 0 && waitpid(child, &status, 0) < 0)) {
        return luaL_fileresult(L, 0, NULL);
    }
    lua_pushinteger(L, child > 0);
    lua_pushinteger(L, status);
    return 2;
}

/* starving_host is this program with spec/starve linked in. */
__attribute__((weak)) void open_trial(lua_State *L);

static int add_traceback(lua_State *L) {
    luaL_traceback(L, L, luaL_tolstring(L, 1, NULL), 1);
    return 1;
}

int main(int count, char **words) {
    static const luaL_Reg host[] = {
        {"run_in_new_state", run_in_new_state}, {"fork", fork_and_wait}, {NULL, NULL}};
    if (count < 2) {
        fprintf(stderr, "usage: %s SCRIPT [ARGUMENT...]\n", words[0]);
        return 2;
    }
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    luaL_newlib(L, host);
    lua_setglobal(L, "host");
    if (open_trial) {
        open_trial(L);
    }
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, words[i]);
        lua_rawseti(L, -2, i - 1);
    }
    lua_setglobal(L, "arg");
    lua_pushcfunction(L, add_traceback);
    int failed = luaL_loadfile(L, words[1]) != LUA_OK || lua_pcall(L, 0, 0, 1) != LUA_OK;
    if (failed) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    }
    lua_close(L);
    return failed;
}
