#include "ops/fault/fault.h"

#include "base/size.h"
#include "exec/operation.h"

extern const char gm_fault_ptx[];

typedef struct {
    const char *kind;
    gm_builtin kernel;
    size_t argument_count;
    gm_argument argument;
} fault;

static const fault faults[] = {
    {"illegal_address",
     {gm_fault_ptx, "fault_illegal_address", "out"},
     1,
     {GM_ARGUMENT_BUFFER, .ptr = 0}},
    {"misaligned",
     {gm_fault_ptx, "fault_misaligned", "u64"},
     1,
     {GM_ARGUMENT_INTEGER, .integer = 1}},
    {"trap", {gm_fault_ptx, "fault_trap", ""}, 0, {0}},
};

static gm_kind submit(gm_executor *executor, const fault *chosen, gm_error *error) {
    static const gm_launch_shape one_thread = {{1, 1, 1}, {1, 1, 1}, 0};
    gm_kernel *kernel = NULL;
    GM_TRY(gm_executor_flush(executor, NULL, error));
    GM_TRY(gm_builtin_kernel(gm_executor_device(executor), &chosen->kernel, &kernel, error));
    return gm_launch_once(kernel, &one_thread, &chosen->argument, chosen->argument_count,
                          gm_executor_stream(executor), error);
}

gm_kind gm_fault(gm_executor *executor, gm_text kind, gm_error *error) {
    for (size_t i = 0; i < GM_COUNT(faults); i++) {
        if (gm_text_equals(kind, faults[i].kind)) {
            return submit(executor, &faults[i], error);
        }
    }
    return gm_fail(error, GM_INVALID_ARGUMENT,
                   "no fault is named '%.*s'; use illegal_address, misaligned or trap",
                   GM_TEXT_ARGS(kind));
}
