#include "binding/process/job.h"

#include <stdlib.h>
#include <string.h>

#include "binding/custom/custom.h"

enum {
    INSTRUCTIONS_BETWEEN_CHECKS = 10000
};

static _Thread_local gm_job *running;

void gm_job_check_function(lua_State *L, int index) {
    luaL_argexpected(L, lua_isfunction(L, index) && !lua_iscfunction(L, index), index,
                     "Lua function");
}

static void check_upvalues(lua_State *L, int index) {
    const char *name;
    for (int i = 1; (name = lua_getupvalue(L, index, i)); i++) {
        lua_pop(L, 1);
        /* Stripped code has no names, and a single upvalue there is taken to be _ENV. */
        if (strcmp(name, "_ENV") != 0 && !(i == 1 && name[0] == '(')) {
            luaL_error(L,
                       "the function uses the upvalue '%s', which cannot go with it; pass it as an "
                       "argument, or require or define it inside",
                       name);
        }
    }
}

static int write_code(lua_State *L, const void *data, size_t length, void *code) {
    (void)L;
    return gm_buffer_append(code, data, length) ? 0 : 1;
}

/* Pushes the package table, or an empty one in a host that has none. */
static void push_package(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    if (lua_getfield(L, -1, LUA_LOADLIBNAME) != LUA_TTABLE) {
        lua_pop(L, 1);
        lua_newtable(L);
    }
    lua_remove(L, -2);
}

void gm_job_pack(lua_State *L, gm_job *job, int index) {
    int top = lua_gettop(L);
    check_upvalues(L, index);
    job->audit = gm_lua_state_of(L)->audit;
    if (job->audit) {
        gm_audit_retain(job->audit);
    }
    gm_parcel_pack(L, &job->arguments, index + 1, "argument");
    lua_pushvalue(L, index);
    if (lua_dump(L, write_code, &job->code, false) != 0) {
        gm_lua_raise_no_memory(L);
    }
    push_package(L);
    lua_getfield(L, -1, "path");
    lua_getfield(L, -2, "cpath");
    gm_parcel_pack(L, &job->paths, lua_gettop(L) - 1, "search path");
    lua_settop(L, top);
}

/* The hook is there from the start, because setting one from another thread is not safe and would
 * miss a running coroutine. */
static void on_count(lua_State *L, lua_Debug *where) {
    (void)where;
    if (running && atomic_load(&running->interrupted)) {
        /* From here on every instruction raises, so that no pcall can keep the job going. */
        lua_sethook(L, on_count, LUA_MASKCOUNT, 1);
        lua_sethook(gm_lua_main_thread(L), on_count, LUA_MASKCOUNT, 1);
        running->was_stopped = true;
        luaL_error(L, "the thread was interrupted");
    }
}

static int do_nothing(lua_State *L) {
    (void)L;
    return 0;
}

void gm_job_let_interrupt(lua_State *L) {
    on_count(L, NULL);
    /* A call lets hooks run, and the interpreter's Ctrl-C is a hook. */
    lua_pushcfunction(L, do_nothing);
    lua_call(L, 0, 0);
}

static void inherit_paths(lua_State *L, const gm_job *job) {
    push_package(L);
    gm_parcel_unpack(L, &job->paths);
    lua_setfield(L, -3, "cpath");
    lua_setfield(L, -2, "path");
    lua_pop(L, 1);
}

static int call_function(lua_State *L) {
    gm_job *job = lua_touserdata(L, 1);
    gm_lua_set_audit(gm_lua_state_of(L), job->audit);
    inherit_paths(L, job);
    if (luaL_loadbufferx(L, job->code.items, job->code.count, "job", "b") != LUA_OK) {
        return lua_error(L);
    }
    int count = gm_parcel_unpack(L, &job->arguments);
    gm_parcel_clear(&job->arguments);
    if (job == running) {
        lua_sethook(L, on_count, LUA_MASKCOUNT, INSTRUCTIONS_BETWEEN_CHECKS);
    }
    lua_call(L, count, LUA_MULTRET);
    gm_parcel_pack(L, &job->results, 2, "result");
    return 0;
}

