/* gpumem.module, and the methods of a device that make one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binding/block.h"
#include "binding/cache.h"
#include "binding/device.h"
#include "device/call.h"
#include "kernel/module.h"

enum {
    DEVICE = 1,
    TEXT,
    OPTIONS
};

static int load_ptx(lua_State *L) {
    gm_lua_device(L, DEVICE);
    gm_text ptx = gm_lua_text(L, TEXT);
    gm_handle *handle = gm_lua_new(L, GM_LUA_MODULE, sizeof *handle, 0);
    gm_error error;
    gm_module *module = NULL;
    gm_kind kind = gm_module_load_ptx(gm_lua_device(L, DEVICE), ptx, &module, &error);
    handle->object = module;
    return gm_lua_top_or_failure(L, kind, &error);
}

/* Raises unless the value at `index` is a string that C can take whole. */
static const char *word_at(lua_State *L, int index, const char *what) {
    if (lua_type(L, index) != LUA_TSTRING) {
        luaL_error(L, "%s must be a string, not a %s", what, luaL_typename(L, index));
    }
    size_t length = 0;
    const char *word = lua_tolstring(L, index, &length);
    if (strlen(word) != length) {
        luaL_error(L, "%s holds a zero byte", what);
    }
    return word;
}

/* Pushes the option, or an empty table in its place. */
static int push_table_option(lua_State *L, const char *key) {
    if (!gm_lua_option(L, OPTIONS, key)) {
        lua_newtable(L);
    } else if (!lua_istable(L, -1)) {
        luaL_error(L, "%s must be a table, not a %s", key, luaL_typename(L, -1));
    }
    return lua_gettop(L);
}

