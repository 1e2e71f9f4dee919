/* Splits a warp's accesses into words, and passes them to each check. */
#include "base/size.h"
#include "ptx/check/checker.h"

static void prepare(gm_ptx_word_access *access, gm_ptx_machine *machine, gm_ptx_space space,
                    gm_ptx_access_kind kind) {
    const gm_ptx_instruction *instruction = machine->instruction;
    const gm_ptx_traits *traits = &instruction->traits;
    bool is_shared = space == GM_PTX_SHARED;
    bool covers_all = traits->strength == GM_PTX_INDIVISIBLE &&
                      (is_shared || instruction->mode.scope != GM_PTX_BLOCK_SCOPE);
    bool is_pending = traits->is_async && is_shared;
    gm_ptx_warp_checks_of(machine)->has_only_polled &= traits->observes && kind == GM_PTX_LOAD;
    *access = (gm_ptx_word_access){
        .record = {.block = (uint32_t)machine->block->number,
                   .time = traits->observes ? gm_ptx_tick(machine) : machine->checker->now,
                   .pc = gm_ptx_pc(machine) & 0xFFFFF,
                   .warp = machine->warp->index % GM_PTX_MOST_WARPS,
                   .is_pending = is_pending},
        .machine = machine,
        .shadow = is_shared ? &machine->block->checks->shadow : &machine->checker->shadow,
        .traits = traits,
        .space = space,
        .may_pack = !is_shared,
        .kind = kind,
        .list = (covers_all ? GM_PTX_ATOMIC_LOADS : GM_PTX_LOADS) + (kind != GM_PTX_LOAD)};
}

/* Reports an access outside the shared variable that its address was computed from. */
static inline bool overruns(const gm_ptx_word_access *access, uint64_t offset, uint32_t bytes,
                            uint32_t lanes) {
    if (access->space != GM_PTX_SHARED || access->traits->variable == 0) {
        return false;
    }
    gm_ptx_machine *machine = access->machine;
    uint32_t number = access->traits->variable - 1;
    const gm_ptx_shared_variable *variable = &machine->module->shared_variables.items[number];
    uint64_t first = machine->shared_offsets[number];
    /* A compiler may widen a load over the padding at a variable's end. */
    uint64_t last_byte = offset + (access->kind == GM_PTX_LOAD ? 0 : bytes - 1);
    if (offset >= first && (variable->is_dynamic || last_byte < first + variable->bytes)) {
        return false;
    }
    gm_ptx_party party = gm_ptx_party_of(machine, gm_ptx_first_lane(lanes), access->kind);
    gm_ptx_note_problem(
        machine, (gm_ptx_note){GM_PTX_SHARED_OVERRUN, party, party, GM_PTX_SHARED, offset, 0});
    return true;
}

/* The bytes of one element, in the host. */
typedef struct {
    const uint8_t *memory;
    const uint8_t *before; /* the same, unless an earlier lane of this span stores there first */
    const uint8_t *stored; /* or NULL */
} element;

static inline uint32_t part_of(const uint8_t *bytes, uint32_t done, uint32_t count) {
    if (!bytes) {
        return 0;
    }
    return (uint32_t)(count >= GM_PTX_WORD ? gm_ptx_load_bytes(bytes + done, GM_PTX_WORD)
                      : count == 2         ? gm_ptx_load_bytes(bytes, 2)
                                           : *bytes);
}

/* `lanes` all access the same element. */
static inline void check_element(gm_ptx_word_access *access, uint64_t address, uint32_t bytes,
                                 uint32_t lanes, element at) {
    unsigned skipped = address % GM_PTX_WORD;
    access->record.lanes = lanes;
    access->record.bytes = gm_ptx_bytes_in_word(address, bytes) & 0xF;
    for (uint32_t done = 0; done < bytes; done += GM_PTX_WORD) {
        access->address = address - skipped + done;
        access->whole_word = at.memory - skipped + done;
        access->before = part_of(at.before, done, bytes) << 8 * skipped;
        access->record.value = part_of(at.stored, done, bytes) << 8 * skipped;
        gm_ptx_check_word(access);
    }
}