static int enter_module(lua_State *L) {
    luaL_requiref(L, "gpumem", luaopen_gpumem, false);
    gm_lua_push_function(L, call_function);
    lua_pushvalue(L, 1);
    lua_call(L, 1, 0);
    return 0;
}

static int start_state(lua_State *L) {
    luaL_openlibs(L);
    return enter_module(L);
}

/* It ends at the job's function: the two frames below are call_function and enter_module. */
static int add_traceback(lua_State *L) {
    static const char heading[] = "\nstack traceback:";
    static const char ours[] = "\n\t[C]: in ?\n\t[C]: in ?";
    luaL_tolstring(L, 1, NULL);
    gm_lua_add_mark(L, 1, NULL);
    luaL_traceback(L, L, lua_tostring(L, -1), 1);
    const char *text = lua_tostring(L, -1);
    const char *end = text + strlen(text);
    for (const char *found = strstr(text, ours); found; found = strstr(found + 1, ours)) {
        end = found;
    }
    size_t length = (size_t)(end - text);
    size_t heading_length = sizeof heading - 1;
    bool has_no_frame =
        length >= heading_length && memcmp(end - heading_length, heading, heading_length) == 0;
    lua_pushlstring(L, text, has_no_frame ? length - heading_length : length);
    return 1;
}

static void run_protected(lua_State *L, gm_job *job, lua_CFunction start) {
    int top = lua_gettop(L);
    lua_pushcfunction(L, add_traceback);
    lua_pushcfunction(L, start);
    lua_pushlightuserdata(L, job);
    atomic_store(&job->state, L);
    job->succeeded = lua_pcall(L, 1, 0, top + 1) == LUA_OK;
    atomic_store(&job->state, NULL);
    if (!job->succeeded) {
        job->failure = lua_type(L, -1) == LUA_TSTRING ? strdup(lua_tostring(L, -1)) : NULL;
        gm_parcel_clear(&job->arguments);
        gm_parcel_clear(&job->results);
    }
    lua_settop(L, top);
}

void gm_job_run_in(lua_State *L, gm_job *job) {
    run_protected(L, job, enter_module);
}

/* Otherwise the idle memory of an allocator in Lua would count as a leak. */
static int trim_customs(lua_State *L) {
    const gm_lua_state *state = gm_lua_find_state(L);
    if (state && state->customs) {
        /* Twice, because a finalizer may drop the last reference to a piece. */
        lua_gc(L, LUA_GCCOLLECT);
        lua_gc(L, LUA_GCCOLLECT);
        gm_customs_trim_all(state->customs);
    }
    return 0;
}

void gm_job_run(gm_job *job, bool interruptible) {
    lua_State *L = luaL_newstate();
    if (L == NULL) {
        return;
    }
    gm_job *outer = running;
    running = interruptible ? job : outer;
    run_protected(L, job, start_state);
    lua_pushcfunction(L, trim_customs);
    lua_pcall(L, 0, 0, 0);
    lua_close(L);
    running = outer;
}

int gm_job_push_outcome(lua_State *L, const gm_job *job) {
    if (job->succeeded) {
        lua_pushboolean(L, true);
        return 1 + gm_parcel_unpack(L, &job->results);
    }
    lua_pushnil(L);
    lua_pushfstring(L, "%s: %s", gm_kind_name(GM_SCRIPT),
                    job->failure ? job->failure : "not enough memory");
    lua_pushstring(L, gm_kind_name(GM_SCRIPT));
    return 3;
}

void gm_job_clear(gm_job *job) {
    gm_parcel_clear(&job->paths);
    gm_parcel_clear(&job->arguments);
    gm_parcel_clear(&job->results);
    free(job->code.items);
    free(job->failure);
    job->code = (gm_buffer){0};
    job->failure = NULL;
    if (job->audit) {
        gm_audit_release(job->audit);
        job->audit = NULL;
    }
}
