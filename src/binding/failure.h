/* Failures as scripts get them: nil, the message and the kind. */
#pragma once

#include <lua.h>

#include "base/status.h"

/* A place in a script, as in "test.lua:12". */
typedef struct {
    char text[LUA_IDSIZE + sizeof ":2147483647"];
} gm_lua_origin;

/* From a failed call's return until the script's next instruction. failure.c explains it. */
typedef struct {
    const lua_State *thread; /* NULL if there is none. These three are only compared. */
    const void *caller;
    const void *callee;
    int slot;
    bool is_in_callback;
    lua_Hook hook; /* the one that ours stands in for */
    int hook_mask;
    int hook_count;
    gm_lua_origin origin;
    gm_error error;
} gm_lua_last_failure;

/* Pushes nil, the message and the kind, and notes the failure. */
int gm_lua_failure(lua_State *L, const gm_error *error);

/* Pushes true, or the failure. */
int gm_lua_result(lua_State *L, gm_kind kind, const gm_error *error);

/* Gives the value on top, or pushes the failure. */
int gm_lua_top_or_failure(lua_State *L, gm_kind kind, const gm_error *error);

/* For a function that is about to return, and tells of the failure in results of its own. */
void gm_lua_note_failure(lua_State *L, const gm_error *error);

/* The same for nil, a message and a kind that are on top already. */
void gm_lua_note_failure_on_top(lua_State *L);
