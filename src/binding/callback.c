/* The callback sink. Its function stays in the registry, at the sink's address in the mailbox,
 * until the sink has ended and its last record is delivered. */
#include <stdio.h>

#include "binding/sink.h"
#include "log/mailbox.h"

static int open_letter(lua_State *L) {
    const gm_letter *letter = lua_touserdata(L, 1);
    if (letter->record == NULL) {
        luaL_unref(L, LUA_REGISTRYINDEX, letter->address);
        return 0;
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, letter->address);
    gm_lua_push_record(L, letter->record);
    lua_call(L, 1, 1);
    return 1;
}

static void deliver_letter(lua_State *L, gm_letter *letter) {
    lua_pushcfunction(L, open_letter);
    lua_pushlightuserdata(L, letter);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK) {
        gm_drop_reason reason;
        snprintf(reason.text, sizeof reason.text, "the callback raised: %s",
                 lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : luaL_typename(L, -1));
        gm_letter_lose(letter, GM_SCRIPT, reason.text);
    } else {
        bool refused = lua_isboolean(L, -1) && !lua_toboolean(L, -1);
        gm_letter_finish(letter, refused ? "the callback returned false" : NULL);
    }
    lua_pop(L, 1);
}

/* Hands the waiting records to their callbacks, if that is allowed now. It does not raise. */
static void deliver(lua_State *L) {
    gm_lua_state *state = gm_lua_state_of(L);
    if (state->delivering || gm_lua_is_in_finalizer(L) || !lua_checkstack(L, 3)) {
        return;
    }
    state->delivering = true;
    /* Records that the callbacks themselves cause wait for the next call, or one that allocates
     * through its own resource would never let this one return. */
    for (size_t due = gm_mailbox_waiting(state->mailbox); due > 0; due--) {
        gm_letter *letter = gm_mailbox_take(state->mailbox);
        if (letter) {
            deliver_letter(L, letter);
        }
    }
    state->delivering = false;
}

static int new_callback_sink(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    gm_lua_state *state = gm_lua_state_of(L);
    if (state->closed) {
        return luaL_error(L, "the Lua state is closing");
    }
    gm_handle *handle = gm_lua_new(L, GM_LUA_SINK, sizeof *handle, 0);
    lua_pushvalue(L, 1);
    int address = luaL_ref(L, LUA_REGISTRYINDEX);
    if (state->mailbox == NULL) {
        state->mailbox = gm_mailbox_create();
        state->deliver = deliver;
    }
    gm_error error;
    gm_sink *sink = NULL;
    gm_kind kind = state->mailbox ? gm_mailbox_sink_create(state->mailbox, address, &sink, &error)
                                  : gm_fail_host_memory(&error);
    if (kind != GM_OK) {
        luaL_unref(L, LUA_REGISTRYINDEX, address);
    }
    handle->object = sink;
    return gm_lua_top_or_failure(L, kind, &error);
}

void gm_lua_open_callback(lua_State *L) {
    static const gm_lua_function functions[] = {{"callback", new_callback_sink, 1}, {0}};
    gm_lua_export(L, GM_LUA_PUBLIC, "sink", functions);
}
