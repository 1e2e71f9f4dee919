#include "ptx/run/special.h"

#include "base/size.h"
#include "ptx/run/machine.h"

enum {
    PROCESSORS = GM_PTX_PROCESSORS,
    WARPS_PER_PROCESSOR = 64
};

typedef enum {
    FIXED,
    THREAD,
    BLOCK_SIZE,
    BLOCK,
    GRID_SIZE,
    LANE,
    LANE_MASK,
    WARP,
    PROCESSOR,
    CLOCK,
    DYNAMIC_SHARED,
    TOTAL_SHARED,
    WORKSPACE,
    RESERVED_START,
    RESERVED_END,
    RESERVED_SIZE
} source;

/* A block is a cluster of its own. */
static const struct {
    const char *name;
    source from;
    uint8_t bits;
    bool is_vector;
    uint8_t detail; /* a fixed value, a mask's relations, or a shift */
} specials[] = {
    {"%tid", THREAD, 32, true, 0},
    {"%ntid", BLOCK_SIZE, 32, true, 0},
    {"%ctaid", BLOCK, 32, true, 0},
    {"%nctaid", GRID_SIZE, 32, true, 0},
    {"%laneid", LANE, 32, false, 0},
    {"%warpid", WARP, 32, false, 0},
    {"%nwarpid", FIXED, 32, false, WARPS_PER_PROCESSOR},
    {"%smid", PROCESSOR, 32, false, 0},
    {"%nsmid", FIXED, 32, false, PROCESSORS},
    {"%gridid", FIXED, 64, false, 1},
    {"%lanemask_eq", LANE_MASK, 32, false, GM_PTX_EQUAL},
    {"%lanemask_lt", LANE_MASK, 32, false, GM_PTX_LESS},
    {"%lanemask_le", LANE_MASK, 32, false, GM_PTX_LESS | GM_PTX_EQUAL},
    {"%lanemask_gt", LANE_MASK, 32, false, GM_PTX_GREATER},
    {"%lanemask_ge", LANE_MASK, 32, false, GM_PTX_GREATER | GM_PTX_EQUAL},
    {"%clock", CLOCK, 32, false, 0},
    {"%clock_hi", CLOCK, 32, false, 32},
    {"%clock64", CLOCK, 64, false, 0},
    {"%globaltimer", CLOCK, 64, false, 0},
    {"%globaltimer_lo", CLOCK, 32, false, 0},
    {"%globaltimer_hi", CLOCK, 32, false, 32},
    {"%dynamic_smem_size", DYNAMIC_SHARED, 32, false, 0},
    {"%total_smem_size", TOTAL_SHARED, 32, false, 0},
    {"%aggr_smem_size", TOTAL_SHARED, 32, false, 0},
    {"%reserved_smem_offset_begin", RESERVED_START, 32, false, 0},
    {"%reserved_smem_offset_0", RESERVED_START, 32, false, 0},
    {"%reserved_smem_offset_1", RESERVED_START, 32, false, 0},
    {"%reserved_smem_offset_end", RESERVED_END, 32, false, 0},
    {"%reserved_smem_offset_cap", RESERVED_SIZE, 32, false, 0},
    {"%clusterid", BLOCK, 32, true, 0},
    {"%nclusterid", GRID_SIZE, 32, true, 0},
    {"%cluster_ctaid", FIXED, 32, true, 0},
    {"%cluster_nctaid", FIXED, 32, true, 1},
    {"%cluster_ctarank", FIXED, 32, false, 0},
    {"%cluster_nctarank", FIXED, 32, false, 1},
    {"%is_explicit_cluster", FIXED, 1, false, 0},
    {"%current_graph_exec", FIXED, 64, false, 0},
    {"%envreg1", WORKSPACE, 32, false, 32},
    {"%envreg2", WORKSPACE, 32, false, 0},
    {"%envreg", FIXED, 32, false, 0},
    {"%pm", FIXED, 32, false, 0},
};

