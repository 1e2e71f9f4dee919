/* gpumem._internal.audit, for the runner of scenarios. */
#include "binding/device.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/size.h"
#include "binding/executor.h"
#include "binding/process/job.h"
#include "device/faults.h"

/* Its object is the audit that it began. */
typedef struct {
    gm_handle handle;
    gm_audit *outer; /* of the run that this one is inside, with a reference; or NULL */
} scope_handle;

static gm_audit *current(lua_State *L) {
    gm_audit *audit = gm_lua_state_of(L)->audit;
    if (audit == NULL) {
        luaL_error(L, "no scenario is running");
        __builtin_unreachable();
    }
    return audit;
}

/* (device, library): audits this Lua state until the result is closed. `library` is how the sources
 * of gpumem's own modules begin. */
static int begin(lua_State *L) {
    gm_lua_state *state = gm_lua_state_of(L);
    const char *library = gm_lua_path(L, 2);
    scope_handle *scope = gm_lua_new(L, GM_LUA_AUDIT, sizeof *scope, 0);
    gm_device *device = gm_lua_object(L, 1, GM_LUA_DEVICE);
    gm_audit *audit = gm_audit_create(library, gm_device_latest(device));
    if (audit == NULL) {
        gm_lua_raise_no_memory(L);
    }
    scope->handle.object = audit;
    scope->outer = state->audit;
    state->audit = NULL;
    gm_lua_set_audit(state, audit);
    return 1;
}

static int end(lua_State *L) {
    gm_lua_state *state = gm_lua_state_of(L);
    scope_handle *scope = gm_lua_handle(L, 1, GM_LUA_AUDIT);
    gm_audit *audit = scope->handle.object;
    if (audit == NULL || !gm_lua_is_ours(&scope->handle)) {
        return 0;
    }
    scope->handle.object = NULL;
    if (state->audit == audit) {
        gm_lua_set_audit(state, scope->outer);
    }
    if (scope->outer) {
        gm_audit_release(scope->outer);
    }
    lua_pushnil(L);
    lua_rawsetp(L, LUA_REGISTRYINDEX, audit);
    gm_audit_close(audit);
    gm_audit_release(audit);
    return 0;
}

/* (device, call, use): gives the words that the messages of that injected failure will have. */
static int mark_failure(lua_State *L) {
    gm_device *device = gm_lua_device(L, 1);
    gm_call call = gm_call_named(luaL_checkstring(L, 2));
    uint64_t use = (uint64_t)gm_lua_integer(L, 3, "the use", 1, LUA_MAXINTEGER);
    luaL_argexpected(L, gm_observer_is_checking(device), 1, "simulator");
    luaL_argexpected(L, call != GM_CALL_COUNT, 2, "driver call");
    gm_device_mark_failure(device, call, use);
    char mark[128];
    snprintf(mark, sizeof mark, GM_FAILURE_MARK, gm_call_name(call), use);
    lua_pushstring(L, mark);
    return 1;
}

/* (message, [function]): see gm_lua_add_mark. Without the function, an error handler is calling. */
static int add_mark(lua_State *L) {
    luaL_checkstring(L, 1);
    lua_pushvalue(L, 1);
    gm_lua_add_mark(L, 2, lua_isfunction(L, 2) ? lua_topointer(L, 2) : NULL);
    return 1;
}

/* (message, kind): returns nil and those two, as a failure that the script must not ignore. */
static int fail(lua_State *L) {
    lua_settop(L, 2);
    lua_pushnil(L);
    lua_insert(L, 1);
    if (lua_type(L, 2) == LUA_TSTRING && lua_type(L, 3) == LUA_TSTRING) {
        gm_lua_note_failure_on_top(L);
    }
    return 3;
}

/* Runs the simulators' queued work. Gives how many findings are listed, and an order_counter that
 * lies between those of the records so far and of all later ones. */
static int end_phase(lua_State *L) {
    gm_audit_settle(current(L));
    uint64_t omitted;
    lua_pushinteger(L, (lua_Integer)gm_findings_count(gm_audit_findings(current(L)), &omitted));
    lua_pushinteger(L, (lua_Integer)gm_record_mark_order());
    return 2;
}

/* (seconds): the scenario has returned. Gives its threads that long to end. */
static int begin_judging(lua_State *L) {
    uint64_t deadline = gm_clock_steady() + gm_clock_nanos(gm_lua_number(L, 1, "the time", 0, 60));
    while (gm_audit_count(current(L), GM_AUDIT_RUNNING_THREAD) > 0 &&
           gm_clock_steady() < deadline) {
        gm_clock_sleep(GM_SECOND / 1000);
        gm_job_let_interrupt(L);
    }
    gm_lua_state_of(L)->is_judging = true;
    return 0;
}

/* The next open executor in the table below the key on top, which it replaces with the handle. At
 * the end it pops the key and gives NULL. */
static gm_executor *next_executor(lua_State *L) {
    while (lua_next(L, -2)) {
        lua_pop(L, 1);
        const gm_handle *handle = lua_touserdata(L, -1);
        if (handle->object) {
            return handle->object;
        }
    }
    return NULL;
}

/* Gives the resources that the run allocated from, as gm_lua_push_audited_resources does, and a
 * list of the open executors on its devices. */
