/* exec:copy, exec:cast and exec:permute, which take storage of any dtype. */
#include "binding/elements.h"
#include "binding/executor.h"
#include "exec/operation.h"
#include "ops/cast/cast.h"
#include "ops/permute/permute.h"

enum {
    EXECUTOR = 1,
    INPUT,
    SETTING
};

static int copy(lua_State *L) {
    gm_executor *executor = gm_lua_executor(L, EXECUTOR);
    const gm_tensor *to = gm_lua_tensor(L, 2);
    gm_error error;
    return gm_lua_result(L, gm_executor_copy(executor, to, gm_lua_tensor(L, 3), &error), &error);
}

/* Whatever can be refused without the output is refused before that is allocated. */
static gm_kind push_output(lua_State *L, const char *name, const gm_dtype *dtype,
                           const uint64_t *shape, gm_error *error) {
    gm_operand input = {gm_lua_tensor(L, INPUT), GM_ACCESS_READ, "x"};
    gm_tensor output;
    GM_TRY(gm_tensor_describe(&output, dtype, (size_t)input.tensor->rank, shape, error));
    GM_TRY(gm_executor_check(gm_lua_executor(L, EXECUTOR), name, &input, 1, error));
    return gm_lua_make_storage(L, EXECUTOR, &output, NULL, gm_text_of(name), error);
}

static int cast(lua_State *L) {
    gm_lua_executor(L, EXECUTOR);
    const gm_tensor *x = gm_lua_tensor(L, INPUT);
    luaL_checktype(L, SETTING, LUA_TSTRING);
    const gm_dtype *dtype = NULL;
    gm_error error;
    if (gm_lua_dtype(L, SETTING, NULL, &dtype, &error) != GM_OK ||
        push_output(L, "cast", dtype, x->shape, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_kind kind = gm_cast(gm_lua_executor(L, EXECUTOR), gm_lua_tensor(L, INPUT),
                           gm_lua_tensor(L, lua_gettop(L)), &error);
    return gm_lua_output_or_failure(L, kind, &error);
}

static gm_kind read_order(lua_State *L, const gm_tensor *x, int *order, uint64_t *shape,
                          gm_error *error) {
    luaL_checktype(L, SETTING, LUA_TTABLE);
    bool is_valid = gm_lua_list_length(L, SETTING, "the order") == (size_t)x->rank;
    bool is_taken[GM_MOST_RANK] = {false};
    for (int i = 0; is_valid && i < x->rank; i++, lua_pop(L, 1)) {
        if (lua_rawgeti(L, SETTING, i + 1) != LUA_TNUMBER) {
            luaL_error(L, "the order must be a list of numbers, and has a %s",
                       luaL_typename(L, -1));
        }
        lua_Integer dimension = lua_tointeger(L, -1);
        is_valid = dimension >= 1 && dimension <= x->rank && !is_taken[dimension - 1];
        if (is_valid) {
            order[i] = (int)dimension - 1;
            shape[i] = x->shape[order[i]];
            is_taken[order[i]] = true;
        }
    }
    return is_valid ? GM_OK
                    : gm_fail(error, GM_INVALID_ARGUMENT,
                              "the order must name each of the %d dimensions of %s once, counting "
                              "from 1",
                              x->rank, GM_SHAPE(x));
}

static int permute(lua_State *L) {
    gm_lua_executor(L, EXECUTOR);
    const gm_tensor *x = gm_lua_tensor(L, INPUT);
    int order[GM_MOST_RANK] = {0};
    uint64_t shape[GM_MOST_RANK] = {0};
    gm_error error;
    if (read_order(L, x, order, shape, &error) != GM_OK ||
        push_output(L, "permute", x->dtype, shape, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    gm_kind kind = gm_permute(gm_lua_executor(L, EXECUTOR), gm_lua_tensor(L, INPUT), order,
                              gm_lua_tensor(L, lua_gettop(L)), &error);
    return gm_lua_output_or_failure(L, kind, &error);
}

void gm_lua_open_rearrange(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"copy", copy, 3}, {"cast", cast, 3}, {"permute", permute, 3}, {0}};
    gm_lua_add_methods(L, GM_LUA_EXECUTOR, methods);
}
