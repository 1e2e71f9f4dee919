/* What the questions share. When a question starts, the context is current, and a stream, the
 * kernels and one word of device memory are ready. */
#pragma once

#include "base/size.h"
#include "probe/probe.h"

struct gm_probe {
    const gm_driver *driver;
    int ordinal;
    int other_ordinal; /* of a second device, or -1 */
    uint64_t patience; /* how long a gate (see waits.c) blocks its stream, in nanoseconds */
    gm_answer *answer;
    gm_error *error;

    /* gm_probe_open sets these. */
    gm_cu_device device;
    gm_cu_context context;
    gm_cu_stream stream;
    gm_cu_module module;
    gm_cu_ptr word;
};

/* Makes a driver call that the question is not about, and returns from the question if it fails. */
#define GM_NEED(probe, name, ...)                                                                  \
    GM_TRY(gm_probe_need((probe), GM_CALL_##name, (probe)->driver->name(__VA_ARGS__)))

/* probe.c */

gm_kind gm_probe_need(gm_probe *probe, gm_call call, gm_cu_result code);
gm_kind gm_probe_open(gm_probe *probe);

/* Opens the second device, and leaves its context current. */
gm_kind gm_probe_open_other(gm_probe *probe, gm_probe *other);

/* These append to the answer, and return GM_OK. */
gm_kind gm_probe_say(gm_probe *probe, const char *format, ...) GM_PRINTF(2, 3);
gm_kind gm_probe_say_code(gm_probe *probe, gm_cu_result code);
gm_kind gm_probe_say_whether(gm_probe *probe, gm_kind attempt); /* "yes", or what failed */

/* Fails with Unsupported unless the device has the attribute. */
gm_kind gm_probe_require(gm_probe *probe, gm_cu_device_attribute attribute, const char *what);

/* kernels.c */

/* The PTX of increment, store, halt, fail_assertion and share. Each kernel takes one address. */
extern const char gm_probe_kernels[];

gm_kind gm_probe_run(gm_probe *probe, const char *name, gm_cu_ptr argument);

/* Writes a word, increments it in a kernel and reads it. Fails if the result is wrong. */
gm_kind gm_probe_exercise(gm_probe *probe, gm_cu_ptr word);

gm_kind gm_ask_basics(gm_probe *probe);
gm_kind gm_ask_bad_ptx(gm_probe *probe);
gm_kind gm_ask_future_ptx(gm_probe *probe);
gm_kind gm_ask_oversized_block(gm_probe *probe);
gm_kind gm_ask_shared_memory(gm_probe *probe);

/* memory.c */

/* Two adjacent pages of the smallest size, mapped and accessible. */
typedef struct {
    gm_cu_ptr base;
    size_t page_bytes;
    gm_cu_physical physical[2];
} gm_probe_pages;

gm_kind gm_probe_map_pages(gm_probe *probe, gm_probe_pages *pages);
gm_kind gm_probe_make_pool(gm_probe *probe, gm_cu_pool *pool);
gm_cu_result gm_probe_grant(gm_probe *probe, gm_cu_ptr ptr, size_t bytes);

gm_kind gm_ask_alignment(gm_probe *probe);
gm_kind gm_ask_impossible_size(gm_probe *probe);
gm_kind gm_ask_granularity(gm_probe *probe);
gm_kind gm_ask_address_space(gm_probe *probe);
gm_kind gm_ask_across_pages(gm_probe *probe);
gm_kind gm_ask_pool_trim(gm_probe *probe);
gm_kind gm_ask_pages_outlive_context(gm_probe *probe);
gm_kind gm_ask_pool_outlives_context(gm_probe *probe);

/* transfers.c */

/* A zeroed page of pinned memory. */
gm_kind gm_probe_pin(gm_probe *probe, char **host);

gm_kind gm_ask_pinned(gm_probe *probe);
gm_kind gm_ask_managed(gm_probe *probe);
gm_kind gm_ask_odd_pitch(gm_probe *probe);
gm_kind gm_ask_priority(gm_probe *probe);
gm_kind gm_ask_across_gpus(gm_probe *probe);

/* waits.c */

/* Unblocks a stream that a question has blocked with a gate. */
void gm_probe_open_gate(void);

gm_kind gm_ask_pageable_write(gm_probe *probe);
gm_kind gm_ask_small_write_waits(gm_probe *probe);
gm_kind gm_ask_large_write_waits(gm_probe *probe);
gm_kind gm_ask_pinned_copy_waits(gm_probe *probe);
gm_kind gm_ask_host_copy_waits(gm_probe *probe);
gm_kind gm_ask_page_lock_waits(gm_probe *probe);
gm_kind gm_ask_free_waits(gm_probe *probe);
gm_kind gm_ask_unmap_waits(gm_probe *probe);
gm_kind gm_ask_set_access_waits(gm_probe *probe);
gm_kind gm_ask_load_waits(gm_probe *probe);
gm_kind gm_ask_unload_waits(gm_probe *probe);

/* faults.c */

gm_kind gm_ask_illegal_address(gm_probe *probe);
gm_kind gm_ask_misaligned(gm_probe *probe);
gm_kind gm_ask_trap(gm_probe *probe);
gm_kind gm_ask_calls_after_fault(gm_probe *probe);
gm_kind gm_ask_set_current_after_fault(gm_probe *probe);
gm_kind gm_ask_callback_after_fault(gm_probe *probe);
gm_kind gm_ask_retain_after_fault(gm_probe *probe);
gm_kind gm_ask_retain_after_assert(gm_probe *probe);
gm_kind gm_ask_other_device_after_fault(gm_probe *probe);
