#include "binding/core/origin.h"

#include <stdio.h>
#include <string.h>

#include "binding/core/values.h"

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

void gm_lua_push_audited_resources(lua_State *L, const gm_audit *audit) {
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
    gm_lua_push_audited_resources(L, state->audit);
    lua_pushvalue(L, index);
    lua_pushinteger(L, (lua_Integer)state->garbage.requests);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void gm_lua_note_origin(lua_State *L, gm_device *device) {
    gm_lua_audit_device(L, gm_lua_state_of(L), device);
    if (!gm_observer_is_checking(device)) {
        return;
    }
    lua_Debug frame;
    for (int level = 1; lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame); level++) {
        if (frame.currentline > 0) {
            gm_observer_set_origin(frame.source[0] == '@' ? frame.source + 1 : frame.short_src,
                                   frame.currentline);
            return;
        }
    }
    gm_observer_set_origin("", 0);
}

void gm_lua_note_allocation_line(const gm_block *block) {
    if (block->audited) {
        gm_sim_origin origin;
        snprintf(origin.text, sizeof origin.text, "%.*s", GM_TEXT_ARGS(block->audited->origin));
        gm_observer_swap_origin(&origin);
    }
}
