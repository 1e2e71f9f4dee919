#include "binding/storage.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/size.h"
#include "binding/block.h"
#include "binding/device.h"
#include "binding/elements.h"

typedef struct {
    gm_handle handle; /* its object is the storage */
    gm_tensor tensor;
} storage_handle;

const gm_tensor *gm_lua_tensor(lua_State *L, int index) {
    gm_lua_object(L, index, GM_LUA_STORAGE);
    return &((storage_handle *)lua_touserdata(L, index))->tensor;
}

gm_tensor *gm_lua_new_storage(lua_State *L, const gm_tensor *description) {
    gm_tensor copy = *description;
    storage_handle *handle = gm_lua_new(L, GM_LUA_STORAGE, sizeof *handle, 0);
    handle->tensor = copy;
    handle->tensor.storage = NULL;
    handle->tensor.offset = 0;
    return &handle->tensor;
}

void gm_lua_open_tensor(gm_tensor *tensor) {
    ((storage_handle *)((char *)tensor - offsetof(storage_handle, tensor)))->handle.object =
        tensor->storage;
}

void gm_lua_close_storage(lua_State *L, int index) {
    gm_lua_close(L, gm_lua_handle(L, index, GM_LUA_STORAGE), GM_LUA_STORAGE);
}

int gm_lua_output_or_failure(lua_State *L, gm_kind recorded, const gm_error *error) {
    if (recorded != GM_OK) {
        gm_lua_close_storage(L, lua_gettop(L));
    }
    return gm_lua_top_or_failure(L, recorded, error);
}

const gm_tensor *gm_lua_storage_self(lua_State *L) {
    const gm_tensor *tensor = gm_lua_tensor(L, 1);
    gm_lua_note_origin(L, gm_storage_device(tensor->storage));
    return tensor;
}

static const gm_tensor *self(lua_State *L) {
    return gm_lua_storage_self(L);
}

static int state(lua_State *L) {
    gm_storage *storage = self(L)->storage;
    gm_storage_state now = gm_storage_observe(storage);
    gm_error poison;
    bool shows_fault = now == GM_STORAGE_FAILED &&
                       gm_device_check_poison(gm_storage_device(storage), &poison) != GM_OK;
    lua_pushstring(L, gm_storage_state_name(now));
    if (shows_fault) {
        gm_lua_note_failure(L, &poison);
    }
    return 1;
}

static int ensure_ready(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, gm_storage_ensure_ready(self(L)->storage, &error), &error);
}

static int wait_ready(lua_State *L) {
    gm_error error;
    return gm_lua_result(L, gm_storage_wait_ready(self(L)->storage, &error), &error);
}

static int needs_flush(lua_State *L) {
    lua_pushboolean(L, gm_storage_peek(self(L)->storage) == GM_STORAGE_RECORDED);
    return 1;
}

static int same_as(lua_State *L) {
    lua_pushboolean(L, self(L)->storage == gm_lua_tensor(L, 2)->storage);
    return 1;
}

static int owner_count(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)gm_storage_owners(self(L)->storage));
    return 1;
}

static int belongs_to(lua_State *L) {
    lua_pushboolean(L,
                    gm_device_latest(gm_storage_device(self(L)->storage)) == gm_lua_device(L, 2));
    return 1;
}

/* `asked` and `all` count units of `unit` bytes. */
static gm_kind check_prefix(lua_State *L, uint64_t asked, uint64_t all, uint64_t unit,
                            gm_error *error) {
    if (asked > all) {
        return gm_fail(
            error, GM_INVALID_ARGUMENT, "cannot read %" PRIu64 " %s of the %" PRIu64 " in %s %s",
            asked, unit > 1 ? "elements" : "bytes", all, self(L)->dtype->name, GM_SHAPE(self(L)));
    }
    return GM_OK;
}

/* Leaves the prefix in the buffer. */
static gm_kind read_prefix(lua_State *L, uint64_t asked, uint64_t all, uint64_t unit,
                           luaL_Buffer *buffer, gm_error *error) {
    GM_TRY(check_prefix(L, asked, all, unit, error));
    char *room = luaL_buffinitsize(L, buffer, asked * unit);
    return gm_tensor_read(self(L), room, asked * unit, error);
}

static gm_kind read_into(lua_State *L, gm_text given, gm_error *error) {
    GM_TRY(check_prefix(L, given.length, self(L)->bytes, 1, error));
    return gm_tensor_read(self(L), (char *)given.data, given.length, error);
}