static int in_use(lua_State *L) {
    gm_lua_push_audited_resources(L, current(L));
    lua_newtable(L);
    int list = lua_gettop(L);
    gm_lua_push_executors(L);
    lua_pushnil(L);
    for (const gm_executor *executor; (executor = next_executor(L));) {
        if (gm_audit_has_device(current(L), gm_executor_device(executor))) {
            lua_pushvalue(L, -1);
            lua_rawseti(L, list, luaL_len(L, list) + 1);
        }
    }
    lua_pop(L, 1);
    return 2;
}

/* (device), in or out of a run: submits what its executors have recorded, and gives the message of
 * a fault that no script has seen, or nil. This does not count as seeing it. */
static int unseen_fault(lua_State *L) {
    gm_lua_push_executors(L);
    gm_device *device = gm_lua_object(L, 1, GM_LUA_DEVICE);
    lua_pushnil(L);
    for (gm_executor *executor; (executor = next_executor(L));) {
        gm_device *own = gm_executor_device(executor);
        gm_error error;
        if (own->machine == device->machine && own == gm_device_latest(own) &&
            gm_executor_drain(executor, &error) != GM_OK) {
            gm_device_defer(own, &error);
        }
    }
    const gm_error *fault = gm_faults_find_unseen(device);
    lua_pushstring(L, fault ? fault->message : NULL);
    return 1;
}

/* (device): returns a simulator's leaked driver handles, counted by type. */
static int leaked_handles(lua_State *L) {
    gm_device *device = gm_lua_device(L, 1);
    luaL_argexpected(L, gm_observer_is_checking(device), 1, "simulator");
    gm_sim_handles made = gm_device_count_leaked_handles(device);
    lua_newtable(L);
    gm_lua_set_integer(L, "stream", made.streams);
    gm_lua_set_integer(L, "event", made.events);
    gm_lua_set_integer(L, "module", made.modules);
    gm_lua_set_integer(L, "memory pool", made.memory_pools);
    gm_lua_set_integer(L, "pinned or managed byte", made.host_bytes);
    return 1;
}

static gm_findings *current_findings(lua_State *L) {
    return gm_audit_findings(current(L));
}

/* As device:findings, and then how many there were of each kind, listed or not. It first waits for
 * the devices, and adds an entry for each unseen fault. */
static int findings(lua_State *L) {
    gm_audit_look_for_faults(current(L));
    gm_lua_push_findings(L, current_findings);
    lua_newtable(L);
    for (gm_finding_kind kind = 0; kind < GM_FINDING_KIND_COUNT; kind++) {
        gm_lua_set_integer(L, gm_finding_name(kind),
                           gm_findings_count_kind(current_findings(L), kind));
    }
    return 2;
}

static int entries(lua_State *L) {
    static const char *const subjects[] = {
        [GM_AUDIT_LIVE_BLOCK] = "live block",
        [GM_AUDIT_COLLECTED_BLOCK] = "collected block",
        [GM_AUDIT_RUNNING_THREAD] = "running thread",
        [GM_AUDIT_FAILED_THREAD] = "failed thread",
        [GM_AUDIT_DROPPED_FAILURE] = "dropped failure",
        [GM_AUDIT_FAULT] = "fault",
        [GM_AUDIT_LOST_RECORDS] = "lost records",
    };
    gm_handle *copy = gm_lua_own(L);
    size_t count;
    const gm_audit_entry *entry = copy->object = gm_audit_copy_entries(current(L), &count);
    if (entry == NULL) {
        gm_lua_raise_no_memory(L);
    }
    lua_createtable(L, (int)gm_min(count, INT32_MAX), 0);
    for (size_t i = 1; i <= count; i++, entry++) {
        lua_createtable(L, 0, 5);
        gm_lua_set_string(L, "subject", subjects[entry->subject]);
        gm_lua_set_text(L, "origin", entry->origin);
        gm_lua_set_text(L, "detail", entry->detail);
        gm_lua_set_integer(L, "count", entry->count);
        gm_lua_set_integer(L, "bytes", entry->bytes);
        lua_rawseti(L, -2, (lua_Integer)i);
    }
    gm_lua_close(L, copy, GM_LUA_SCRATCH);
    return 1;
}

void gm_lua_open_audit(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"close", NULL, GM_LUA_ANY}, {"__close", end, GM_LUA_ANY}, {"__gc", end, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {
        .id = GM_LUA_AUDIT, .name = "gpumem.audit", .methods = methods};
    static const gm_lua_function functions[] = {
        {"begin", begin, GM_LUA_ANY},
        {"mark_failure", mark_failure, GM_LUA_ANY},
        {"leaked_handles", leaked_handles, GM_LUA_ANY},
        {"unseen_fault", unseen_fault, GM_LUA_ANY},
        {"end_phase", end_phase, GM_LUA_ANY},
        {"begin_judging", begin_judging, GM_LUA_ANY},
        {"in_use", in_use, GM_LUA_ANY},
        {"findings", findings, GM_LUA_ANY},
        {"entries", entries, GM_LUA_ANY},
        {"add_mark", add_mark, GM_LUA_ANY},
        {"fail", fail, GM_LUA_ANY},
        {0},
    };
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_INTERNAL, "audit", functions);
}
