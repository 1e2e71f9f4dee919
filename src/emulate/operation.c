/* Work for a stream or a graph. A call describes it once, and it is then queued or captured. */
#include <stdlib.h>
#include <string.h>

#include "emulate/emulate.h"
#include "emulate/graph.h"

static gm_cu_result launch(const emu_operation *operation, gm_cu_stream stream) {
    size_t bytes = operation->arguments.count;
    gm_sim_launch what = operation->launch;
    what.extra =
        (void *[]){(void *)GM_CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, operation->arguments.items,
                   (void *)GM_CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, &bytes, NULL};
    return SIM(launch)(&what, stream);
}

static gm_cu_result transfer(const emu_operation *operation, gm_cu_stream stream) {
    gm_sim_transfer slice = operation->transfer;
    for (size_t i = 0; i < operation->depth; i++) {
        EMU_TRY(SIM(transfer)(&slice, stream));
        slice.to.ptr += operation->to_slice;
        slice.from.ptr += operation->from_slice;
    }
    return GM_CU_SUCCESS;
}

gm_cu_result emu_perform(emu_operation *operation, gm_cu_stream stream) {
    switch (operation->kind) {
    case EMU_KERNEL_NODE:
        return launch(operation, stream);
    case EMU_COPY_NODE:
    case EMU_FILL_NODE:
        return transfer(operation, stream);
    case EMU_HOST_NODE:
        return SIM(cuLaunchHostFunc)(stream, operation->host.function, operation->host.data);
    case EMU_ALLOCATION_NODE:
        return emu_run_allocation(operation->memory, stream);
    case EMU_FREE_NODE:
        return emu_free_on(operation->memory.ptr, stream);
    case EMU_CHILD_NODE:
        return emu_run_graph(operation->child, stream);
    case EMU_WAIT_NODE:
        return SIM(cuStreamWaitEvent)(stream, operation->event, 0);
    case EMU_RECORD_NODE:
        return SIM(cuEventRecord)(operation->event, stream);
    default:
        return GM_CU_SUCCESS;
    }
}

gm_cu_result emu_issue(emu_operation operation, gm_cu_stream stream) {
    EMU_TRY(operation.failure);
    bool is_taken = false;
    gm_cu_result result = emu_capture(&operation, stream, &is_taken);
    if (!is_taken) {
        result = result == GM_CU_SUCCESS ? emu_perform(&operation, stream) : result;
        emu_drop_operation(&operation);
    }
    return result;
}

gm_cu_result emu_issue_now(emu_operation operation) {
    EMU_TRY(emu_check_uncaptured(NULL));
    operation.transfer.is_synchronous = true;
    return emu_issue(operation, NULL);
}

emu_operation emu_copy_operation(const emu_operation *operation) {
    if (operation->child) {
        return emu_child(operation->child);
    }
    emu_operation copy = *operation;
    copy.arguments = (gm_buffer){0};
    if (operation->arguments.count > 0 &&
        !gm_buffer_append(&copy.arguments, operation->arguments.items,
                          operation->arguments.count)) {
        copy.failure = GM_CU_OUT_OF_MEMORY;
    }
    return copy;
}

void emu_drop_operation(emu_operation *operation) {
    free(operation->arguments.items);
    if (operation->child) {
        emu_destroy_graph(operation->child);
    }
}

emu_operation emu_host_call(const emu_host_node *host) {
    return host && host->function ? (emu_operation){.kind = EMU_HOST_NODE, .host = *host}
                                  : (emu_operation){.failure = GM_CU_INVALID_VALUE};
}

emu_operation emu_event_step(int kind, gm_cu_event event) {
    return (emu_operation){.kind = kind, .event = event};
}

emu_operation emu_child(const emu_graph *graph) {
    emu_operation operation = {.kind = EMU_CHILD_NODE};
    operation.failure = emu_instantiate(&operation.child, graph, 0);
    return operation;
}

typedef struct {
    emu_stream_callback callback;
    gm_cu_stream stream;
    void *data;
} closure;

static void call_back(void *data) {
    closure own = *(closure *)data;
    free(data);
    own.callback(own.stream, GM_CU_SUCCESS, own.data);
}

gm_cu_result emu_add_callback(gm_cu_stream stream, emu_stream_callback callback, void *data) {
    EMU_TRY(callback ? emu_check_uncaptured(stream) : GM_CU_INVALID_VALUE);
    closure *made = malloc(sizeof *made);
    if (made == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    *made = (closure){callback, stream, data};
    gm_cu_result result = SIM(cuLaunchHostFunc)(stream, call_back, made);
    if (result != GM_CU_SUCCESS) {
        free(made);
    }
    return result;
}