/* The other environment registers share one entry, as do the performance counters. */
static gm_text without_number(gm_text name) {
    gm_text stem = name;
    while (stem.length > 0 && strchr("0123456789_", stem.data[stem.length - 1])) {
        stem.length--;
    }
    return gm_text_equals(stem, "%envreg") || gm_text_equals(stem, "%pm") ? stem : name;
}

bool gm_ptx_special_find(gm_text name, gm_ptx_operand *operand, bool *is_vector) {
    gm_text stem = without_number(name);
    for (uint32_t i = 0; i < GM_COUNT(specials); i++) {
        if (gm_text_equals(name, specials[i].name) || gm_text_equals(stem, specials[i].name)) {
            *operand =
                (gm_ptx_operand){.kind = GM_PTX_SPECIAL, .bits = specials[i].bits, .slot = i};
            *is_vector = specials[i].is_vector;
            return true;
        }
    }
    return false;
}

bool gm_ptx_special_counts_lanes(const gm_ptx_operand *operand) {
    source from = specials[operand->slot].from;
    return from == LANE || (from == THREAD && operand->value == 0);
}

bool gm_ptx_special_needs_reserve(const gm_ptx_operand *operand) {
    return specials[operand->slot].from >= RESERVED_START;
}

static uint64_t uniform_value(const gm_ptx_machine *machine, source from, unsigned detail,
                              uint64_t component) {
    /* Time passes faster than instructions, so that a kernel that waits on a clock soon ends. */
    uint64_t time = machine->clock * GM_PTX_LANES + machine->slept;
    switch (from) {
    case BLOCK_SIZE:
        return machine->launch->block[component];
    case BLOCK:
        return machine->block->index[component];
    case GRID_SIZE:
        return machine->launch->grid[component];
    case WARP:
        return machine->warp->index;
    case PROCESSOR:
        return machine->block->number % PROCESSORS;
    case CLOCK:
        return time >> detail;
    case DYNAMIC_SHARED:
        return machine->launch->shared_bytes;
    case TOTAL_SHARED:
        return machine->entry->kernel.shared_bytes + machine->launch->shared_bytes;
    case WORKSPACE:
        return (uint32_t)(machine->launch->grid_workspace >> detail);
    case RESERVED_START:
        return machine->shared_bytes - GM_PTX_RESERVED_SHARED_BYTES;
    case RESERVED_END:
        return machine->shared_bytes;
    case RESERVED_SIZE:
        return GM_PTX_RESERVED_SHARED_BYTES;
    default:
        return detail;
    }
}

void gm_ptx_special_read(const gm_ptx_machine *machine, const gm_ptx_operand *operand,
                         uint64_t *lanes) {
    bool is_unused = operand->value == 3; /* no vector has a fourth component */
    source from = is_unused ? FIXED : specials[operand->slot].from;
    unsigned detail = is_unused ? 0 : specials[operand->slot].detail;
    if (from == THREAD) {
        const uint16_t *threads = machine->thread_index[operand->value];
        threads += (size_t)machine->warp->index * GM_PTX_LANES;
        for (size_t i = 0; i < GM_PTX_LANES; i++) {
            lanes[i] = threads[i];
        }
    } else if (from == LANE || from == LANE_MASK) {
        for (unsigned i = 0; i < GM_PTX_LANES; i++) {
            uint32_t own = 1U << i;
            uint32_t mask = (detail & GM_PTX_LESS ? own - 1 : 0) |
                            (detail & GM_PTX_EQUAL ? own : 0) |
                            (detail & GM_PTX_GREATER ? ~(own | (own - 1)) : 0);
            lanes[i] = from == LANE ? i : mask;
        }
    } else {
        uint64_t value = uniform_value(machine, from, detail, operand->value);
        for (size_t i = 0; i < GM_PTX_LANES; i++) {
            lanes[i] = value;
        }
    }
}
