#include "log/drops.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/refcount.h"
#include "base/text.h"

struct gm_drops {
    gm_refcount refs;
    pthread_mutex_t lock;
    uint64_t count;
    gm_drop_reason reason;
};

gm_drops *gm_drops_create(void) {
    gm_drops *drops = calloc(1, sizeof *drops);
    if (drops) {
        gm_refcount_init(&drops->refs);
        pthread_mutex_init(&drops->lock, NULL);
    }
    return drops;
}

void gm_drops_retain(gm_drops *drops) {
    gm_refcount_retain(&drops->refs);
}

void gm_drops_release(gm_drops *drops) {
    if (gm_refcount_release(&drops->refs)) {
        pthread_mutex_destroy(&drops->lock);
        free(drops);
    }
}

void gm_drops_add(gm_drops *drops, uint64_t count, const char *reason) {
    size_t length = gm_text_prefix(gm_text_of(reason), sizeof drops->reason.text - 1);
    pthread_mutex_lock(&drops->lock);
    drops->count += count;
    memcpy(drops->reason.text, reason, length);
    drops->reason.text[length] = '\0';
    pthread_mutex_unlock(&drops->lock);
}

uint64_t gm_drops_read(gm_drops *drops, gm_drop_reason *reason) {
    pthread_mutex_lock(&drops->lock);
    uint64_t count = drops->count;
    if (count > 0) {
        *reason = drops->reason;
    }
    pthread_mutex_unlock(&drops->lock);
    return count;
}
