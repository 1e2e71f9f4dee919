/* Builds, clones and changes graphs. Their handles are pointers, so the live ones are listed. */
#include "emulate/graph.h"

#include <stdlib.h>

#include "base/map.h"

static gm_map live_graphs;
static gm_map live_nodes;
static uint64_t nodes_made;

static gm_cu_result check(const gm_map *live, const void *handle, const char *noun) {
    if (gm_map_find(live, (uintptr_t)handle)) {
        return GM_CU_SUCCESS;
    }
    emu_tell("finding", "DriverMisuse: the %s (%s) is given a %s that %s", emu_call_name(),
             gm_sim_get_origin().text, noun,
             handle ? "was destroyed" : "is null; did the call that makes it fail?");
    return GM_CU_INVALID_VALUE;
}

gm_cu_result emu_check_graph(const emu_graph *graph) {
    return check(&live_graphs, graph, "graph");
}

static gm_cu_result check_node(const emu_node *node, const emu_graph *graph) {
    EMU_TRY(check(&live_nodes, node, "node"));
    return graph == NULL || node->graph == graph ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
}

/* Zeroed, and listed. NULL if the host is out of memory. */
static void *make(gm_map *live, size_t bytes) {
    void *made = calloc(1, bytes);
    if (made && gm_map_insert(live, (uintptr_t)made) == NULL) {
        free(made);
        return NULL;
    }
    return made;
}

gm_cu_result emu_create_graph(emu_graph **graph) {
    EMU_TRY(gm_sim_answer(graph, make(&live_graphs, sizeof **graph)));
    return *graph ? GM_CU_SUCCESS : GM_CU_OUT_OF_MEMORY;
}

gm_cu_result emu_destroy_graph(emu_graph *graph) {
    EMU_TRY(emu_check_graph(graph));
    emu_end_branches(graph);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        emu_node *node = graph->nodes.items[i];
        emu_drop_operation(&node->operation);
        gm_map_remove(&live_nodes, (uintptr_t)node);
        free((void *)node->before.items);
        free(node);
    }
    gm_map_remove(&live_graphs, (uintptr_t)graph);
    free((void *)graph->nodes.items);
    free(graph);
    return GM_CU_SUCCESS;
}

/* Takes the operation. */
static void set_operation(emu_node *node, emu_operation operation) {
    emu_drop_operation(&node->operation);
    node->operation = operation;
    node->operation.transfer.is_in_graph = true;
    node->call = emu_call_name();
    node->origin = gm_sim_get_origin();
}

static gm_cu_result append(emu_graph *graph, emu_operation operation, emu_node **out) {
    EMU_TRY(operation.failure);
    emu_node *node = GM_ARRAY_RESERVE(&graph->nodes, 1) ? make(&live_nodes, sizeof *node) : NULL;
    if (node == NULL) {
        emu_drop_operation(&operation);
        return GM_CU_OUT_OF_MEMORY;
    }
    *node = (emu_node){graph, graph->nodes.count, ++nodes_made, .device = emu_current_device()};
    set_operation(node, operation);
    *out = graph->nodes.items[graph->nodes.count++] = node;
    return GM_CU_SUCCESS;
}

gm_cu_result emu_add_node(emu_node **node, emu_graph *graph, emu_node *const *before, size_t count,
                          emu_operation operation) {
    gm_cu_result result =
        node && (before || count == 0) ? emu_check_graph(graph) : GM_CU_INVALID_VALUE;
    for (size_t i = 0; i < count && result == GM_CU_SUCCESS; i++) {
        result = check_node(before[i], graph);
    }
    emu_nodes kept = {0};
    if (result == GM_CU_SUCCESS && !GM_ARRAY_RESERVE(&kept, count)) {
        result = GM_CU_OUT_OF_MEMORY;
    }
    if (result != GM_CU_SUCCESS) {
        emu_drop_operation(&operation);
        return result;
    }
    for (; kept.count < count; kept.count++) {
        kept.items[kept.count] = before[kept.count];
    }
    result = append(graph, operation, node);
    if (result == GM_CU_SUCCESS) {
        (*node)->before = kept;
    } else {
        free((void *)kept.items);
    }
    return result;
}

gm_cu_result emu_add_edges(emu_graph *graph, emu_node *const *from, emu_node *const *to,
                           size_t count) {
    EMU_TRY(count == 0 || (from && to) ? emu_check_graph(graph) : GM_CU_INVALID_VALUE);
    for (size_t i = 0; i < count; i++) {
        EMU_TRY(check_node(from[i], graph));
        EMU_TRY(check_node(to[i], graph));
        if (!GM_ARRAY_PUSH(&to[i]->before, from[i])) {
            return GM_CU_OUT_OF_MEMORY;
        }
    }
    return GM_CU_SUCCESS;
}

