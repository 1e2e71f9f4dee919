#include "binding/process/parcel.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST = 200
};

/* Each value is a mark and a 64-bit word. A string's bytes follow it; a table's keys and values
 * follow it up to an END. Tables are numbered as they appear, which keeps cycles and sharing. */
typedef enum {
    NIL,
    BOOLEAN,
    INTEGER,
    SIGNED_BOX = INTEGER + GM_LUA_SIGNED_BOX,
    UNSIGNED_BOX = INTEGER + GM_LUA_UNSIGNED_BOX,
    FLOAT,
    STRING,
    POINTER,
    SHARED,
    TABLE,
    SEEN_TABLE,
    END
} mark;

typedef union {
    lua_Integer integer;
    lua_Number number;
    void *pointer;
} word;

typedef struct {
    gm_parcel *parcel;
    int seen; /* the index of a table from tables to their numbers */
    lua_Integer tables;
    const char *what;
    int position;
} packer;

static void put_bytes(lua_State *L, packer *self, const void *data, size_t length) {
    if (!gm_buffer_append(&self->parcel->bytes, data, length)) {
        gm_lua_raise_no_memory(L);
    }
}

static void put(lua_State *L, packer *self, mark kind, word value) {
    char byte = (char)kind;
    put_bytes(L, self, &byte, 1);
    put_bytes(L, self, &value, sizeof value);
}

static void put_integer(lua_State *L, packer *self, mark kind, lua_Integer value) {
    put(L, self, kind, (word){.integer = value});
}

static void pack_object(lua_State *L, packer *self, int index) {
    const gm_lua_type *type = gm_lua_type_at(L, index);
    if (self->parcel->leaves_process) {
        luaL_error(L,
                   "%s %d holds a %s, which cannot cross processes; only nil, booleans, numbers, "
                   "strings and tables can",
                   self->what, self->position, type ? type->name : luaL_typename(L, index));
    }
    if (type == NULL || type->retain == NULL) {
        luaL_error(L,
                   "%s %d holds a %s, which cannot cross threads; only plain values, devices, "
                   "streams, resources, sinks, modules and kernels can",
                   self->what, self->position, type ? type->name : luaL_typename(L, index));
        return;
    }
    gm_parcel_share share = {type, gm_lua_object(L, index, type->id)};
    put_integer(L, self, SHARED, (lua_Integer)self->parcel->shares.count);
    if (!GM_ARRAY_PUSH(&self->parcel->shares, share)) {
        gm_lua_raise_no_memory(L);
    }
    type->retain(share.object);
}

static void pack(lua_State *L, packer *self, int index, int depth);

static void pack_table(lua_State *L, packer *self, int index, int depth) {
    if (depth > DEEPEST) {
        luaL_error(L, "%s %d nests tables more than %d deep", self->what, self->position, DEEPEST);
    }
    luaL_checkstack(L, 4, NULL);
    lua_pushvalue(L, index);
    if (lua_rawget(L, self->seen) != LUA_TNIL) {
        put_integer(L, self, SEEN_TABLE, lua_tointeger(L, -1));
        lua_pop(L, 1);
        return;
    }
    lua_pushvalue(L, index);
    lua_pushinteger(L, ++self->tables);
    lua_rawset(L, self->seen);
    put_integer(L, self, TABLE, self->tables);
    for (; lua_next(L, index); lua_pop(L, 1)) {
        pack(L, self, lua_gettop(L) - 1, depth + 1);
        pack(L, self, lua_gettop(L), depth + 1);
    }
    put_integer(L, self, END, 0);
}

static void pack(lua_State *L, packer *self, int index, int depth) {
    switch (lua_type(L, index)) {
    case LUA_TNIL:
        put_integer(L, self, NIL, 0);
        break;
    case LUA_TBOOLEAN:
        put_integer(L, self, BOOLEAN, lua_toboolean(L, index));
        break;
    case LUA_TNUMBER:
        if (lua_isinteger(L, index)) {
            put_integer(L, self, (mark)(INTEGER + gm_lua_box_at(L, index)),
                        lua_tointeger(L, index));
        } else {
            put(L, self, FLOAT, (word){.number = lua_tonumber(L, index)});
        }
        break;
    case LUA_TSTRING: {
        gm_text text = gm_lua_text(L, index);
        put_integer(L, self, STRING, (lua_Integer)text.length);
        put_bytes(L, self, text.data, text.length);
        break;
    }
    case LUA_TLIGHTUSERDATA:
        if (self->parcel->leaves_process) {
            pack_object(L, self, index);
        } else {
            put(L, self, POINTER, (word){.pointer = lua_touserdata(L, index)});
        }
        break;
    case LUA_TTABLE:
        pack_table(L, self, index, depth);
        break;
    default:
        pack_object(L, self, index);
    }
}

void gm_parcel_pack(lua_State *L, gm_parcel *parcel, int first, const char *what) {
    luaL_checkstack(L, 4, NULL);
    lua_newtable(L);
    packer self = {.parcel = parcel, .seen = lua_gettop(L), .what = what};
    for (int index = first; index < self.seen; index++) {
        self.position = ++parcel->count;
        pack(L, &self, index, 0);
    }
    lua_pop(L, 1);
}

typedef struct {
    const gm_parcel *parcel;
    const char *at;
    int seen; /* the index of a list of the tables so far */
} unpacker;

/* False, with nothing pushed, at the end of a table. */
static bool unpack(lua_State *L, unpacker *self) {
    mark kind = (mark)*self->at;
    word value;
    memcpy(&value, self->at + 1, sizeof value);
    self->at += 1 + sizeof value;
    luaL_checkstack(L, 4, "too many values");
    switch (kind) {
    case NIL:
        lua_pushnil(L);
        break;
    case BOOLEAN:
        lua_pushboolean(L, value.integer != 0);
        break;
    case INTEGER:
        lua_pushinteger(L, value.integer);
        break;
    case SIGNED_BOX:
    case UNSIGNED_BOX:
        gm_lua_push_box(L, (gm_lua_box)(kind - INTEGER), value.integer);
        break;
    case FLOAT:
        lua_pushnumber(L, value.number);
        break;
    case STRING:
        lua_pushlstring(L, self->at, (size_t)value.integer);
        self->at += value.integer;
        break;
    case POINTER:
        lua_pushlightuserdata(L, value.pointer);
        break;
    case SHARED: {
        gm_parcel_share share = self->parcel->shares.items[value.integer];
        gm_lua_push_shared(L, share.type->id, share.object);
        break;
    }
    case TABLE:
        lua_newtable(L);
        lua_pushvalue(L, -1);
        lua_rawseti(L, self->seen, value.integer);
        while (unpack(L, self)) {
            unpack(L, self);
            lua_rawset(L, -3);
        }
        break;
    case SEEN_TABLE:
        lua_rawgeti(L, self->seen, value.integer);
        break;
    case END:
        return false;
    }
    return true;
}

int gm_parcel_unpack(lua_State *L, const gm_parcel *parcel) {
    lua_newtable(L);
    unpacker self = {parcel, parcel->bytes.items, lua_gettop(L)};
    for (int i = 0; i < parcel->count; i++) {
        unpack(L, &self);
    }
    lua_remove(L, self.seen);
    return parcel->count;
}

void gm_parcel_clear(gm_parcel *parcel) {
    for (size_t i = 0; i < parcel->shares.count; i++) {
        parcel->shares.items[i].type->release(parcel->shares.items[i].object);
    }
    free(parcel->shares.items);
    free(parcel->bytes.items);
    *parcel = (gm_parcel){0};
}
