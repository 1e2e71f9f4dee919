/* gpumem._internal.audit, for the runner of scenarios. */
#include "binding/audit.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/size.h"
#include "binding/job.h"

/* Its object is the audit that it began. */
typedef struct {
    gm_handle handle;
    gm_audit *outer; /* of the run that this one is inside, with a reference; or NULL */
} scope_handle;

void gm_lua_set_audit(gm_lua_state *state, gm_audit *audit) {
    if (audit) {
        gm_audit_retain(audit);
    }
    if (state->audit) {
        gm_audit_release(state->audit);
    }
    state->audit = audit;
    state->is_judging = false;
}

gm_lua_origin gm_lua_audit_origin(lua_State *L, const gm_audit *audit) {
    const char *library = gm_audit_library(audit);
    gm_lua_origin origin = {"?"};
    bool has_line = false;
    lua_Debug frame;
    for (int level = 1; lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame); level++) {
        bool is_ours = strncmp(frame.source, library, strlen(library)) == 0;
        if (frame.currentline > 0 && !(is_ours && has_line)) {
            snprintf(origin.text, sizeof origin.text, "%s:%d", frame.short_src, frame.currentline);
            has_line = true;
            if (!is_ours) {
                break;
            }
        }
    }
    return origin;
}

/* Pushes a table whose weak keys are resources, and whose values put them in order. */
static void push_resources(lua_State *L, const gm_audit *audit) {
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, audit) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_newtable(L);
        gm_lua_set_string(L, "__mode", "k");
        lua_setmetatable(L, -2);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, LUA_REGISTRYINDEX, audit);
    }
}

void gm_lua_audit_resource(lua_State *L, const gm_lua_state *state, int index) {
    push_resources(L, state->audit);
    lua_pushvalue(L, index);
    lua_pushinteger(L, (lua_Integer)state->garbage.requests);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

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
    luaL_argexpected(L, device->sim, 1, "simulator");
    luaL_argexpected(L, call != GM_CALL_COUNT, 2, "driver call");
    gm_device_mark_failure(device, call, use);
    char mark[128];
    snprintf(mark, sizeof mark, GM_FAILURE_MARK, gm_call_name(call), use);
    lua_pushstring(L, mark);
    return 1;
}

/* Runs the simulators' queued work, and gives how many findings are listed. */
static int settle(lua_State *L) {
    gm_audit_settle(current(L));
    uint64_t omitted;
    lua_pushinteger(L, (lua_Integer)gm_findings_count(gm_audit_findings(current(L)), &omitted));
    return 1;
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

static int has_device(lua_State *L) {
    lua_pushboolean(L, gm_audit_has_device(current(L), gm_lua_object(L, 1, GM_LUA_DEVICE)));
    return 1;
}

static int resources(lua_State *L) {
    push_resources(L, current(L));
    return 1;
}

static gm_findings *current_findings(lua_State *L) {
    return gm_audit_findings(current(L));
}

/* As device:findings, and then how many there were of each kind, listed or not. */
static int findings(lua_State *L) {
    gm_audit_settle(current(L));
    gm_lua_push_findings(L, current_findings);
    lua_newtable(L);
    for (gm_finding_kind kind = 0; kind < GM_FINDING_KIND_COUNT; kind++) {
        gm_lua_set_integer(L, gm_finding_name(kind),
                           gm_findings_count_kind(current_findings(L), kind));
    }
    return 2;
}

static int look_for_faults(lua_State *L) {
    gm_audit_look_for_faults(current(L));
    return 0;
}

static int entries(lua_State *L) {
    static const char *const subjects[] = {
        [GM_AUDIT_LIVE_BLOCK] = "live block",
        [GM_AUDIT_COLLECTED_BLOCK] = "collected block",
        [GM_AUDIT_RUNNING_THREAD] = "running thread",
        [GM_AUDIT_FAILED_THREAD] = "failed thread",
        [GM_AUDIT_DROPPED_FAILURE] = "dropped failure",
        [GM_AUDIT_FAULT] = "fault",
        [GM_AUDIT_ILLEGAL_ADDRESS] = "illegal address",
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
        {"begin", begin, GM_LUA_ANY},           {"mark_failure", mark_failure, GM_LUA_ANY},
        {"settle", settle, GM_LUA_ANY},         {"begin_judging", begin_judging, GM_LUA_ANY},
        {"has_device", has_device, GM_LUA_ANY}, {"resources", resources, GM_LUA_ANY},
        {"findings", findings, GM_LUA_ANY},     {"look_for_faults", look_for_faults, GM_LUA_ANY},
        {"entries", entries, GM_LUA_ANY},       {0},
    };
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_INTERNAL, "audit", functions);
}
