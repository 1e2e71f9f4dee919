/* A built-in operation, as a method of the executor: it takes storage and then a table of options,
 * and gives new storage. The binding does the rest from this description. */
#pragma once

#include "exec/operation.h"
#include "ops/list.h"

enum {
    GM_OP_MOST_INPUTS = 4,
    GM_OP_MOST_OPTIONS = 4
};

typedef struct {
    const gm_tensor *inputs[GM_OP_MOST_INPUTS];
    struct {
        bool is_set;
        double value; /* 0 if it is not set; a boolean is 0 or 1 */
    } options[GM_OP_MOST_OPTIONS];
} gm_op_call;

/* Room for an operation's own struct of parameters. */
typedef struct {
    _Alignas(max_align_t) char bytes[128];
} gm_op_parameters;

typedef struct {
    gm_operation_type type; /* its operands are the inputs and then the output */

    /* Names, which NULL ends. */
    const char *inputs[GM_OP_MOST_INPUTS + 1];
    const char *options[GM_OP_MOST_OPTIONS + 1];
    bool is_boolean[GM_OP_MOST_OPTIONS]; /* otherwise the option is a number */

    /* Checks the call and fills in the parameters. `output` starts with the dtype and shape of the
     * first input, and may be described anew. */
    gm_kind (*describe)(const gm_op_call *call, void *parameters, gm_tensor *output,
                        gm_error *error);
} gm_op;

#define GM_DECLARE_OP(name) extern const gm_op gm_op_##name;
GM_OPS(GM_DECLARE_OP)
#undef GM_DECLARE_OP