static gm_cu_result copy_nodes(emu_graph *clone, const emu_graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const emu_node *original = graph->nodes.items[i];
        emu_node *node;
        EMU_TRY(append(clone, emu_copy_operation(&original->operation), &node));
        node->id = original->id;
        node->device = original->device;
        node->call = original->call;
        node->origin = original->origin;
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const emu_nodes *before = &graph->nodes.items[i]->before;
        for (size_t j = 0; j < before->count; j++) {
            EMU_TRY(emu_add_edges(clone, &clone->nodes.items[before->items[j]->index],
                                  &clone->nodes.items[i], 1));
        }
    }
    return GM_CU_SUCCESS;
}

gm_cu_result emu_clone_graph(emu_graph **clone, const emu_graph *graph) {
    EMU_TRY(emu_check_graph(graph));
    EMU_TRY(emu_create_graph(clone));
    gm_cu_result result = copy_nodes(*clone, graph);
    if (result != GM_CU_SUCCESS) {
        emu_destroy_graph(*clone);
        *clone = NULL;
    }
    return result;
}

gm_cu_result emu_list_nodes(emu_graph *graph, emu_node **nodes, size_t *count, bool only_roots) {
    EMU_TRY(count ? emu_check_graph(graph) : GM_CU_INVALID_VALUE);
    size_t room = nodes ? *count : 0;
    size_t found = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (!only_roots || graph->nodes.items[i]->before.count == 0) {
            if (found < room) {
                nodes[found] = graph->nodes.items[i];
            }
            found++;
        }
    }
    for (size_t i = found; i < room; i++) {
        nodes[i] = NULL;
    }
    *count = nodes && room < found ? room : found;
    return GM_CU_SUCCESS;
}

gm_cu_result emu_get_node_kind(emu_node *node, int *kind) {
    EMU_TRY(check_node(node, NULL));
    return gm_sim_answer(kind, node->operation.kind);
}

gm_cu_result emu_find_in_clone(emu_node **found, emu_node *original, const emu_graph *clone) {
    EMU_TRY(check_node(original, NULL));
    EMU_TRY(emu_check_graph(clone));
    emu_node *twin =
        original->index < clone->nodes.count ? clone->nodes.items[original->index] : NULL;
    return twin && twin->id == original->id ? gm_sim_answer(found, twin) : GM_CU_INVALID_VALUE;
}

gm_cu_result emu_change_node(emu_graph *clone, emu_node *node, emu_operation operation) {
    EMU_TRY(operation.failure);
    gm_cu_result result = clone ? emu_find_in_clone(&node, node, clone) : check_node(node, NULL);
    if (result == GM_CU_SUCCESS && node->operation.kind == operation.kind) {
        set_operation(node, operation);
        return GM_CU_SUCCESS;
    }
    emu_drop_operation(&operation);
    return result == GM_CU_SUCCESS ? GM_CU_INVALID_VALUE : result;
}

static bool has_same_shape(const emu_graph *one, const emu_graph *other) {
    bool is_same = one->nodes.count == other->nodes.count;
    for (size_t i = 0; is_same && i < one->nodes.count; i++) {
        const emu_node *left = one->nodes.items[i];
        const emu_node *right = other->nodes.items[i];
        is_same = left->operation.kind == right->operation.kind && left->device == right->device &&
                  left->before.count == right->before.count;
        for (size_t j = 0; is_same && j < left->before.count; j++) {
            is_same = left->before.items[j]->index == right->before.items[j]->index;
        }
    }
    return is_same;
}

gm_cu_result emu_update_graph(emu_graph *clone, const emu_graph *graph, emu_update_result *result) {
    EMU_TRY(emu_check_graph(clone));
    EMU_TRY(emu_check_graph(graph));
    bool is_same = has_same_shape(clone, graph);
    EMU_TRY(gm_sim_answer(
        result, (emu_update_result){.result = is_same ? 0 : EMU_UPDATE_TOPOLOGY_CHANGED}));
    for (size_t i = 0; is_same && i < graph->nodes.count; i++) {
        const emu_node *given = graph->nodes.items[i];
        emu_node *node = clone->nodes.items[i];
        EMU_TRY(emu_change_node(NULL, node, emu_copy_operation(&given->operation)));
        node->call = given->call;
        node->origin = given->origin;
    }
    return is_same ? GM_CU_SUCCESS : GM_CU_GRAPH_EXEC_UPDATE_FAILURE;
}
