/* A verdict depends on what becomes of a failure: a fault is the script's own business only once
 * the script has seen it, and a call that was refused is a bug if nobody looks.
 *
 * Lua does not tell a C function whether its results are wanted. But results overwrite the function
 * in its caller's frame. So a hook looks at that slot before the script's next instruction: if the
 * function is still there, the call was a statement and its results are gone. That instruction may
 * be a few frames further out, past tail calls and C functions such as pcall. In any doubt, the
 * results count as taken.
 *
 * LuaJIT stores results even if they are unwanted. There a fault never counts as seen, so that
 * none can pass unnoticed. */
#include <string.h>

#include <stdio.h>

#include "base/size.h"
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
    const gm_lua_receiver *receiver = last->receivers;
    const gm_lua_receiver *end = receiver + last->receiver_count;
    while (receiver < end && receiver->frame != (uintptr_t)frame->i_ci) {
        receiver++;
    }
    if (last->thread != L || receiver == end || !lua_getlocal(L, frame, receiver->slot)) {
        return false;
    }
    bool is_still_there = lua_topointer(L, -1) == receiver->callee;
    lua_pop(L, 1);
    return is_still_there;
}

/* The other kinds can occur in a correct program, which may ignore them. */
static bool is_a_bug(gm_kind kind) {
    return kind == GM_STREAM_MISUSE || kind == GM_INVALID_ARGUMENT ||
           kind == GM_FAILED_PRECONDITION || kind == GM_COMPILE || kind == GM_SCRIPT ||
           kind == GM_CRASHED || kind == GM_POISONED;
}

static const char *mark_in(const gm_error *error) {
    return strstr(error->message, GM_FAILURE_MARK_START);
}

static void on_next_instruction(lua_State *L, lua_Debug *frame) {
    gm_lua_state *state = gm_lua_find_state(L);
    gm_lua_last_failure *last = &state->last_failure;
    if (state->delivering && !last->is_in_callback) {
        return; /* callback sinks run before the call returns */
    }
    lua_sethook(L, last->hook, last->hook_mask, last->hook_count);
    if (!was_dropped(L, frame, last)) {
        const char *mark = mark_in(&last->error);
        gm_lua_injected *injected = &state->injected;
        injected->receiver = mark ? function_of(L, frame) : NULL;
        snprintf(injected->mark, sizeof injected->mark, "%.*s",
                 mark ? (int)strcspn(mark, ")") + 1 : 0, mark ? mark : "");
    } else if (last->error.fault != 0) {
        gm_faults_count_report(last->error.fault, -1);
    } else if (state->audit && is_a_bug(last->error.kind)) {
        gm_audit_keep(gm_audit_add(state->audit, GM_AUDIT_DROPPED_FAILURE,
                                   gm_text_of(last->origin.text), gm_text_of(last->error.message),
                                   0));
    }
    last->thread = NULL;
    /* Its count has started again, so a loop of failures would keep it from ever running. */
    if (last->hook_mask & LUA_MASKCOUNT) {
        last->hook(L, frame);
    }
}

/* A callee lies just past its caller's locals and temporaries. A variadic one is a copy, and its
 * results go to the original, which is among the temporaries. */
static int slot_of(lua_State *L, lua_Debug *caller, const void *callee, bool is_variadic) {
    int slot = 1;
    int original = 0;
    int matches = 0;
    for (const char *name; (name = lua_getlocal(L, caller, slot)); slot++) {
        if (name[0] == '(' && lua_topointer(L, -1) == callee) {
            original = slot;
            matches++;
        }
        lua_pop(L, 1);
    }
    return !is_variadic ? slot : matches == 1 ? original : 0;
}

static void find_receivers(lua_State *L, gm_lua_last_failure *last) {
    last->receiver_count = 0;
    const void *callee = NULL;
    bool is_variadic = false;
    lua_Debug frame;
    for (int level = 0;
         last->receiver_count < GM_COUNT(last->receivers) && lua_getstack(L, level, &frame);
         level++) {
        const void *function = function_of(L, &frame);
        bool is_lua = lua_getinfo(L, "Su", &frame) && frame.what[0] != 'C';
        if (is_lua) {
            last->receivers[last->receiver_count++] = (gm_lua_receiver){
                (uintptr_t)frame.i_ci, callee, slot_of(L, &frame, callee, is_variadic)};
        }
        callee = function;
        is_variadic = is_lua && gm_lua_is_variadic(&frame);
    }
}

static void see_if_dropped(lua_State *L, gm_lua_state *state, const gm_error *error) {
    gm_lua_last_failure *last = &state->last_failure;
    if (gm_lua_is_in_finalizer(L)) {
        return;
    }
    last->thread = L;
    find_receivers(L, last);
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
    } else if (state->is_judging || GM_LUA_IS_JIT) {
        return;
    } else if (error->fault != 0) {
        gm_faults_count_report(error->fault, 1);
        see_if_dropped(L, state, error);
    } else if (state->audit && (is_a_bug(error->kind) || mark_in(error))) {
        see_if_dropped(L, state, error);
    }
}

void gm_lua_note_failure_on_top(lua_State *L) {
    gm_error error = {.is_finding = true}; /* if it is of such a kind, it was noted at its source */
    gm_text name = gm_lua_text(L, -1);
    while (error.kind + 1 < GM_KIND_COUNT && !gm_text_equals(name, gm_kind_name(error.kind))) {
        error.kind++;
    }
    gm_error_append(&error, "%s", lua_tostring(L, -2));
    gm_lua_note_failure(L, &error);
}

void gm_lua_forget_injected(gm_lua_state *state, const char *function) {
    static const char *const harmless[] = {"close",      "__close", "__tostring", "free",
                                           "deallocate", "notify",  "add_mark"};
    for (size_t i = 0; i < GM_COUNT(harmless); i++) {
        if (strcmp(function, harmless[i]) == 0) {
            return;
        }
    }
    state->injected.receiver = NULL;
}

void gm_lua_add_mark(lua_State *L, int level, const void *function) {
    lua_Debug frame;
    for (; function == NULL && lua_getstack(L, level, &frame); level++) {
        bool is_lua = lua_getinfo(L, "S", &frame) && frame.what[0] != 'C';
        function = is_lua ? function_of(L, &frame) : NULL;
    }
    const gm_lua_state *state = gm_lua_find_state(L);
    if (state && function && function == state->injected.receiver &&
        !strstr(lua_tostring(L, -1), state->injected.mark)) {
        lua_pushfstring(L, " %s", state->injected.mark);
        lua_concat(L, 2);
    }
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
