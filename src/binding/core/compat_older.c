/* What Lua 5.4 has and both 5.3 and LuaJIT lack. See compat.h. */
#include "binding/core/compat.h"

enum {
    RESTARTS_FOR_A_RUN = 64
};

/* Its address is the registry's key for a table with each open value of lua_toclose. */
static const char open_key = 0;

/* The one user value is a table of all of them. */
void *gm_compat_newuserdatauv(lua_State *L, size_t size, int user_values) {
    void *data = lua_newuserdata(L, size);
    if (user_values > 0) {
        lua_createtable(L, user_values, 0);
        lua_setuservalue(L, -2);
    }
    return data;
}

int gm_compat_getiuservalue(lua_State *L, int index, int position) {
    (void)lua_getuservalue(L, index);
    int type = lua_rawgeti(L, -1, position);
    lua_remove(L, -2);
    return type;
}

void gm_compat_setiuservalue(lua_State *L, int index, int position) {
    (void)lua_getuservalue(L, index);
    lua_insert(L, -2);
    lua_rawseti(L, -2, position);
    lua_pop(L, 1);
}

int gm_compat_typeerror(lua_State *L, int index, const char *expected) {
    const char *actual = luaL_getmetafield(L, index, "__name") == LUA_TSTRING
                             ? lua_tostring(L, -1)
                             : luaL_typename(L, index);
    return luaL_argerror(L, index, lua_pushfstring(L, "%s expected, got %s", expected, actual));
}

static void remove_hook(lua_State *L, lua_Debug *where) {
    (void)where;
    lua_sethook(L, NULL, 0, 0);
}

static int do_nothing(lua_State *L) {
    (void)L;
    return 0;
}

/* Setting a hook starts its count again, so a loop of calls would keep it from ever running. Now
 * and then this stands in for it, at the next instruction. */
static _Thread_local struct {
    lua_Hook hook;
    int mask;
    int count;
    unsigned restarts;
} starved;

static void run_starved_hook(lua_State *L, lua_Debug *where) {
    lua_sethook(L, starved.hook, starved.mask, starved.count);
    starved.hook(L, where);
}

static bool runs_hooks(lua_State *L) {
    lua_Hook hook = lua_gethook(L);
    int mask = lua_gethookmask(L);
    int count = lua_gethookcount(L);
    if (!lua_checkstack(L, 2)) {
        return false;
    }
    lua_pushcfunction(L, do_nothing);
    lua_sethook(L, remove_hook, LUA_MASKCALL, 0);
    lua_pop(L, lua_pcall(L, 0, 0, 0) != LUA_OK);
    bool has_run = lua_gethook(L) == NULL;
    if ((mask & LUA_MASKCOUNT) && count > 1 && ++starved.restarts % RESTARTS_FOR_A_RUN == 0) {
        starved.hook = hook;
        starved.mask = mask;
        starved.count = count;
        hook = run_starved_hook;
        mask = LUA_MASKCOUNT;
        count = 1;
    }
    lua_sethook(L, hook, mask, count);
    return has_run;
}

/* A finalizer stops the collector, as a script may, and also suspends hooks. Lua 5.3 does the
 * latter only in the finalizer's thread, so an idle thread has to assume the worst. */
static bool is_stopped_by_finalizer(lua_State *L) {
    lua_Debug frame;
    if (!GM_LUA_IS_JIT && !(lua_getstack(L, 0, &frame) && lua_checkstack(L, 1))) {
        return true;
    }
    lua_State *main_thread = gm_lua_main_thread(L);
    return !runs_hooks(L) || (main_thread != L && !runs_hooks(main_thread));
}

int gm_compat_gc(lua_State *L, int request) {
    bool is_running = (lua_gc)(L, LUA_GCISRUNNING, 0);
    if (!is_running && is_stopped_by_finalizer(L)) {
        return -1;
    }
    int result = (lua_gc)(L, request, 0);
    if (!is_running && request == LUA_GCCOLLECT) {
        (lua_gc)(L, LUA_GCSTOP, 0); /* LuaJIT has restarted it */
    }
    return result;
}

/* The table maps a value to a weak table of its thread and its slot. A value outside any function
 * has no frame to watch, and is left to lua_closeslot or the collector. */
void gm_compat_toclose(lua_State *L, int index) {
    int slot = lua_absindex(L, index);
    lua_Debug frame;
    if (!lua_getstack(L, 0, &frame)) {
        return;
    }
    luaL_checkstack(L, 5, NULL);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &open_key) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, &open_key);
    }
    lua_pushvalue(L, slot);
    lua_createtable(L, 2, 1);
    lua_pushthread(L);
    lua_rawseti(L, -2, 1);
    lua_pushinteger(L, slot);
    lua_rawseti(L, -2, 2);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    lua_pushvalue(L, -1);
    lua_setmetatable(L, -2);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void gm_compat_closeslot(lua_State *L, int index) {
    int slot = lua_absindex(L, index);
    luaL_checkstack(L, 3, NULL);
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, &open_key) != LUA_TNIL) {
        lua_pushvalue(L, slot);
        lua_pushnil(L);
        lua_rawset(L, -3);
    }
    lua_pop(L, 1);
    lua_pop(L, luaL_callmeta(L, slot, "__close"));
}

/* Whether a C function that is still running in `thread` has the value in that slot. */
static bool is_in_place(lua_State *thread, int slot, const void *value) {
    if (thread == NULL || lua_status(thread) > LUA_YIELD) {
        return false;
    }
    bool is_there = !lua_checkstack(thread, 1);
    lua_Debug frame;
    for (int level = 0; !is_there && lua_getstack(thread, level, &frame); level++) {
        lua_getinfo(thread, "S", &frame);
        if (frame.what[0] == 'C' && lua_getlocal(thread, &frame, slot)) {
            is_there = lua_touserdata(thread, -1) == value;
            lua_pop(thread, 1);
        }
    }
    return is_there;
}

/* Leaves it on the stack, if there is one. */
static bool find_overdue(lua_State *L, int open) {
    for (lua_pushnil(L); lua_next(L, open); lua_pop(L, 3)) {
        lua_rawgeti(L, -1, 1);
        lua_rawgeti(L, -2, 2);
        if (!is_in_place(lua_tothread(L, -2), (int)lua_tointeger(L, -1), lua_touserdata(L, -4))) {
            lua_pop(L, 3);
            return true;
        }
    }
    return false;
}

void gm_lua_close_overdue(lua_State *L) {
    bool has_any = lua_rawgetp(L, LUA_REGISTRYINDEX, &open_key) != LUA_TNIL;
    /* Closing one is a call to gpumem, which changes the table. So each search starts afresh. */
    for (; has_any && find_overdue(L, lua_gettop(L)); lua_pop(L, 1)) {
        gm_compat_closeslot(L, -1);
    }
    lua_pop(L, 1);
}
