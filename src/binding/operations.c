/* The executor's built-in operations that make new storage: SiLU and attention. */
#include "binding/executor.h"
#include "ops/attention/attention.h"
#include "ops/silu/silu.h"

enum {
    EXECUTOR = 1,
    FIRST_INPUT = 2,
    ATTENTION_OPTIONS = 5
};

/* Pushes uninitialized storage like the first input. */
static gm_kind make_output(lua_State *L, gm_text tag, gm_error *error) {
    const gm_tensor *input = gm_lua_tensor(L, FIRST_INPUT);
    gm_tensor description;
    GM_TRY(
        gm_tensor_describe(&description, input->dtype, (size_t)input->rank, input->shape, error));
    return gm_lua_make_storage(L, EXECUTOR, &description, NULL, tag, error);
}

static int silu(lua_State *L) {
    gm_error error;
    gm_executor *executor = gm_lua_executor(L, EXECUTOR);
    if (gm_silu_check(executor, gm_lua_tensor(L, FIRST_INPUT), &error) != GM_OK ||
        make_output(L, GM_TEXT("silu"), &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_kind kind = gm_silu_record(gm_lua_executor(L, EXECUTOR), gm_lua_tensor(L, FIRST_INPUT),
                                  gm_lua_tensor(L, lua_gettop(L)), &error);
    return gm_lua_output_or_failure(L, kind, &error);
}

static gm_attention read_attention_options(lua_State *L) {
    static const char *const keys[] = {"scale", "causal", NULL};
    gm_lua_check_options(L, ATTENTION_OPTIONS, keys);
    gm_attention attention = {0};
    attention.causal = gm_lua_boolean_option(L, ATTENTION_OPTIONS, "causal", false);
    attention.has_scale = gm_lua_option(L, ATTENTION_OPTIONS, "scale");
    if (attention.has_scale) {
        if (lua_type(L, -1) != LUA_TNUMBER) {
            luaL_error(L, "scale must be a number, not a %s", luaL_typename(L, -1));
        }
        attention.scale = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
    return attention;
}

static gm_executor *fetch_attention_handles(lua_State *L, gm_attention *attention) {
    gm_executor *executor = gm_lua_executor(L, EXECUTOR);
    attention->q = gm_lua_tensor(L, FIRST_INPUT);
    attention->k = gm_lua_tensor(L, FIRST_INPUT + 1);
    attention->v = gm_lua_tensor(L, FIRST_INPUT + 2);
    return executor;
}

static int flash_attention(lua_State *L) {
    lua_settop(L, ATTENTION_OPTIONS);
    gm_attention attention = read_attention_options(L);
    gm_error error;
    if (gm_attention_check(fetch_attention_handles(L, &attention), &attention, &error) != GM_OK ||
        make_output(L, GM_TEXT("flash_attention"), &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_kind kind = gm_attention_record(fetch_attention_handles(L, &attention), &attention,
                                       gm_lua_tensor(L, lua_gettop(L)), &error);
    return gm_lua_output_or_failure(L, kind, &error);
}

void gm_lua_open_operations(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"silu", silu, 2},
        {"flash_attention", flash_attention, 5},
        {0},
    };
    gm_lua_add_methods(L, GM_LUA_EXECUTOR, methods);
}
