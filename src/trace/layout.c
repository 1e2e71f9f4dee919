#include "trace/layout.h"

#include <stdlib.h>

gm_kind gm_steps_add(gm_steps *steps, size_t moment, uint64_t bytes, gm_error *error) {
    if (steps->count > 0 && steps->items[steps->count - 1].moment == moment) {
        steps->count--;
    }
    if (steps->count > 0 && steps->items[steps->count - 1].bytes == bytes) {
        return GM_OK;
    }
    return GM_ARRAY_PUSH(steps, (gm_layout_step){moment, bytes}) ? GM_OK
                                                                 : gm_fail_host_memory(error);
}

uint64_t gm_steps_at(const gm_steps *steps, size_t moment) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < steps->count && steps->items[i].moment <= moment; i++) {
        bytes = steps->items[i].bytes;
    }
    return bytes;
}

gm_kind gm_layout_place(gm_layout *layout, uint32_t block, uint64_t address, gm_error *error) {
    while (layout->addresses.count <= block) {
        if (!GM_ARRAY_PUSH(&layout->addresses, 0)) {
            return gm_fail_host_memory(error);
        }
    }
    layout->addresses.items[block] = address;
    return GM_OK;
}

void gm_layout_free(gm_layout *layout) {
    free(layout->addresses.items);
    free(layout->reserved.items);
}
