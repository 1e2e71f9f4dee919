/* Ranks instructions so that diverged lanes reconverge, however the compiler laid the code out.
 *
 * The rank is the postorder of a depth-first search backward from the function's end. An
 * instruction's post-dominators are its ancestors in that search, so they rank higher, and lanes
 * that reach one first wait there. */
#include <stdlib.h>

#include "ptx/load/parser.h"

enum {
    MOST_EDGES = 1 << 22
};

typedef struct {
    uint32_t from;
    uint32_t next; /* one more than the index of another edge to the same place, or 0 */
} edge;

typedef struct {
    uint32_t edges;  /* those not yet followed, as in `next` */
    uint32_t parent; /* in the search */
    bool is_seen;
} node;

typedef struct {
    gm_ptx_instruction *code;
    uint32_t count;
    node *nodes;
    GM_ARRAY(edge) edges;
    uint32_t next_rank;
} graph;

static bool add_edge(graph *flow, uint32_t from, uint32_t to) {
    if (flow->edges.count == MOST_EDGES) {
        return true; /* ranks affect only reconvergence */
    }
    if (!GM_ARRAY_PUSH(&flow->edges, (edge){from, flow->nodes[to].edges})) {
        return false;
    }
    flow->nodes[to].edges = (uint32_t)flow->edges.count;
    return true;
}

/* Later edges are followed first, so that a loop is entered at its last way out. */
static bool add_edges(graph *flow, const gm_ptx_module *module, uint32_t entry) {
    for (uint32_t i = 0; i + 1 < flow->count; i++) {
        const gm_ptx_instruction *instruction = &flow->code[i];
        gm_ptx_flow kind = instruction->form->flow;
        bool goes_on = kind == GM_PTX_CONTINUES || kind == GM_PTX_CALLS || instruction->guard;
        if (goes_on && !add_edge(flow, i, i + 1)) {
            return false;
        }
        flow->code[i + 1].is_join_point |= kind != GM_PTX_CONTINUES;
        for (uint32_t j = 0; j < instruction->targets.count && flow->edges.count < MOST_EDGES;
             j++) {
            uint64_t target = module->operands.items[instruction->targets.first + j].value - entry;
            flow->code[target].is_join_point = true;
            if (!add_edge(flow, i, (uint32_t)target)) {
                return false;
            }
        }
    }
    return true;
}

static void search_from(graph *flow, uint32_t root) {
    if (flow->nodes[root].is_seen) {
        return;
    }
    flow->nodes[root].is_seen = true;
    for (uint32_t at = root;;) {
        node *here = &flow->nodes[at];
        if (here->edges == 0) {
            flow->code[at].rank = flow->next_rank++;
            if (at == root) {
                return;
            }
            at = here->parent;
            continue;
        }
        edge way = flow->edges.items[here->edges - 1];
        here->edges = way.next;
        if (!flow->nodes[way.from].is_seen) {
            flow->nodes[way.from].is_seen = true;
            flow->nodes[way.from].parent = at;
            at = way.from;
        }
    }
}

gm_kind gm_ptx_order(gm_ptx_module *module, const gm_ptx_function *function, gm_error *error) {
    graph flow = {.code = module->code.items + function->entry,
                  .count = function->end - function->entry};
    flow.nodes = calloc(flow.count, sizeof *flow.nodes);
    bool has_memory = flow.nodes && add_edges(&flow, module, function->entry);
    for (uint32_t i = flow.count; has_memory && i-- > 0;) {
        if (flow.code[i].form->flow == GM_PTX_RETURNS && !flow.code[i].guard) {
            search_from(&flow, i);
        }
    }
    for (uint32_t i = flow.count; has_memory && i-- > 0;) {
        search_from(&flow, i); /* code that never returns */
    }
    free(flow.nodes);
    free(flow.edges.items);
    return has_memory ? GM_OK : gm_fail_host_memory(error);
}