/* The words of the list on top, which nothing else can reach. They last while the stack does. */
static gm_words words_on_top(lua_State *L) {
    gm_words words = {.count = lua_rawlen(L, -1)};
    words.items = lua_newuserdatauv(L, words.count * sizeof *words.items, 0);
    for (size_t i = 0; i < words.count; i++) {
        lua_rawgeti(L, -2, (lua_Integer)i + 1);
        words.items[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    return words;
}

static gm_words list_option(lua_State *L, const char *key, const char *what) {
    int list = push_table_option(L, key);
    size_t count = gm_lua_list_length(L, list, key);
    lua_newtable(L);
    for (size_t i = 1; i <= count; i++) {
        lua_rawgeti(L, list, (lua_Integer)i);
        word_at(L, -1, what);
        lua_rawseti(L, -2, (lua_Integer)i);
    }
    return words_on_top(L);
}

/* A literal of C with the same value. Lua's own conversion drops digits and follows the locale. */
static void write_real(lua_Number value, char *text, size_t size) {
    snprintf(text, size, "%#.17g", value);
    char *comma = strchr(text, ',');
    if (comma) {
        *comma = '.';
    }
}

/* Pushes NAME=VALUE for the key and value on top. An entry of a list is that already. */
static void push_define(lua_State *L) {
    if (lua_isinteger(L, -2)) {
        lua_pushstring(L, word_at(L, -1, "a define without a name"));
        return;
    }
    const char *name = word_at(L, -2, "a define's name");
    if (lua_isboolean(L, -1)) {
        lua_pushfstring(L, "%s=1", name);
    } else if (gm_lua_is_above_signed(L, -1)) {
        luaL_error(L, "the define %s is past the largest integer; give it as a string", name);
    } else if (lua_isinteger(L, -1)) {
        lua_pushfstring(L, "%s=%I", name, lua_tointeger(L, -1));
    } else if (lua_type(L, -1) == LUA_TSTRING) {
        lua_pushfstring(L, "%s=%s", name, word_at(L, -1, "a define's value"));
    } else if (lua_type(L, -1) == LUA_TNUMBER && isfinite(lua_tonumber(L, -1))) {
        char real[40];
        write_real(lua_tonumber(L, -1), real, sizeof real);
        lua_pushfstring(L, "%s=%s", name, real);
    } else {
        luaL_error(L, "the define %s must be a string, a finite number or a boolean", name);
    }
}

static int compare_words(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorted, so that equal tables give the compiler equal input. */
static gm_words defines_option(lua_State *L) {
    int defines = push_table_option(L, "defines");
    lua_newtable(L);
    int list = lua_gettop(L);
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, defines); lua_pop(L, 1)) {
        if (lua_toboolean(L, -1)) {
            push_define(L);
            lua_rawseti(L, list, ++count);
        }
    }
    gm_words words = words_on_top(L);
    qsort(words.items, words.count, sizeof *words.items, compare_words);
    return words;
}

/* NULL for no cache. The path stays on the stack. */
static const char *cache_option(lua_State *L) {
    if (!gm_lua_option(L, OPTIONS, "cache")) {
        gm_lua_push_default_cache_path(L);
    }
    if (lua_toboolean(L, -1) && lua_type(L, -1) != LUA_TSTRING) {
        luaL_error(L, "cache must be a path or false, not a %s", luaL_typename(L, -1));
    }
    return lua_toboolean(L, -1) ? word_at(L, -1, "cache") : NULL;
}

/* A log can be far longer than an error's message, so it is added here. */
static int failure_with_log(lua_State *L, const gm_error *error, gm_buffer log) {
    while (log.count > 0 && log.items[log.count - 1] == '\n') {
        log.count--;
    }
    int results = gm_lua_failure(L, error);
    if (log.count > 0) {
        lua_pushvalue(L, -2);
        lua_pushliteral(L, "\n");
        lua_pushlstring(L, log.items, log.count);
        lua_concat(L, 3);
        lua_replace(L, -3);
    }
    return results;
}

static int compile(lua_State *L) {
    static const char *const keys[] = {"defines", "include_dirs", "options",
                                       "kernels", "cache",        NULL};
    gm_lua_device(L, DEVICE);
    gm_source source = {.text = gm_lua_text(L, TEXT)};
    gm_lua_check_options(L, OPTIONS, keys);
    lua_settop(L, OPTIONS);
    const char *cache_path = cache_option(L);
    source.defines = defines_option(L);
    source.include_dirs = list_option(L, "include_dirs", "each of include_dirs");
    source.options = list_option(L, "options", "each of options");
    source.kernels = list_option(L, "kernels", "each of kernels");
    gm_handle *cache = cache_path ? gm_lua_push_compile_cache(L, cache_path) : NULL;
    gm_handle *log_owner = gm_lua_own(L);
    gm_handle *handle = gm_lua_new(L, GM_LUA_MODULE, sizeof *handle, 0);
    gm_error error;
    gm_module *module = NULL;
    gm_buffer log = {0};
    gm_kind kind = gm_module_compile(gm_lua_device(L, DEVICE), &source,
                                     cache ? cache->object : NULL, &module, &log, &error);
    log_owner->object = log.items;
    handle->object = module;
    if (cache) {
        gm_lua_warn_of_cache(L, cache);
    }
    return kind == GM_OK ? 1 : failure_with_log(L, &error, log);
}

static void release_module(void *data, void *module) {
    (void)data;
    gm_module_release(module);
}

/* The module lends the memory, so it lives until the block and all storage over it are gone. */
static gm_kind wrap_variable(gm_module *module, const gm_symbol *symbol, gm_block **out,
                             gm_error *error) {
    gm_cu_ptr ptr = 0;
    size_t bytes = 0;
    GM_TRY(GM_CALL(module->device, error, cuModuleGetGlobal, &ptr, &bytes, module->handle,
                   symbol->linked));
    GM_TRY(gm_block_wrap(module->device, ptr, bytes, out, error));
    gm_lender *lender = malloc(sizeof *lender);
    if (lender == NULL) {
        gm_block_unwrap(*out);
        return gm_fail_host_memory(error);
    }
    *lender = (gm_lender){.on_gpu = true, .release = release_module, .owner = module};
    gm_module_retain(module);
    /* Another module's kernel may be given the address, so the unload must wait for all work. */
    atomic_store(&module->launched, true);
    (*out)->detail = lender;
    (*out)->tag = gm_text_of(symbol->name);
    return GM_OK;
}

static gm_kind push_variable(lua_State *L, gm_error *error) {
    gm_lua_object(L, 1, GM_LUA_MODULE);
    gm_text name = gm_lua_text(L, 2);
    gm_lua_block *handle = gm_lua_new_block(L, GM_LUA_WRAPPED, GM_LUA_BLOCK_TAG);
    lua_pushvalue(L, 2);
    lua_setiuservalue(L, -2, GM_LUA_BLOCK_TAG);
    gm_module *module = gm_lua_object(L, 1, GM_LUA_MODULE);
    const gm_symbol *symbol = NULL;
    gm_block *block = NULL;
    GM_TRY(gm_device_check_poison(module->device, error));
    GM_TRY(gm_module_find_variable(module, name, &symbol, error));
    GM_TRY(wrap_variable(module, symbol, &block, error));
    gm_lua_adopt_block(handle, block);
    return GM_OK;
}

static int variable(lua_State *L) {
    gm_error error;
    return gm_lua_top_or_failure(L, push_variable(L, &error), &error);
}

static bool push_field(lua_State *L, gm_handle *handle, const char *key) {
    (void)handle;
    bool is_ptx = strcmp(key, "ptx") == 0;
    if (!is_ptx && strcmp(key, "log") != 0) {
        return false;
    }
    const gm_module *module = gm_lua_object(L, 1, GM_LUA_MODULE);
    const gm_buffer *text = is_ptx ? &module->image.ptx : &module->image.log;
    lua_pushlstring(L, text->items, text->count);
    return true;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_module *module = handle->object;
    char names[256];
    gm_module_list_kernels(module, names, sizeof names);
    snprintf(text, size, "%s on %s:%d", names, gm_backend_name(module->device->backend),
             module->device->ordinal);
}

GM_LUA_DEFINE_RETAIN_AND_RELEASE(gm_module)

void gm_lua_open_module(lua_State *L) {
    static const gm_lua_function device_methods[] = {
        {"load_ptx", load_ptx, 2}, {"compile", compile, 3}, {0}};
    static const gm_lua_function methods[] = {{"variable", variable, 2}, {0}};
    static const gm_lua_type type = {.id = GM_LUA_MODULE,
                                     .name = "gpumem.module",
                                     .methods = methods,
                                     .release = release,
                                     .retain = retain,
                                     .describe = describe,
                                     .field = push_field};
    gm_lua_define(L, &type);
    gm_lua_add_methods(L, GM_LUA_DEVICE, device_methods);
}
