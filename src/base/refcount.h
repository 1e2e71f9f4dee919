/* A count of owners that any thread may change. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    atomic_size_t owners;
} gm_refcount;

static inline void gm_refcount_init(gm_refcount *count) {
    atomic_init(&count->owners, 1);
}

static inline void gm_refcount_retain(gm_refcount *count) {
    atomic_fetch_add_explicit(&count->owners, 1, memory_order_relaxed);
}

/* True for the last owner, who must destroy the object. */
static inline bool gm_refcount_release(gm_refcount *count) {
    return atomic_fetch_sub_explicit(&count->owners, 1, memory_order_acq_rel) == 1;
}
