/* Tiled kernels only load from shared memory between one barrier and the next. Such a load cannot
 * race with an earlier store, and the next barrier orders it before any later one. So it waits in a
 * list, and enters the shadow only if something else touches shared memory before that barrier. */
#include "ptx/check/checker.h"

enum {
    MOST_DEFERRED = 4096,
    GROUP_SLOTS = 128
};

uint32_t gm_ptx_group_lanes(const uint32_t *offsets, uint32_t lanes, uint32_t bytes,
                            uint32_t *groups) {
    uint8_t leaders[GROUP_SLOTS] = {0};
    uint32_t leading = 0;
    unsigned shift = (unsigned)__builtin_ctz(bytes);
    GM_PTX_EACH_LANE(lane, lanes) {
        uint32_t index = offsets[lane] >> shift;
        uint8_t *leader = &leaders[(index + index / GROUP_SLOTS) % GROUP_SLOTS];
        if (offsets[*leader] != offsets[lane] || !(leading >> *leader & 1)) {
            *leader = (uint8_t)lane;
            leading |= 1U << lane;
            groups[lane] = 0;
        }
        groups[*leader] |= 1U << lane;
    }
    return leading;
}

/* True if every lane's offset is inside the instruction's variable, and holds no junk. */
static bool is_sound(const gm_ptx_machine *machine, const uint32_t *offsets, uint32_t bytes) {
    uint32_t number = machine->instruction->traits.variable;
    if (number != 0) {
        const gm_ptx_shared_variable *variable =
            &machine->module->shared_variables.items[number - 1];
        uint32_t first = machine->shared_offsets[number - 1];
        uint32_t size = variable->is_dynamic ? machine->shared_bytes - first : variable->bytes;
        uint32_t outside = 0;
        for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
            outside |= offsets[lane] - first >= size;
        }
        if (outside) {
            return false;
        }
    }
    const uint32_t *written = machine->block->checks->written;
    uint32_t all = 0xF;
    for (uint32_t word = 0; word * GM_PTX_WORD < bytes; word++) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
            all &= written[offsets[lane] / GM_PTX_WORD + word];
        }
    }
    return all == 0xF;
}

bool gm_ptx_defer_load(gm_ptx_machine *machine, const uint32_t *offsets, uint32_t bytes) {
    gm_ptx_block_checks *block = machine->block->checks;
    size_t capacity = block->deferred.capacity;
    if (block->has_open_stores || block->deferred.count == MOST_DEFERRED ||
        !GM_ARRAY_RESERVE(&block->deferred, 1)) {
        return false;
    }
    gm_ptx_deferred_load *load = &block->deferred.items[block->deferred.count];
    if (block->deferred.capacity != capacity) {
        gm_ptx_allow(&machine->allowance, (block->deferred.capacity - capacity) * sizeof *load);
    }
    memcpy(load->offsets, offsets, sizeof load->offsets);
    GM_PTX_EACH_LANE(lane, ~machine->active) {
        load->offsets[lane] = offsets[gm_ptx_first_lane(machine->active)];
    }
    if (!is_sound(machine, load->offsets, bytes)) {
        return false;
    }
    load->bytes = bytes;
    load->record = (gm_ptx_record){.block = (uint32_t)machine->block->number,
                                   .time = machine->checker->now,
                                   .lanes = machine->active,
                                   .pc = gm_ptx_pc(machine) & 0xFFFFF,
                                   .warp = machine->warp->index % GM_PTX_MOST_WARPS};
    block->deferred.count++;
    gm_ptx_warp_checks_of(machine)->has_only_polled = false;
    return true;
}

static void record_load(gm_ptx_machine *machine, const gm_ptx_deferred_load *load) {
    gm_ptx_word_access access = {.record = load->record,
                                 .machine = machine,
                                 .shadow = &machine->block->checks->shadow,
                                 .traits = &machine->module->code.items[load->record.pc].traits,
                                 .space = GM_PTX_SHARED,
                                 .kind = GM_PTX_LOAD,
                                 .list = GM_PTX_LOADS,
                                 .was_deferred = true};
    uint32_t groups[GM_PTX_LANES];
    GM_PTX_EACH_LANE(lane,
                     gm_ptx_group_lanes(load->offsets, load->record.lanes, load->bytes, groups)) {
        uint32_t offset = load->offsets[lane];
        access.record.lanes = groups[lane];
        access.record.bytes = gm_ptx_bytes_in_word(offset, load->bytes) & 0xF;
        for (uint32_t at = offset; at < offset + load->bytes; at += GM_PTX_WORD) {
            gm_ptx_page *page = gm_ptx_shadow_page(access.shadow, at);
            if (!page) {
                return;
            }
            gm_ptx_remember(&access,
                            &page->plain[at / GM_PTX_WORD % GM_PTX_PAGE_WORDS][GM_PTX_LOADS]);
        }
    }
}

void gm_ptx_record_deferred(gm_ptx_machine *machine) {
    gm_ptx_block_checks *block = machine->block->checks;
    for (size_t i = 0; i < block->deferred.count; i++) {
        record_load(machine, &block->deferred.items[i]);
    }
    block->deferred.count = 0;
}
