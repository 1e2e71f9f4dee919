/* An atomic reference count. It starts at 1. */
#pragma once

#include <assert.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    atomic_size_t owners;
} gm_refcount;

static inline void gm_refcount_init(gm_refcount *count) {
    atomic_init(&count->owners, 1);
}

/* The count may be 0 only for the thread that released the last reference, to revive the object. */
static inline void gm_refcount_retain(gm_refcount *count) {
    atomic_fetch_add_explicit(&count->owners, 1, memory_order_relaxed);
}

/* Returns true if that was the last reference. The caller must then destroy the object. */
static inline bool gm_refcount_release(gm_refcount *count) {
    size_t before = atomic_fetch_sub_explicit(&count->owners, 1, memory_order_acq_rel);
    assert(before > 0);
    return before == 1;
}
