/* Makes and frees the state of a launch's checks. */
#include "ptx/check/checker.h"

#include <stdlib.h>

#include "base/size.h"

void gm_ptx_checks_begin(gm_ptx_machine *machine) {
    if (!machine->launch->report) {
        return;
    }
    assert(!machine->launch->map);
    machine->allowance.bytes = machine->launch->check_bytes;
    gm_ptx_checker *checker = gm_ptx_allocate(&machine->allowance, sizeof *checker);
    if (checker) {
        checker->clocks.allowance = &machine->allowance;
        checker->shadow.allowance = &machine->allowance;
    }
    machine->checker = checker;
}

void gm_ptx_checks_start_block(gm_ptx_machine *machine, gm_ptx_block *block) {
    size_t written_bytes = gm_round_up(machine->shared_bytes, GM_PTX_WORD);
    if (!block->checks) {
        size_t head = sizeof *block->checks + machine->warp_count * sizeof(gm_ptx_warp_checks);
        block->checks = gm_ptx_allocate(&machine->allowance, head + written_bytes);
        if (!block->checks) {
            return;
        }
        block->checks->written = (uint32_t *)&block->checks->warps[machine->warp_count];
        block->checks->shadow.allowance = &machine->allowance;
        block->checks->next = machine->checker->blocks;
        machine->checker->blocks = block->checks;
    }
    machine->allowance.is_spent |= block->number > UINT32_MAX; /* records could not name it */
    gm_ptx_block_checks *checks = block->checks;
    memset(checks->written, 0, written_bytes);
    checks->has_open_stores = false;
    checks->deferred.count = 0;
    gm_ptx_shadow_clear(&checks->shadow);
    gm_ptx_order_reset(machine, checks);
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        checks->warps[i].workers = 0;
        checks->warps[i].junk_inputs = 0;
        checks->warps[i].copies.count = 0;
        memset(checks->warps[i].committed_groups, 0, sizeof checks->warps[i].committed_groups);
    }
}

void gm_ptx_checks_note_oldest(gm_ptx_machine *machine, const gm_ptx_block *oldest_running) {
    machine->checker->oldest_start = oldest_running->checks->start_time;
}

void gm_ptx_checks_end(gm_ptx_machine *machine, gm_ptx_outcome *outcome) {
    gm_ptx_checker *checker = machine->checker;
    outcome->has_unchecked_part |= machine->allowance.is_spent;
    if (!checker) {
        return;
    }
    outcome->has_unchecked_part |= checker->has_lost_notes;
    gm_ptx_report_notes(machine);
    while (checker->blocks) {
        gm_ptx_block_checks *block = checker->blocks;
        checker->blocks = block->next;
        for (uint32_t i = 0; i < machine->warp_count; i++) {
            free(block->warps[i].copies.items);
        }
        free(block->deferred.items);
        gm_map_free(&block->flags);
        gm_ptx_shadow_free(&block->shadow);
        free(block);
    }
    gm_ptx_clock_pool_free(&checker->clocks);
    gm_ptx_shadow_free(&checker->shadow);
    gm_map_free(&checker->flags);
    gm_map_free(&checker->reachable);
    gm_map_free(&checker->cause_of_pc);
    gm_map_free(&checker->note_of_lines);
    free(checker->causes.items);
    free(checker->notes.items);
    free(checker);
    machine->checker = NULL;
}