static int read_elements(lua_State *L) {
    const gm_tensor *tensor = self(L);
    uint64_t count = lua_isnoneornil(L, 2)
                         ? tensor->count
                         : (uint64_t)gm_lua_integer(L, 2, "count", 0, LUA_MAXINTEGER);
    luaL_Buffer buffer;
    gm_error error;
    if (read_prefix(L, count, tensor->count, tensor->dtype->bytes, &buffer, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_lua_push_elements(L, tensor->dtype, 1, &count, luaL_buffaddr(&buffer));
    return 1;
}

static int read_bytes(lua_State *L) {
    const gm_tensor *tensor = self(L);
    gm_error error;
    gm_text given;
    if (gm_lua_to_buffer(L, 2, true, &given)) {
        return gm_lua_top_or_failure(L, read_into(L, given, &error), &error);
    }
    uint64_t length = lua_isnoneornil(L, 2) ? tensor->bytes : gm_lua_size(L, 2, "length");
    luaL_Buffer buffer;
    if (read_prefix(L, length, tensor->bytes, 1, &buffer, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    luaL_pushresultsize(&buffer, length);
    return 1;
}

static int give_data(lua_State *L, gm_kind (*take)(const gm_tensor *, const void *, gm_error *)) {
    gm_lua_tensor(L, 1);
    const void *data = NULL;
    gm_error error;
    gm_kind kind = gm_lua_encode(L, 2, gm_lua_tensor(L, 1), &data, &error);
    return gm_lua_result(L, kind == GM_OK ? take(self(L), data, &error) : kind, &error);
}

static int write_storage(lua_State *L) {
    return give_data(L, gm_tensor_write);
}

static int reuse(lua_State *L) {
    if (!lua_isnoneornil(L, 2)) {
        return give_data(L, gm_tensor_reuse);
    }
    gm_error error;
    return gm_lua_result(L, gm_tensor_reuse(self(L), NULL, &error), &error);
}

static int fill(lua_State *L) {
    const gm_tensor *tensor = self(L);
    uint64_t element = 0;
    gm_error error;
    gm_kind kind = gm_lua_encode_element(L, 2, tensor->dtype, &element, &error);
    return gm_lua_result(L, kind == GM_OK ? gm_tensor_fill(tensor, element, &error) : kind, &error);
}

static gm_kind push_view(lua_State *L, gm_error *error) {
    static const char *const keys[] = {"dtype", "shape", "offset", NULL};
    gm_tensor whole = *gm_lua_tensor(L, 1);
    lua_settop(L, 2);
    gm_lua_check_options(L, 2, keys);
    uint64_t offset = gm_lua_size_option(L, 2, "offset", 0);
    gm_tensor description;
    GM_TRY(gm_lua_layout(L, 2, whole.dtype, 0, whole.bytes - gm_min(offset, whole.bytes),
                         &description, error));
    bool keeps_shape = offset == 0 && description.dtype->bytes == whole.dtype->bytes &&
                       !gm_lua_option(L, 2, "shape");
    whole.dtype = description.dtype;
    gm_tensor *view = gm_lua_new_storage(L, keeps_shape ? &whole : &description);
    GM_TRY(gm_tensor_view(gm_lua_tensor(L, 1), offset, view, error));
    gm_lua_open_tensor(view);
    return GM_OK;
}

static int view(lua_State *L) {
    gm_error error;
    return gm_lua_top_or_failure(L, push_view(L, &error), &error);
}

static int block(lua_State *L) {
    gm_lua_tensor(L, 1);
    gm_lua_block *handle = gm_lua_new_block(L, GM_LUA_ALLOCATED, GM_LUA_BLOCK_TAG);
    const gm_tensor *tensor = self(L);
    gm_block *under = NULL;
    gm_error error;
    if (gm_tensor_block(tensor, &under, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_lua_adopt_block(handle, under);
    handle->kind = under->owner ? GM_LUA_ALLOCATED : GM_LUA_WRAPPED;
    handle->ptr = gm_tensor_ptr(tensor);
    handle->bytes = tensor->bytes;
    lua_pushlstring(L, under->tag.data, under->tag.length);
    lua_setiuservalue(L, -2, GM_LUA_BLOCK_TAG);
    return 1;
}

static bool push_field(lua_State *L, gm_handle *handle, const char *key) {
    const gm_tensor *tensor = &((storage_handle *)handle)->tensor;
    if (strcmp(key, "dtype") == 0) {
        lua_pushstring(L, tensor->dtype->name);
    } else if (strcmp(key, "shape") == 0) {
        gm_lua_push_shape(L, tensor);
    } else if (strcmp(key, "byte_len") == 0) {
        lua_pushinteger(L, (lua_Integer)tensor->bytes);
    } else {
        return false;
    }
    return true;
}

static int close_storage(lua_State *L) {
    const gm_handle *handle = gm_lua_handle(L, 1, GM_LUA_STORAGE);
    if (handle->object) {
        self(L);
        gm_lua_close_storage(L, 1);
    }
    lua_pushboolean(L, true);
    return 1;
}

static int collect(lua_State *L) {
    gm_handle *handle = lua_touserdata(L, 1);
    gm_storage *storage = handle->object;
    if (storage && gm_lua_is_ours(handle)) {
        handle->object = NULL;
        gm_lua_note_origin(L, gm_storage_device(storage));
        gm_storage_collect(storage);
    }
    return 0;
}

static int same_view(lua_State *L) {
    const storage_handle *left = gm_lua_test(L, 1, GM_LUA_STORAGE);
    const storage_handle *right = gm_lua_test(L, 2, GM_LUA_STORAGE);
    lua_pushboolean(L, left && right && left->handle.object &&
                           left->handle.object == right->handle.object &&
                           left->tensor.offset == right->tensor.offset &&
                           left->tensor.dtype == right->tensor.dtype &&
                           gm_tensor_same_shape(&left->tensor, &right->tensor));
    return 1;
}

static void release(void *storage) {
    gm_storage_release(storage);
}

void gm_lua_open_storage(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"state", state, 1},
        {"ensure_ready", ensure_ready, 1},
        {"wait_ready", wait_ready, 1},
        {"needs_flush", needs_flush, 1},
        {"same_as", same_as, 2},
        {"owner_count", owner_count, 1},
        {"belongs_to", belongs_to, 2},
        {"read", read_elements, 2},
        {"read_bytes", read_bytes, 2},
        {"write", write_storage, 2},
        {"fill", fill, 2},
        {"reuse", reuse, 2},
        {"view", view, 2},
        {"block", block, 1},
        {"close", close_storage, 1},
        {"__close", close_storage, GM_LUA_ANY},
        {"__gc", collect, GM_LUA_ANY},
        {"__eq", same_view, GM_LUA_ANY},
        {0},
    };
    static const gm_lua_type type = {.id = GM_LUA_STORAGE,
                                     .name = "gpumem.storage",
                                     .methods = methods,
                                     .release = release,
                                     .field = push_field};
    gm_lua_define(L, &type);
}
