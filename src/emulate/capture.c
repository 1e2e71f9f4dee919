/* Stream capture. A stream that takes part has the nodes that its next work depends on, and so has
 * an event that was recorded on it. Waiting for such an event draws another stream in. */
#include <stdlib.h>

#include "base/map.h"
#include "base/process.h"
#include "emulate/graph.h"

typedef struct {
    uint64_t id;
    emu_graph *graph;
    uint64_t first_stream;
    uint32_t thread;
    int mode;
    bool is_spoiled;
} capture;

/* Of a stream or an event. */
typedef struct {
    capture *capture;
    emu_nodes last;
    bool is_blocking;
} member;

static gm_map streams; /* by id */
static gm_map events;
static uint64_t captures_made;
static _Thread_local int thread_mode;

static void remove_member(gm_map *members, uint64_t key) {
    member *gone = gm_map_pointer(members, key);
    if (gone) {
        free((void *)gone->last.items);
        free(gone);
        gm_map_remove(members, key);
    }
}

static member *add_member(gm_map *members, uint64_t key, capture *owner) {
    remove_member(members, key);
    member *made = calloc(1, sizeof *made);
    gm_map_entry *entry = made ? gm_map_insert(members, key) : NULL;
    if (entry == NULL) {
        free(made);
        return NULL;
    }
    made->capture = owner;
    return entry->pointer = made;
}

static bool has_node(const emu_nodes *nodes, const emu_node *node) {
    for (size_t i = 0; i < nodes->count; i++) {
        if (nodes->items[i] == node) {
            return true;
        }
    }
    return false;
}

static gm_cu_result follow(member *self, const member *other) {
    for (size_t i = 0; self && i < other->last.count; i++) {
        emu_node *node = other->last.items[i];
        if (!has_node(&self->last, node) && !GM_ARRAY_PUSH(&self->last, node)) {
            return GM_CU_OUT_OF_MEMORY;
        }
    }
    return self ? GM_CU_SUCCESS : GM_CU_OUT_OF_MEMORY;
}

static gm_cu_result spoil(capture *self, gm_cu_result code) {
    if (!self->is_spoiled) {
        emu_note_failure(EMU_RETURNED, code, "the capture in progress made no graph");
    }
    self->is_spoiled = true;
    return code;
}

/* `*found` is NULL if the stream takes part in no capture. */
static gm_cu_result find_member(gm_cu_stream stream, gm_sim_stream_facts *facts, member **found) {
    *found = NULL;
    EMU_TRY(SIM(describe_stream)(stream, facts));
    *found = gm_map_pointer(&streams, facts->id);
    return GM_CU_SUCCESS;
}

/* The same for a stream that is about to be used. */
static gm_cu_result use_stream(gm_cu_stream stream, gm_sim_stream_facts *facts, member **found) {
    *found = NULL;
    EMU_TRY(streams.count > 0 ? find_member(stream, facts, found) : GM_CU_SUCCESS);
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&streams, entry)) && facts->is_legacy;) {
        const member *other = entry->pointer;
        if (other->is_blocking) {
            return spoil(other->capture, GM_CU_STREAM_CAPTURE_IMPLICIT);
        }
    }
    return *found && (*found)->capture->is_spoiled ? GM_CU_STREAM_CAPTURE_INVALIDATED
                                                   : GM_CU_SUCCESS;
}

gm_cu_result emu_begin_capture(gm_cu_stream stream, int mode) {
    gm_sim_stream_facts facts;
    member *found;
    EMU_TRY(find_member(stream, &facts, &found));
    if (found || facts.is_legacy) {
        return found ? GM_CU_ILLEGAL_STATE : GM_CU_STREAM_CAPTURE_UNSUPPORTED;
    }
    capture *made = malloc(sizeof *made);
    found = made ? add_member(&streams, facts.id, made) : NULL;
    emu_graph *graph = NULL;
    if (found == NULL || emu_create_graph(&graph) != GM_CU_SUCCESS) {
        remove_member(&streams, facts.id);
        free(made);
        return GM_CU_OUT_OF_MEMORY;
    }
    *made = (capture){++captures_made, graph, facts.id, gm_thread_id(), mode, false};
    found->is_blocking = facts.flags == 0;
    return GM_CU_SUCCESS;
}

/* Every node must lead to the stream that began the capture. Nodes follow only older ones. */
static gm_cu_result check_joined(const emu_graph *graph, const member *first) {
    bool *leads = calloc(graph->nodes.count + 1, sizeof *leads);
    if (leads == NULL) {
        return GM_CU_OUT_OF_MEMORY;
    }
    bool is_joined = true;
    for (size_t i = graph->nodes.count; is_joined && i-- > 0;) {
        const emu_node *node = graph->nodes.items[i];
        is_joined = leads[i] || has_node(&first->last, node);
        for (size_t j = 0; j < node->before.count; j++) {
            leads[node->before.items[j]->index] = true;
        }
    }
    free(leads);
    return is_joined ? GM_CU_SUCCESS : GM_CU_STREAM_CAPTURE_UNJOINED;
}

