/* A verdict depends on what becomes of a failure: a fault is the script's own business only once
 * the script has seen it, and a call that was refused is a bug if nobody looks.
 *
 * Lua does not tell a C function whether its results are wanted. But results overwrite the function
 * in its caller's frame. So a hook looks at that slot before the caller's next instruction: if the
 * function is still there, the call was a statement and its results are gone. In any doubt, as
 * under pcall or in a tail call, they count as taken. */
#include <lauxlib.h>

#include "binding/core/failure.h"
#include "binding/core/origin.h"
#include "binding/core/values.h"
#include "device/faults.h"

static const void *function_of(lua_State *L, lua_Debug *frame) {
    lua_getinfo(L, "f", frame);
    const void *function = lua_topointer(L, -1);
    lua_pop(L, 1);
    return function;
}

static bool was_dropped(lua_State *L, lua_Debug *frame, const gm_lua_last_failure *last) {
    if (last->thread != L || function_of(L, frame) != last->caller ||
        lua_getlocal(L, frame, last->slot) == NULL) {
        return false;
    }
    bool is_still_there = lua_topointer(L, -1) == last->callee;
    lua_pop(L, 1);
    return is_still_there;
}

static void on_next_instruction(lua_State *L, lua_Debug *frame) {
    gm_lua_state *state = gm_lua_find_state(L);
    gm_lua_last_failure *last = &state->last_failure;
    if (state->delivering && !last->is_in_callback) {
        return; /* callback sinks run before the call returns */
    }
    lua_sethook(L, last->hook, last->hook_mask, last->hook_count);
    if (!was_dropped(L, frame, last)) {
        /* The script has it. */
    } else if (last->error.fault != 0) {
        gm_faults_count_sighting(last->error.fault, -1);
    } else if (state->audit) {
        gm_audit_leave(gm_audit_add(state->audit, GM_AUDIT_DROPPED_FAILURE,
                                    gm_text_of(last->origin.text), gm_text_of(last->error.message),
                                    0));
    }
    last->thread = NULL;
    /* Its count has started again, so a loop of failures would keep it from ever running. */
    if (last->hook_mask & LUA_MASKCOUNT) {
        last->hook(L, frame);
    }
}

static void see_if_dropped(lua_State *L, gm_lua_state *state, const gm_error *error) {
    lua_Debug own;
    lua_Debug caller;
    if (gm_lua_is_in_finalizer(L) || !lua_getstack(L, 0, &own) || !lua_getstack(L, 1, &caller) ||
        !lua_getinfo(L, "S", &caller) || caller.what[0] == 'C') {
        return;
    }
    gm_lua_last_failure *last = &state->last_failure;
    last->thread = L;
    last->caller = function_of(L, &caller);
    last->callee = function_of(L, &own);
    for (last->slot = 1; lua_getlocal(L, &caller, last->slot); last->slot++) {
        lua_pop(L, 1);
    }
    last->is_in_callback = state->delivering;
    last->origin = state->audit ? gm_lua_audit_origin(L, state->audit) : (gm_lua_origin){""};
    last->error = *error;
    if (lua_gethook(L) != on_next_instruction) {
        last->hook = lua_gethook(L);
        last->hook_mask = lua_gethookmask(L);
        last->hook_count = lua_gethookcount(L);
        lua_sethook(L, on_next_instruction, LUA_MASKCOUNT, 1);
    }
}

/* The other kinds can befall a correct program, which may go on without looking. */
static bool is_a_bug(gm_kind kind) {
    return kind == GM_STREAM_MISUSE || kind == GM_INVALID_ARGUMENT ||
           kind == GM_FAILED_PRECONDITION || kind == GM_COMPILE || kind == GM_SCRIPT ||
           kind == GM_CRASHED || kind == GM_POISONED;
}

static void add_finding(lua_State *L, gm_audit *audit, const gm_error *error) {
    gm_finding finding = {.kind = error->kind == GM_USE_AFTER_FREE ? GM_FOUND_USE_AFTER_FREE
                                                                   : GM_FOUND_OUT_OF_BOUNDS};
    gm_findings_add(gm_audit_findings(audit), finding, "%s, so the call at %s was refused",
                    gm_error_detail(error), gm_lua_audit_origin(L, audit).text);
}

void gm_lua_note_failure(lua_State *L, const gm_error *error) {
    luaL_checkstack(L, 1, NULL);
    gm_lua_state *state = gm_lua_find_state(L);
    if (error->kind == GM_USE_AFTER_FREE || error->kind == GM_OUT_OF_BOUNDS) {
        if (state->audit && !error->is_finding) {
            add_finding(L, state->audit, error);
        }
    } else if (state->is_judging) {
        return;
    } else if (error->fault != 0) {
        gm_faults_count_sighting(error->fault, 1);
        see_if_dropped(L, state, error);
    } else if (state->audit && is_a_bug(error->kind)) {
        see_if_dropped(L, state, error);
    }
}

void gm_lua_note_failure_on_top(lua_State *L) {
    gm_error error = {0};
    gm_text name = gm_lua_text(L, -1);
    while (error.kind + 1 < GM_KIND_COUNT && !gm_text_equals(name, gm_kind_name(error.kind))) {
        error.kind++;
    }
    gm_error_append(&error, "%s", lua_tostring(L, -2));
    gm_lua_note_failure(L, &error);
}

int gm_lua_failure(lua_State *L, const gm_error *error) {
    lua_pushnil(L);
    lua_pushstring(L, error->message);
    lua_pushstring(L, gm_kind_name(error->kind));
    gm_lua_note_failure(L, error);
    return 3;
}

int gm_lua_result(lua_State *L, gm_kind kind, const gm_error *error) {
    if (kind != GM_OK) {
        return gm_lua_failure(L, error);
    }
    lua_pushboolean(L, true);
    return 1;
}

int gm_lua_top_or_failure(lua_State *L, gm_kind kind, const gm_error *error) {
    return kind == GM_OK ? 1 : gm_lua_failure(L, error);
}
