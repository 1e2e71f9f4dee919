/* The host program's own memory, as a region of the device. It takes nothing of the card. */
#include "sim/gpu.h"

static uint64_t attach(gm_sim *gpu, void *host, gm_sim_note note) {
    gm_region *region = gm_region_create(gpu, GM_REGION_LENT, note.bytes, 512);
    if (region == NULL) {
        return 0;
    }
    /* What a kernel may overrun into elsewhere is here the program's heap. */
    region->bytes = note.bytes;
    region->reachers = UINT32_MAX;
    region->backing = (gm_backing){.bytes = note.bytes, .plain = host, .borrowed = true};
    note.ptr = region->node.key;
    note.is_filled = true;
    gm_check_written(gpu, gm_check_allocation(gpu, &note, NULL),
                     (gm_extent){note.ptr, note.ptr + note.bytes});
    return note.ptr;
}

uint64_t gm_sim_attach(gm_sim *gpu, void *host, const gm_sim_note *note) {
    pthread_mutex_lock(&gpu->lock);
    uint64_t ptr = attach(gpu, host, *note);
    pthread_mutex_unlock(&gpu->lock);
    return ptr;
}

void gm_sim_detach(gm_sim *gpu, uint64_t ptr) {
    pthread_mutex_lock(&gpu->lock);
    gm_sim_drain(gpu);
    gm_check_free(gpu, ptr, NULL, true);
    gm_sim_free_region(gpu, gm_region_holding(gpu, ptr, 0));
    pthread_mutex_unlock(&gpu->lock);
}