static void synchronize(const gm_ptx_word_access *access, uint64_t address, uint32_t bytes,
                        uint32_t lanes) {
    gm_ptx_machine *machine = access->machine;
    for (uint64_t word = gm_round_down(address, GM_PTX_WORD); word < address + bytes;
         word += GM_PTX_WORD) {
        GM_PTX_EACH_LANE(lane, lanes) {
            if (access->traits->observes) {
                gm_ptx_order_acquire(machine, lane, access->space, word);
            }
            if (access->kind != GM_PTX_LOAD) {
                gm_ptx_order_release(machine, lane, access->space, word);
            }
        }
    }
}

static void note_work(gm_ptx_machine *machine, const gm_ptx_span *span) {
    gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    for (unsigned lane = span->first; lane < span->first + span->count; lane++) {
        warp->workers |= 1U << lane;
        warp->last_store[lane] = gm_ptx_pc(machine);
    }
}

void gm_ptx_check_span(gm_ptx_machine *machine, const gm_ptx_request *request,
                       const gm_ptx_span *span) {
    if (span->space == GM_PTX_LOCAL) {
        gm_ptx_access_junk(machine, request, span->space, span->offset, 1U << span->first);
    }
    if (span->space != GM_PTX_SHARED && span->space != GM_PTX_GLOBAL) {
        return;
    }
    bool is_load = request->kind == GM_PTX_LOAD;
    bool is_heap =
        span->space == GM_PTX_GLOBAL && !gm_ptx_is_global_address(machine->launch, span->offset);
    bool may_have_junk = span->space == GM_PTX_SHARED || (!is_load && machine->warp->has_junk);
    if (span->space == GM_PTX_SHARED) {
        gm_ptx_record_deferred(machine);
        machine->block->checks->has_open_stores |= !is_load;
    }
    gm_ptx_word_access access;
    prepare(&access, machine, span->space, request->kind);
    bool is_strong = access.traits->strength != GM_PTX_WEAK && machine->entry->orders_warps;
    unsigned together = is_load && span->stride == 0 ? span->count : 1;
    for (unsigned i = 0; i < span->count; i += together) {
        unsigned lane = span->first + i;
        uint32_t lanes = (uint32_t)gm_ptx_ones(together) << lane;
        uint64_t address = span->offset + i * span->stride;
        if (overruns(&access, address, request->bytes, lanes)) {
            continue;
        }
        if (may_have_junk) {
            gm_ptx_access_junk(machine, request, span->space, address, lanes);
        }
        element at = {span->host + i * span->stride, span->host + i * span->stride,
                      request->data ? request->data + (size_t)lane * request->bytes : NULL};
        if (at.stored && span->stride == 0) {
            at.before = i > 0 ? at.stored - request->bytes : at.before;
            access.may_pack = false;
        }
        if (!is_heap) {
            check_element(&access, address, request->bytes, lanes, at);
        }
        if (access.record.is_pending) {
            gm_ptx_note_copy(machine, lane, (uint32_t)address, request->bytes);
        }
        if (is_strong) {
            synchronize(&access, address, request->bytes, lanes);
        }
    }
    if (!is_load) {
        note_work(machine, span);
    }
}

void gm_ptx_check_shared_load(gm_ptx_machine *machine, const uint32_t *offsets, uint32_t bytes) {
    if (gm_ptx_defer_load(machine, offsets, bytes)) {
        return;
    }
    gm_ptx_record_deferred(machine);
    gm_ptx_request request = {.bytes = bytes, .kind = GM_PTX_LOAD};
    gm_ptx_word_access access;
    prepare(&access, machine, GM_PTX_SHARED, GM_PTX_LOAD);
    const uint32_t *written = machine->block->checks->written;
    uint32_t groups[GM_PTX_LANES];
    GM_PTX_EACH_LANE(lane, gm_ptx_group_lanes(offsets, machine->active, bytes, groups)) {
        uint32_t offset = offsets[lane];
        if (overruns(&access, offset, bytes, groups[lane])) {
            continue;
        }
        if (bytes > GM_PTX_WORD || (written[offset / GM_PTX_WORD] & 0xF) != 0xF) {
            gm_ptx_access_junk(machine, &request, GM_PTX_SHARED, offset, groups[lane]);
        }
        const uint8_t *host = machine->block->shared + offset;
        check_element(&access, offset, bytes, groups[lane], (element){host, host, NULL});
    }
}
