/* The inside of a graph. An executable graph is a clone whose nodes have been given streams. */
#pragma once

#include "emulate/emulate.h"

typedef GM_ARRAY(emu_node *) emu_nodes;

struct emu_node {
    emu_graph *graph;
    size_t index;
    uint64_t id; /* its clones have the same */
    emu_nodes before;

    emu_operation operation;
    int device;
    const char *call; /* that made the operation, and where */
    gm_sim_origin origin;

    /* In an executable graph. */
    size_t branch;
    gm_cu_event done;
};

typedef struct {
    gm_cu_stream stream;
    const emu_node *last;
} emu_branch;

struct emu_graph {
    emu_nodes nodes;

    /* In an executable graph. */
    emu_nodes order; /* each node follows those that it depends on */
    GM_ARRAY(emu_branch) branches;
    bool frees_on_launch; /* what its last launch allocated, if the program has not */
};

/* Queues the nodes of an executable graph, after the stream's work and before its later work. */
gm_cu_result emu_run_graph(emu_graph *graph, gm_cu_stream stream);

void emu_end_branches(emu_graph *graph);
