/* Runs a graph on streams of its own, with an event for each edge between two of them. Nodes with
 * no path between them are then unordered, so a missing edge is a race like any other. */
#include <stdlib.h>

#include "emulate/graph.h"

/* Makes the device current until `leave_device`. Every device that a node names has a context. */
static gm_cu_context enter_device(int device) {
    gm_cu_context previous;
    SIM(cuCtxGetCurrent)(&previous);
    if (previous != emu_context_of(device)) {
        SIM(cuCtxSetCurrent)(emu_context_of(device));
    }
    return previous;
}

static void leave_device(gm_cu_context previous) {
    gm_cu_context now;
    SIM(cuCtxGetCurrent)(&now);
    if (now != previous) {
        SIM(cuCtxSetCurrent)(previous);
    }
}

/* A node continues the branch of one that it depends on, if that is still the branch's last. */
static gm_cu_result place(emu_graph *graph, emu_node *node) {
    node->branch = graph->branches.count;
    for (size_t i = node->before.count; i-- > 0;) {
        const emu_node *earlier = node->before.items[i];
        if (graph->branches.items[earlier->branch].last == earlier &&
            earlier->device == node->device) {
            node->branch = earlier->branch;
        }
    }
    if (node->branch == graph->branches.count) {
        if (!GM_ARRAY_RESERVE(&graph->branches, 1)) {
            return GM_CU_OUT_OF_MEMORY;
        }
        EMU_TRY(emu_create_branch(&graph->branches.items[node->branch].stream, node->branch + 1));
        graph->branches.count++;
    }
    graph->branches.items[node->branch].last = node;
    graph->order.items[graph->order.count++] = node;
    return SIM(cuEventCreate)(&node->done, GM_CU_EVENT_DISABLE_TIMING);
}

static bool is_ready(const emu_node *node) {
    bool is = node->done == NULL;
    for (size_t i = 0; is && i < node->before.count; i++) {
        is = node->before.items[i]->done != NULL;
    }
    return is;
}

/* Nodes mostly depend on older ones, so one round is usually enough. */
static gm_cu_result plan(emu_graph *graph) {
    if (!GM_ARRAY_RESERVE(&graph->order, graph->nodes.count)) {
        return GM_CU_OUT_OF_MEMORY;
    }
    for (size_t placed = SIZE_MAX; placed != graph->order.count;) {
        placed = graph->order.count;
        for (size_t i = 0; i < graph->nodes.count; i++) {
            emu_node *node = graph->nodes.items[i];
            if (is_ready(node)) {
                gm_cu_context previous = enter_device(node->device);
                gm_cu_result result = place(graph, node);
                leave_device(previous);
                EMU_TRY(result);
            }
        }
    }
    return graph->order.count == graph->nodes.count ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
}

gm_cu_result emu_instantiate(emu_graph **clone, const emu_graph *graph, uint64_t flags) {
    EMU_TRY(emu_clone_graph(clone, graph));
    (*clone)->frees_on_launch = flags & EMU_FREE_ON_LAUNCH;
    gm_cu_result result = plan(*clone);
    if (result != GM_CU_SUCCESS) {
        emu_destroy_graph(*clone);
        *clone = NULL;
    }
    return result;
}

void emu_end_branches(emu_graph *graph) {
    for (size_t i = 0; i < graph->order.count; i++) {
        if (graph->order.items[i]->done) {
            SIM(cuEventDestroy)(graph->order.items[i]->done);
        }
    }
    for (size_t i = 0; i < graph->branches.count; i++) {
        SIM(cuStreamDestroy)(graph->branches.items[i].stream);
    }
    free((void *)graph->order.items);
    free(graph->branches.items);
}

static gm_cu_result run_node(const emu_graph *graph, emu_node *node, gm_cu_event start) {
    gm_cu_stream stream = graph->branches.items[node->branch].stream;
    EMU_TRY(node->before.count == 0 ? SIM(cuStreamWaitEvent)(stream, start, 0) : GM_CU_SUCCESS);
    for (size_t i = 0; i < node->before.count; i++) {
        EMU_TRY(SIM(cuStreamWaitEvent)(stream, node->before.items[i]->done, 0));
    }
    /* Findings name the call that made the node. */
    gm_sim_caller caller = {.call = node->call};
    gm_sim_origin origin = node->origin;
    gm_sim_swap_caller(&caller);
    gm_sim_swap_origin(&origin);
    gm_cu_result result = emu_perform(&node->operation, stream);
    gm_sim_swap_origin(&origin);
    gm_sim_swap_caller(&caller);
    EMU_TRY(result);
    return SIM(cuEventRecord)(node->done, stream);
}

static gm_cu_result wait_for_branches(const emu_graph *graph, gm_cu_stream stream) {
    for (size_t i = 0; i < graph->branches.count; i++) {
        EMU_TRY(SIM(cuStreamWaitEvent)(stream, graph->branches.items[i].last->done, 0));
    }
    return GM_CU_SUCCESS;
}

static gm_cu_result free_leftovers(const emu_graph *graph, gm_cu_stream stream) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const emu_operation *operation = &graph->nodes.items[i]->operation;
        gm_sim_address facts;
        EMU_TRY(SIM(describe_address)(operation->memory.ptr, &facts));
        EMU_TRY(operation->kind == EMU_ALLOCATION_NODE ? emu_free_on(facts.base, stream)
                                                       : GM_CU_SUCCESS);
    }
    return GM_CU_SUCCESS;
}

/* Launches of one executable graph follow each other, on whichever streams. */
static gm_cu_result run_from(emu_graph *graph, gm_cu_stream stream, gm_cu_event start) {
    EMU_TRY(wait_for_branches(graph, stream));
    EMU_TRY(graph->frees_on_launch ? free_leftovers(graph, stream) : GM_CU_SUCCESS);
    EMU_TRY(SIM(cuEventRecord)(start, stream));
    for (size_t i = 0; i < graph->order.count; i++) {
        gm_cu_context previous = enter_device(graph->order.items[i]->device);
        gm_cu_result result = run_node(graph, graph->order.items[i], start);
        leave_device(previous);
        EMU_TRY(result);
    }
    return wait_for_branches(graph, stream);
}

gm_cu_result emu_run_graph(emu_graph *graph, gm_cu_stream stream) {
    gm_sim_stream_facts facts;
    EMU_TRY(SIM(describe_stream)(stream, &facts));
    gm_cu_context previous = enter_device(facts.card);
    gm_cu_event start;
    gm_cu_result result = SIM(cuEventCreate)(&start, GM_CU_EVENT_DISABLE_TIMING);
    if (result == GM_CU_SUCCESS) {
        result = run_from(graph, (gm_cu_stream)(uintptr_t)facts.id, start);
        SIM(cuEventDestroy)(start);
    }
    leave_device(previous);
    return result;
}

gm_cu_result emu_launch_graph(emu_graph *graph, gm_cu_stream stream) {
    int status;
    EMU_TRY(emu_check_graph(graph));
    EMU_TRY(graph->order.count == graph->nodes.count ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE);
    EMU_TRY(emu_describe_capture(stream, &status, NULL, NULL, NULL, NULL));
    return status != 0 ? emu_issue(emu_child(graph), stream) : emu_run_graph(graph, stream);
}
