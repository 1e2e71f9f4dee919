/* The software driver: CUDA's Driver API without a GPU. One table serves any number of software
 * GPUs, each a device of its own. The functions here are the extras that hardware lacks; any
 * thread may call them. */
#pragma once

#include <stdint.h>

#include "base/findings.h"
#include "driver/driver.h"

typedef struct gm_sim gm_sim;

typedef struct {
    const char *name; /* must outlive the GPU */
    uint64_t memory;
    uint64_t seed;
    bool simulated; /* false for the cpu device: real time, no junk */
    bool strict;
    bool recoverable;    /* whether a poisoned context works again once released and retained */
    bool virtual_memory; /* false acts as a device without virtual memory management */
} gm_sim_options;

extern const gm_driver gm_sim_driver;

/* NULL if the host is out of memory. `findings` must outlive the GPU. */
gm_sim *gm_sim_create(const gm_sim_options *options, gm_findings *findings);
void gm_sim_destroy(gm_sim *gpu);

/* What to give cuDeviceGet for this GPU. */
int gm_sim_ordinal(const gm_sim *gpu);

typedef struct {
    gm_call call; /* GM_CALL_COUNT for any */
    uint64_t after;
    uint64_t times;
    gm_cu_result error; /* a sticky one poisons the context */
} gm_sim_injection;

/* Adds to the injections in force. False if the host is out of memory. */
bool gm_sim_inject(gm_sim *gpu, gm_sim_injection injection);

void gm_sim_calls(gm_sim *gpu, uint64_t counts[GM_CALL_COUNT]);

/* Holds a stream up in the simulator's own time, so that nobody really sleeps. */
gm_cu_result gm_sim_delay(gm_sim *gpu, gm_cu_stream stream, uint64_t nanos);