static void remove_members(gm_map *members, const capture *ended) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(members, entry));) {
        if (((member *)entry->pointer)->capture == ended) {
            remove_member(members, entry->key);
            entry = NULL; /* a removal moves the others */
        }
    }
}

gm_cu_result emu_end_capture(gm_cu_stream stream, emu_graph **graph) {
    gm_sim_stream_facts facts;
    member *found;
    EMU_TRY(gm_sim_answer(graph, NULL));
    EMU_TRY(find_member(stream, &facts, &found));
    if (found == NULL || found->capture->first_stream != facts.id) {
        return found ? GM_CU_STREAM_CAPTURE_UNMATCHED : GM_CU_ILLEGAL_STATE;
    }
    capture *ended = found->capture;
    gm_cu_result result =
        ended->is_spoiled ? GM_CU_STREAM_CAPTURE_INVALIDATED : check_joined(ended->graph, found);
    if (result == GM_CU_SUCCESS) {
        *graph = ended->graph;
    } else {
        spoil(ended, result);
        emu_destroy_graph(ended->graph);
    }
    remove_members(&streams, ended);
    remove_members(&events, ended);
    free(ended);
    return result;
}

gm_cu_result emu_exchange_capture_mode(int *mode) {
    int previous = thread_mode;
    thread_mode = mode ? *mode : thread_mode;
    return gm_sim_answer(mode, previous);
}

gm_cu_result emu_describe_capture(gm_cu_stream stream, int *status, unsigned long long *id,
                                  emu_graph **graph, emu_node *const **last, size_t *count) {
    gm_sim_stream_facts facts;
    member *found;
    EMU_TRY(find_member(stream, &facts, &found));
    if (found == NULL) {
        return gm_sim_answer(status, 0);
    }
    (void)gm_sim_answer(id, found->capture->id);
    (void)gm_sim_answer(graph, found->capture->graph);
    (void)gm_sim_answer(last, found->last.items);
    (void)gm_sim_answer(count, found->last.count);
    return gm_sim_answer(status,
                         found->capture->is_spoiled ? EMU_CAPTURE_INVALIDATED : EMU_CAPTURE_ACTIVE);
}

gm_cu_result emu_capture(emu_operation *operation, gm_cu_stream stream, bool *is_taken) {
    gm_sim_stream_facts facts = {0};
    member *found;
    EMU_TRY(use_stream(stream, &facts, &found));
    if (found == NULL) {
        return GM_CU_SUCCESS;
    }
    emu_node *node;
    *is_taken = true;
    EMU_TRY(emu_add_node(&node, found->capture->graph, found->last.items, found->last.count,
                         *operation));
    node->device = facts.card;
    found->last.count = 0;
    return GM_ARRAY_PUSH(&found->last, node) ? GM_CU_SUCCESS : GM_CU_OUT_OF_MEMORY;
}

gm_cu_result emu_check_uncaptured(gm_cu_stream stream) {
    member *found;
    EMU_TRY(use_stream(stream, &(gm_sim_stream_facts){0}, &found));
    return found ? spoil(found->capture, GM_CU_STREAM_CAPTURE_UNSUPPORTED) : GM_CU_SUCCESS;
}

gm_cu_result emu_check_no_capture(void) {
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&streams, entry));) {
        capture *begun = ((member *)entry->pointer)->capture;
        if (begun->thread == gm_thread_id() && begun->mode != EMU_CAPTURE_RELAXED &&
            thread_mode != EMU_CAPTURE_RELAXED) {
            return spoil(begun, GM_CU_STREAM_CAPTURE_UNSUPPORTED);
        }
    }
    return GM_CU_SUCCESS;
}

gm_cu_result emu_check_event(gm_cu_event event) {
    const member *found = gm_map_pointer(&events, (uintptr_t)event);
    return found ? spoil(found->capture, GM_CU_CAPTURED_EVENT) : GM_CU_SUCCESS;
}

gm_cu_result emu_record(gm_cu_event event, gm_cu_stream stream, bool is_external) {
    member *found;
    EMU_TRY(use_stream(stream, &(gm_sim_stream_facts){0}, &found));
    if (found && !is_external) {
        return follow(add_member(&events, (uintptr_t)event, found->capture), found);
    }
    remove_member(&events, (uintptr_t)event);
    return emu_issue(emu_event_step(EMU_RECORD_NODE, event), stream);
}

gm_cu_result emu_wait(gm_cu_stream stream, gm_cu_event event, bool is_external) {
    gm_sim_stream_facts facts = {0};
    member *found;
    EMU_TRY(use_stream(stream, &facts, &found));
    const member *awaited = gm_map_pointer(&events, (uintptr_t)event);
    if (awaited == NULL || is_external) {
        return emu_issue(emu_event_step(EMU_WAIT_NODE, event), stream);
    }
    if (facts.is_legacy || (found && found->capture != awaited->capture)) {
        return spoil(awaited->capture,
                     found ? GM_CU_STREAM_CAPTURE_MERGE : GM_CU_STREAM_CAPTURE_IMPLICIT);
    }
    found = found ? found : add_member(&streams, facts.id, awaited->capture);
    if (found) {
        found->is_blocking = facts.flags == 0;
    }
    return follow(found, awaited);
}
