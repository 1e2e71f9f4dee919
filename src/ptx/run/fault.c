/* Records why and where a launch failed. */
#include <stdarg.h>
#include <stdio.h>

#include "ptx/run/grid.h"

void gm_ptx_thread_of(const gm_ptx_machine *machine, unsigned lane, uint32_t *thread) {
    for (size_t i = 0; i < 3; i++) {
        thread[i] = machine->thread_index[i][machine->warp->index * GM_PTX_LANES + lane];
    }
}

void gm_ptx_fail_launch(const gm_ptx_kernel *kernel, gm_ptx_outcome *outcome, gm_ptx_ending ending,
                        const char *reason) {
    outcome->ending = ending;
    snprintf(outcome->message, sizeof outcome->message, "kernel '%.200s': %s", kernel->name,
             reason);
}

void gm_ptx_fault(gm_ptx_machine *machine, gm_ptx_ending ending, unsigned lane, const char *format,
                  ...) {
    machine->must_choose = true;
    if (gm_ptx_has_failed(machine)) {
        return;
    }
    const gm_ptx_instruction *instruction = machine->instruction;
    char source[128] = "";
    const char *file = gm_map_pointer(&machine->module->files, instruction->source_file);
    if (file && instruction->source_line != 0) {
        size_t length = strlen(file);
        const char *tail = length > 100 ? file + length - 100 : file;
        snprintf(source, sizeof source, " (%s:%u)", tail, instruction->source_line);
    }
    uint32_t thread[3];
    gm_ptx_thread_of(machine, lane, thread);
    const uint32_t *block = machine->block->index;
    gm_ptx_outcome *outcome = machine->outcome;
    outcome->ending = ending;
    snprintf(outcome->message, sizeof outcome->message,
             "kernel '%.200s', block (%u,%u,%u), thread (%u,%u,%u), PTX line %u%s: ",
             machine->entry->kernel.name, block[0], block[1], block[2], thread[0], thread[1],
             thread[2], instruction->line, source);
    size_t used = strlen(outcome->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->message + used, sizeof outcome->message - used, format, arguments);
    va_end(arguments);
}
