/* Questions about which calls wait for the device. A gate is a host function that blocks a stream,
 * with a kernel queued behind it, so the GPU itself stays free. The gate opens when the question is
 * over, or else times out. A call that returns only after the timeout has waited. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "probe/inside.h"

/* The most that gpumem copies straight from ordinary memory when it must not wait. */
#define SMALL_WRITE (64 * GM_KIB)
#define LARGE_WRITE (4 * GM_MIB)

/* Static, since the driver's thread may come to the gate after the question has returned. */
static atomic_bool is_open;
static atomic_bool has_given_up;
static atomic_uint_fast64_t deadline;

static void hold(void *unused) {
    (void)unused;
    while (!atomic_load(&is_open) && gm_clock_steady() < atomic_load(&deadline)) {
        gm_clock_sleep(GM_SECOND / 1000);
    }
    atomic_store(&has_given_up, true);
}

void gm_probe_open_gate(void) {
    atomic_store(&is_open, true);
}

static gm_kind close_gate(gm_probe *probe) {
    /* A kernel's first launch may load it, and loading may wait. */
    GM_TRY(gm_probe_exercise(probe, probe->word));
    atomic_store(&is_open, false);
    atomic_store(&has_given_up, false);
    atomic_store(&deadline, gm_clock_steady() + probe->patience);
    GM_NEED(probe, cuLaunchHostFunc, probe->stream, hold, NULL);
    return gm_probe_run(probe, "increment", probe->word);
}

static gm_kind hold_stream(gm_probe *probe) {
    GM_TRY(close_gate(probe));
    return atomic_load(&has_given_up)
               ? gm_fail(probe->error, GM_UNSUPPORTED, "the device runs work as it is queued")
               : GM_OK;
}

static gm_kind say_whether_it_waited(gm_probe *probe) {
    gm_probe_say(probe, atomic_load(&has_given_up) ? "yes" : "no");
    gm_probe_open_gate();
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    return GM_OK;
}

static gm_kind write_and_spoil(gm_probe *probe, char *host, size_t bytes, bool *has_taken) {
    gm_cu_ptr ptr = 0;
    GM_NEED(probe, cuMemAlloc, &ptr, bytes);
    memset(host, 'a', bytes);
    GM_TRY(close_gate(probe));
    GM_NEED(probe, cuMemcpyHtoDAsync, ptr, host, bytes, probe->stream);
    memset(host, 'b', bytes);
    gm_probe_open_gate();
    GM_NEED(probe, cuMemcpyDtoHAsync, host, ptr, bytes, probe->stream);
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    *has_taken &= memchr(host, 'b', bytes) == NULL;
    return GM_OK;
}

gm_kind gm_ask_pageable_write(gm_probe *probe) {
    char *host = malloc(LARGE_WRITE);
    if (host == NULL) {
        return gm_fail_host_memory(probe->error);
    }
    bool has_taken = true;
    gm_kind kind = write_and_spoil(probe, host, SMALL_WRITE, &has_taken);
    kind = kind == GM_OK ? write_and_spoil(probe, host, LARGE_WRITE, &has_taken) : kind;
    gm_probe_open_gate();
    probe->driver->cuStreamSynchronize(probe->stream);
    free(host);
    return kind == GM_OK ? gm_probe_say(probe, has_taken ? "yes" : "no") : kind;
}

static gm_kind write_behind_gate(gm_probe *probe, const char *host, size_t bytes) {
    gm_cu_ptr ptr = 0;
    GM_NEED(probe, cuMemAlloc, &ptr, bytes);
    GM_TRY(hold_stream(probe));
    GM_NEED(probe, cuMemcpyHtoDAsync, ptr, host, bytes, probe->stream);
    return say_whether_it_waited(probe);
}

static gm_kind say_whether_write_waits(gm_probe *probe, size_t bytes) {
    char *host = calloc(1, bytes);
    gm_kind kind = host ? write_behind_gate(probe, host, bytes) : gm_fail_host_memory(probe->error);
    free(host);
    return kind;
}

