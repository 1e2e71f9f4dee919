/* A cp.async's store is pending, and so races with every access, until its thread waits for it.
 * From then on it counts as a store that the thread made at that wait. */
#include "ptx/check/checker.h"

void gm_ptx_note_copy(gm_ptx_machine *machine, unsigned lane, uint32_t offset, uint32_t bytes) {
    gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    size_t capacity = warp->copies.capacity;
    gm_ptx_copy copy = {offset, warp->committed_groups[lane], (uint8_t)bytes, (uint8_t)lane};
    machine->allowance.is_spent |= !GM_ARRAY_PUSH(&warp->copies, copy);
    gm_ptx_allow(&machine->allowance, (warp->copies.capacity - capacity) * sizeof copy);
}

void gm_ptx_order_commit(gm_ptx_machine *machine) {
    GM_PTX_EACH_LANE(lane, machine->active) {
        gm_ptx_warp_checks_of(machine)->committed_groups[lane]++;
    }
}

static void complete(gm_ptx_machine *machine, const gm_ptx_copy *copy) {
    gm_ptx_shadow *shadow = &machine->block->checks->shadow;
    for (uint32_t word = copy->offset; word < copy->offset + copy->bytes; word += GM_PTX_WORD) {
        const gm_ptx_page *page = gm_ptx_shadow_page(shadow, word);
        uint32_t index =
            page ? page->plain[word / GM_PTX_WORD % GM_PTX_PAGE_WORDS][GM_PTX_STORES] : 0;
        for (; index != 0; index = shadow->records[index].next) {
            gm_ptx_record *record = &shadow->records[index];
            if (record->is_pending && record->warp == machine->warp->index &&
                record->lanes >> copy->lane & 1) {
                record->is_pending = false;
                record->time = machine->checker->now;
            }
        }
    }
}

void gm_ptx_order_copies(gm_ptx_machine *machine, uint64_t kept_groups, bool takes_uncommitted) {
    gm_ptx_warp_checks *warp = gm_ptx_warp_checks_of(machine);
    size_t kept = 0;
    for (size_t i = 0; i < warp->copies.count; i++) {
        gm_ptx_copy copy = warp->copies.items[i];
        uint32_t age = warp->committed_groups[copy.lane] - copy.group;
        if (machine->active >> copy.lane & 1 && (takes_uncommitted || age > kept_groups)) {
            complete(machine, &copy);
        } else {
            warp->copies.items[kept++] = copy;
        }
    }
    machine->clock += kept / GM_PTX_LANES / 4;
    warp->copies.count = kept;
}
