#include <stdio.h>
#include <string.h>

#include "binding/core/core.h"
#include "kernel/kernel.h"

enum {
    MODULE = 1,
    NAME,
    SIGNATURE
};

static gm_parameter parameter_at(lua_State *L, lua_Integer position) {
    if (lua_rawgeti(L, SIGNATURE, position) != LUA_TSTRING) {
        luaL_error(L, "entry %I of the signature must be a string, not a %s", position,
                   luaL_typename(L, -1));
    }
    gm_parameter parameter;
    if (!gm_parameter_named(gm_lua_text(L, -1), &parameter)) {
        luaL_error(L,
                   "entry %I of the signature is '%s'; give a number's dtype (i8 to i64, u8 to "
                   "u64, f16, bf16, f32, f64), a buffer's access (in, out, inout) or struct",
                   position, lua_tostring(L, -1));
    }
    lua_pop(L, 1);
    return parameter;
}

static const gm_parameter *push_signature(lua_State *L, size_t *count) {
    luaL_checktype(L, SIGNATURE, LUA_TTABLE);
    *count = gm_lua_list_length(L, SIGNATURE, "the signature");
    gm_parameter *signature = lua_newuserdatauv(L, *count * sizeof *signature, 0);
    for (size_t i = 0; i < *count; i++) {
        signature[i] = parameter_at(L, (lua_Integer)i + 1);
    }
    return signature;
}

static int new_kernel(lua_State *L) {
    gm_lua_object(L, MODULE, GM_LUA_MODULE);
    gm_text name = gm_lua_text(L, NAME);
    size_t count = 0;
    const gm_parameter *signature =
        lua_isnoneornil(L, SIGNATURE) ? NULL : push_signature(L, &count);
    gm_handle *handle = gm_lua_new(L, GM_LUA_KERNEL, sizeof *handle, 0);
    gm_module *module = gm_lua_object(L, MODULE, GM_LUA_MODULE);
    gm_error error;
    gm_kernel *kernel = NULL;
    gm_kind kind = gm_kernel_create(module, name, signature, count, &kernel, &error);
    handle->object = kernel;
    return gm_lua_top_or_failure(L, kind, &error);
}

static bool push_field(lua_State *L, gm_handle *handle, const char *key) {
    (void)handle;
    if (strcmp(key, "name") != 0) {
        return false;
    }
    const gm_kernel *kernel = gm_lua_object(L, 1, GM_LUA_KERNEL);
    lua_pushstring(L, kernel->declaration->symbol.linked);
    return true;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_kernel *kernel = handle->object;
    const gm_device *device = kernel->module->device;
    char description[400];
    gm_kernel_describe(kernel, description, sizeof description);
    snprintf(text, size, "%s on %s:%d", description, gm_backend_name(device->backend),
             device->ordinal);
}

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_kernel)

void gm_lua_open_kernel(lua_State *L) {
    static const gm_lua_function module_methods[] = {{"kernel", new_kernel, 3}, {0}};
    static const gm_lua_type type = {.id = GM_LUA_KERNEL,
                                     .name = "gpumem.kernel",
                                     .release = release,
                                     .retain = retain,
                                     .describe = describe,
                                     .field = push_field};
    gm_lua_define(L, &type);
    gm_lua_add_methods(L, GM_LUA_MODULE, module_methods);
}
