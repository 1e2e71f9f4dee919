/* The interpreter knows a pointer argument only by its value. So arguments with the same address
 * are one buffer, which allows whatever any of them allows. */
#include <string.h>

#include "sim/kernel.h"

static uint64_t word_at(const uint8_t *packed, size_t offset) {
    uint64_t word;
    memcpy(&word, packed + offset, sizeof word);
    return word;
}

static void add(gm_buffer_arguments *buffers, gm_buffer_argument added) {
    gm_buffer_argument *same = gm_buffer_at(buffers, added.ptr);
    if (same == NULL) {
        buffers->items[buffers->count++] = added;
        return;
    }
    same->note.is_read_only &= added.note.is_read_only;
    same->note.must_be_filled = false;
    same->note.bytes =
        same->note.bytes && added.note.bytes ? gm_max(same->note.bytes, added.note.bytes) : 0;
}

void gm_buffers_find(gm_buffer_arguments *buffers, const gm_ptx_kernel *kernel,
                     const gm_sim_argument *notes, const uint8_t *packed) {
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const gm_ptx_parameter *parameter = &kernel->parameters[i];
        if (notes[i].is_buffer && parameter->bytes == sizeof(uint64_t)) {
            add(buffers, (gm_buffer_argument){.ptr = word_at(packed, parameter->offset),
                                              .note = notes[i],
                                              .position = i + 1});
        }
    }
    /* An address that is also in an integer or a struct is bound only by its block. */
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const gm_ptx_parameter *parameter = &kernel->parameters[i];
        for (size_t done = 0; !notes[i].is_buffer && done + sizeof(uint64_t) <= parameter->bytes;
             done += sizeof(uint64_t)) {
            gm_buffer_argument *same =
                gm_buffer_at(buffers, word_at(packed, parameter->offset + done));
            if (same) {
                same->note = (gm_sim_argument){.is_buffer = true};
            }
        }
    }
}
