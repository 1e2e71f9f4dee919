/* Makes each operation of ops/list.h a method of the executor. */
#include "binding/executor.h"
#include "ops/op.h"

enum {
    EXECUTOR = 1,
    FIRST_INPUT
};

static void read_options(lua_State *L, const gm_op *op, int index, gm_op_call *call) {
    gm_lua_check_options(L, index, op->options);
    for (size_t i = 0; op->options[i]; i++) {
        const char *key = op->options[i];
        call->options[i].is_set = gm_lua_option(L, index, key);
        if (op->is_boolean[i]) {
            call->options[i].value = gm_lua_boolean_option(L, index, key, false);
        } else if (call->options[i].is_set && lua_type(L, -1) != LUA_TNUMBER) {
            luaL_error(L, "%s must be a number, not a %s", key, luaL_typename(L, -1));
        } else if (call->options[i].is_set) {
            call->options[i].value = lua_tonumber(L, -1);
        }
        lua_settop(L, index);
    }
}

static gm_executor *fetch(lua_State *L, const gm_op *op, gm_op_call *call, gm_operand *operands) {
    gm_executor *executor = gm_lua_executor(L, EXECUTOR);
    for (int i = 0; op->inputs[i]; i++) {
        call->inputs[i] = gm_lua_tensor(L, FIRST_INPUT + i);
        operands[i] = (gm_operand){call->inputs[i], GM_ACCESS_READ, op->inputs[i]};
    }
    return executor;
}

static int apply(lua_State *L, const gm_op *op) {
    size_t inputs = 0;
    while (op->inputs[inputs]) {
        inputs++;
    }
    int last = EXECUTOR + (int)inputs + (op->options[0] != NULL);
    gm_lua_limit_arguments(L, last);
    gm_op_call call = {0};
    if (op->options[0]) {
        read_options(L, op, last, &call);
    }
    gm_operand operands[GM_OP_MOST_INPUTS + 1];
    gm_executor *executor = fetch(L, op, &call, operands);
    gm_tensor output = *gm_lua_tensor(L, FIRST_INPUT);
    gm_op_parameters parameters = {0};
    gm_error error;
    /* Whatever can be refused without the output is refused before that is allocated. */
    if (op->describe(&call, &parameters, &output, &error) != GM_OK ||
        gm_executor_check(executor, op->type.name, operands, inputs, &error) != GM_OK ||
        gm_lua_make_storage(L, EXECUTOR, &output, NULL, gm_text_of(op->type.name), &error) !=
            GM_OK) {
        return gm_lua_failure(L, &error);
    }
    executor = fetch(L, op, &call, operands); /* a finalizer may have closed any of them */
    operands[inputs] = (gm_operand){gm_lua_tensor(L, lua_gettop(L)), GM_ACCESS_WRITE, "the output"};
    gm_kind kind = gm_executor_record(executor, &op->type, &parameters, sizeof parameters, operands,
                                      inputs + 1, &error);
    return gm_lua_output_or_failure(L, kind, &error);
}

#define METHOD(name)                                                                               \
    static int name(lua_State *L) {                                                                \
        return apply(L, &gm_op_##name);                                                            \
    }
GM_OPS(METHOD)

void gm_lua_open_operations(lua_State *L) {
#define ENTRY(name) {#name, name, GM_LUA_ANY},
    static const gm_lua_function methods[] = {GM_OPS(ENTRY){0}};
    gm_lua_add_methods(L, GM_LUA_EXECUTOR, methods);
}