gm_kind gm_ask_small_write_waits(gm_probe *probe) {
    return say_whether_write_waits(probe, SMALL_WRITE);
}

gm_kind gm_ask_large_write_waits(gm_probe *probe) {
    return say_whether_write_waits(probe, LARGE_WRITE);
}

gm_kind gm_ask_pinned_copy_waits(gm_probe *probe) {
    char *host = NULL;
    GM_TRY(gm_probe_pin(probe, &host));
    GM_TRY(hold_stream(probe));
    GM_NEED(probe, cuMemcpyAsync, probe->word, (uintptr_t)host, 4, probe->stream);
    GM_NEED(probe, cuMemcpyAsync, (uintptr_t)host, probe->word, 4, probe->stream);
    return say_whether_it_waited(probe);
}

gm_kind gm_ask_host_copy_waits(gm_probe *probe) {
    char *host = NULL;
    GM_TRY(gm_probe_pin(probe, &host));
    GM_TRY(hold_stream(probe));
    GM_NEED(probe, cuMemcpyAsync, (uintptr_t)host + 8, (uintptr_t)host, 4, probe->stream);
    return say_whether_it_waited(probe);
}

gm_kind gm_ask_page_lock_waits(gm_probe *probe) {
    void *host = NULL;
    GM_TRY(hold_stream(probe));
    GM_NEED(probe, cuMemHostAlloc, &host, 2 * GM_MIB, 0);
    return say_whether_it_waited(probe);
}

gm_kind gm_ask_free_waits(gm_probe *probe) {
    gm_cu_ptr ptr = 0;
    GM_NEED(probe, cuMemAlloc, &ptr, 2 * GM_MIB);
    GM_TRY(hold_stream(probe));
    GM_NEED(probe, cuMemFree, ptr);
    return say_whether_it_waited(probe);
}

gm_kind gm_ask_unmap_waits(gm_probe *probe) {
    gm_probe_pages pages;
    GM_TRY(gm_probe_map_pages(probe, &pages));
    GM_TRY(hold_stream(probe));
    GM_NEED(probe, cuMemUnmap, pages.base, pages.page_bytes);
    return say_whether_it_waited(probe);
}

gm_kind gm_ask_set_access_waits(gm_probe *probe) {
    gm_probe_pages pages;
    GM_TRY(gm_probe_map_pages(probe, &pages));
    GM_NEED(probe, cuMemUnmap, pages.base, pages.page_bytes);
    GM_NEED(probe, cuMemMap, pages.base, pages.page_bytes, 0, pages.physical[0], 0);
    GM_TRY(hold_stream(probe));
    GM_TRY(gm_probe_need(probe, GM_CALL_cuMemSetAccess,
                         gm_probe_grant(probe, pages.base, pages.page_bytes)));
    return say_whether_it_waited(probe);
}

/* Under lazy loading, it is asking for a function that loads its code. */
static gm_kind load_again(gm_probe *probe, gm_cu_module *module) {
    gm_cu_function function = NULL;
    GM_NEED(probe, cuModuleLoadDataEx, module, gm_probe_kernels, 0, NULL, NULL);
    GM_NEED(probe, cuModuleGetFunction, &function, *module, "store");
    return GM_OK;
}

gm_kind gm_ask_load_waits(gm_probe *probe) {
    gm_cu_module module = NULL;
    GM_TRY(hold_stream(probe));
    GM_TRY(load_again(probe, &module));
    return say_whether_it_waited(probe);
}

gm_kind gm_ask_unload_waits(gm_probe *probe) {
    gm_cu_module module = NULL;
    GM_TRY(load_again(probe, &module));
    GM_TRY(hold_stream(probe));
    GM_NEED(probe, cuModuleUnload, module);
    return say_whether_it_waited(probe);
}
