/* The host memory behind a warp's registers and local memory. */
#include <stdlib.h>

#include "base/size.h"
#include "ptx/run/machine.h"

enum {
    MOST_DEPTH = 4096,
    JUNK_BYTES_PER_STEP = 256 /* bytes that cost about as much as an instruction */
};

#define MOST_HOST_BYTES GM_GIB

void gm_ptx_fill_junk(gm_ptx_machine *machine, uint8_t *memory, size_t bytes) {
    uint64_t junk = gm_random_next(&machine->random);
    uint64_t step = gm_random_next(&machine->random) | 1;
    for (size_t i = 0; i < bytes; i += sizeof junk, junk += step) {
        memcpy(memory + i, &junk, sizeof junk);
    }
}

bool gm_ptx_stack_take(gm_ptx_machine *machine) {
    gm_ptx_stack *stack = machine->spare_stacks;
    if (stack) {
        machine->spare_stacks = stack->next_spare;
    } else if (!(stack = calloc(1, sizeof *stack))) {
        gm_ptx_fault(machine, GM_PTX_HOST_MEMORY, 0, "the host is out of memory");
    }
    machine->warp->stack = stack;
    return stack != NULL;
}

void gm_ptx_stack_give_back(gm_ptx_machine *machine, gm_ptx_warp *warp) {
    if (warp->stack) {
        warp->stack->next_spare = machine->spare_stacks;
        machine->spare_stacks = warp->stack;
        warp->stack = NULL;
    }
}

void gm_ptx_stacks_free(gm_ptx_machine *machine) {
    while (machine->spare_stacks) {
        gm_ptx_stack *stack = machine->spare_stacks;
        machine->spare_stacks = stack->next_spare;
        free(stack->registers);
        free(stack->rows);
        free(stack);
    }
}

/* Grows the array to at least `needed` items, zeroing new ones. On NULL the launch has failed. */
static void *grow(gm_ptx_machine *machine, const gm_ptx_path *path, void *items, size_t *count,
                  size_t needed, size_t item_size) {
    size_t wanted = gm_max(needed, *count + *count / 2);
    size_t extra = (wanted - *count) * item_size;
    unsigned lane = gm_ptx_first_lane(path->lanes);
    if (atomic_fetch_add(&machine->common->host_bytes, extra) + extra > MOST_HOST_BYTES) {
        gm_ptx_fault(machine, path->depth ? GM_PTX_STACK_OVERFLOW : GM_PTX_HOST_MEMORY, lane,
                     "the threads' registers and stacks need more than %s",
                     GM_SIZE(MOST_HOST_BYTES));
        return NULL;
    }
    char *grown = realloc(items, wanted * item_size);
    if (!grown) {
        gm_ptx_fault(machine, GM_PTX_HOST_MEMORY, lane, "the host is out of memory");
        return NULL;
    }
    memset(grown + *count * item_size, 0, extra);
    *count = wanted;
    return grown;
}

static bool make_room(gm_ptx_machine *machine, const gm_ptx_path *path, size_t registers) {
    gm_ptx_stack *stack = machine->warp->stack;
    if (registers > stack->register_count) {
        gm_ptx_register *grown =
            grow(machine, path, stack->registers, &stack->register_count, registers, sizeof *grown);
        if (!grown) {
            return false;
        }
        stack->registers = grown;
    }
    size_t rows = path->frame_end / GM_PTX_WIDEST_ACCESS;
    if (rows > stack->row_count) {
        gm_ptx_local_row *grown =
            grow(machine, path, stack->rows, &stack->row_count, rows, sizeof *grown);
        if (!grown) {
            return false;
        }
        stack->rows = grown;
    }
    return true;
}

static void junk_row(gm_ptx_machine *machine, gm_ptx_local_row *row, uint32_t lanes) {
    if (lanes == GM_PTX_ALL_LANES) {
        gm_ptx_fill_junk(machine, (uint8_t *)row->lanes, sizeof row->lanes);
    } else {
        GM_PTX_EACH_LANE(lane, lanes) {
            gm_ptx_fill_junk(machine, row->lanes[lane], sizeof row->lanes[lane]);
        }
    }
    GM_PTX_EACH_LANE(lane, machine->checker ? lanes : 0) {
        row->written[lane] = 0;
    }
    for (size_t i = 0; i < GM_COUNT(row->words); i++) {
        gm_ptx_origin_set(&row->words[i], lanes, GM_PTX_NO_ORIGIN);
    }
    machine->clock += sizeof row->lanes / JUNK_BYTES_PER_STEP;
}

bool gm_ptx_enter(gm_ptx_machine *machine, gm_ptx_path *path, const gm_ptx_function *function) {
    path->frame_end = path->frame_base + function->frame_bytes;
    if (path->depth > MOST_DEPTH || path->frame_end > GM_PTX_MOST_LOCAL_BYTES) {
        gm_symbol symbol;
        bool is_readable = gm_symbol_create(gm_text_of(function->name), &symbol);
        gm_ptx_fault(machine, GM_PTX_STACK_OVERFLOW, gm_ptx_first_lane(path->lanes),
                     "the stack overflows in a call of '%.200s', %u calls deep",
                     is_readable ? symbol.name : function->name, path->depth);
        free(symbol.linked);
        return false;
    }
    if (!make_room(machine, path, (size_t)path->register_base + function->register_count)) {
        return false;
    }
    for (uint32_t offset = path->frame_base; offset < path->frame_end;
         offset += GM_PTX_WIDEST_ACCESS) {
        junk_row(machine, gm_ptx_local_row_at(machine, offset), path->lanes);
    }
    gm_ptx_stack *stack = machine->warp->stack;
    for (size_t i = 0; stack->has_had_junk && i < function->register_count; i++) {
        stack->registers[path->register_base + i].junk &= ~path->lanes;
    }
    path->pc = function->entry;
    return true;
}
