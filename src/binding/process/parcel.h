/* Lua values serialized for another state. Plain values are copied, and objects that threads may
 * share are referenced. All zeros is an empty parcel. Packing and unpacking may raise, so its owner
 * must outlive the error. */
#pragma once

#include "base/array.h"
#include "binding/core/core.h"

typedef struct {
    const gm_lua_type *type;
    void *object;
} gm_parcel_share;

typedef struct {
    gm_buffer bytes;
    GM_ARRAY(gm_parcel_share) shares;
    int count;
    bool leaves_process; /* set before packing, it admits plain values only */
} gm_parcel;

/* Packs the values from `first` to the top. `what` names one in a message, as in "argument". */
void gm_parcel_pack(lua_State *L, gm_parcel *parcel, int first, const char *what);

/* Pushes the values, and gives their count. */
int gm_parcel_unpack(lua_State *L, const gm_parcel *parcel);

void gm_parcel_clear(gm_parcel *parcel);
