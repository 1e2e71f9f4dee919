/* The software driver: CUDA's Driver API without a GPU. One table serves any number of gm_sims.
 * Each is a machine with one or more cards, which share an address space, a schedule and the
 * checks. The functions here are the extras that hardware lacks; any thread may call them. */
#pragma once

#include <stdint.h>

#include "base/findings.h"
#include "base/status.h"
#include "driver/driver.h"

typedef struct gm_sim gm_sim;

enum {
    GM_SIM_MOST_CARDS = 32
};

typedef struct {
    const char *name; /* of each card; must outlive the machine */
    int cards;        /* 0 means 1 */
    uint64_t memory;  /* of each card */
    uint64_t seed;
    bool simulated; /* false for the cpu device: work runs at once, unchecked */
    bool annotated; /* blocks come from the notes below; if not, each allocation is one */
    bool strict;
    bool is_process_wide; /* its cards have the ordinals from 0, so a process has at most one */
    bool recoverable;     /* whether a poisoned context works again once released and retained */
    bool virtual_memory;  /* false acts as a device without virtual memory management */
} gm_sim_options;

extern const gm_driver gm_sim_driver;

/* The table's functions, by name. */
#define GM_SIM_ENTRY(name, symbol, version, parameters, arguments)                                 \
    gm_cu_result gm_sim_api_##name parameters;
GM_DRIVER_CALLS(GM_SIM_ENTRY)
#undef GM_SIM_ENTRY

/* NULL if the host is out of memory. `findings` must outlive the machine. */
gm_sim *gm_sim_create(const gm_sim_options *options, gm_findings *findings);
void gm_sim_destroy(gm_sim *gpu);

gm_findings *gm_sim_findings(const gm_sim *gpu);

/* What to give cuDeviceGet for one of its cards, which count from 0. */
int gm_sim_ordinal(const gm_sim *gpu, int card);

typedef struct {
    gm_call call; /* GM_CALL_COUNT for any */
    uint64_t after;
    uint64_t times;
    gm_cu_result error; /* a sticky one poisons the context */
} gm_sim_injection;

/* Adds to the injections in force. False if the host is out of memory. */
bool gm_sim_inject(gm_sim *gpu, gm_sim_injection injection);

void gm_sim_calls(gm_sim *gpu, uint64_t counts[GM_CALL_COUNT]);

/* The numbers of driver handles, on all cards, that have not been destroyed. */
typedef struct {
    size_t streams;
    size_t events;
    size_t modules;
    size_t memory_pools;
    uint64_t host_bytes; /* of pinned and managed memory */
} gm_sim_handles;

gm_sim_handles gm_sim_count_handles(gm_sim *gpu);

/* Delays a stream in simulated time, so that no thread really sleeps. */
gm_cu_result gm_sim_delay(gm_sim *gpu, gm_cu_stream stream, uint64_t nanos);

/* Where the host can reach that memory of the cpu device, until it is freed. InvalidArgument if it
 * is not all the device's. */
gm_kind gm_sim_host_address(gm_sim *gpu, uint64_t ptr, uint64_t bytes, void **address,
                            gm_error *error);

/* Runs all queued work and brings the findings up to date. To the checks it is not a wait. */
void gm_sim_settle(gm_sim *gpu);

/* Adds to the message what poisoned the context, if more is known than the code. */
void gm_sim_explain_poison(gm_sim *gpu, gm_error *error);

/* If the interpreter cannot run that kernel, replaces the error with a Compile that says why. */
void gm_sim_explain_refusal(gm_sim *gpu, gm_cu_module module, const char *name, gm_error *error);

/* Notes tell the checks about the blocks inside a pool, and the program's names for things. They
 * are not driver calls. */

typedef struct {
    uint64_t ptr;
    uint64_t bytes;
    gm_text tag;
    uint64_t generation;
    uint64_t redzone; /* bytes on each side that belong to no other block */
    bool is_filled;   /* it has its own junk */
    bool is_written;  /* it keeps its contents, and may be read */
} gm_sim_note;

/* Ends a block without a free, so that others can be noted inside it. No queued work may name it.
 */
void gm_sim_forget(gm_sim *gpu, uint64_t ptr);

void gm_sim_note_allocation(gm_sim *gpu, const gm_sim_note *note, gm_cu_stream stream);

/* Gives the program's own memory an address on the device, as an initialized block like the note,
 * until it is detached. 0 if there is no room. Detaching runs all queued work. */
uint64_t gm_sim_attach(gm_sim *gpu, void *host, const gm_sim_note *note);
void gm_sim_detach(gm_sim *gpu, uint64_t ptr);

/* Call it once the stream has waited for all that the free follows. */
void gm_sim_note_free(gm_sim *gpu, uint64_t ptr, gm_cu_stream stream, bool collected);

/* The host is about to read or write that pinned memory in place. */
void gm_sim_note_host_access(gm_sim *gpu, uint64_t ptr, uint64_t bytes, bool writes);

/* What the program says of one argument of a launch. */
typedef struct {
    /* It points at a byte of its block. Any other pointer may be the end of one block as well as
     * the start of the next. */
    bool is_buffer;
    bool is_read_only;
    bool must_be_filled;
    uint64_t bytes; /* of the slice or view; 0 if only the block bounds it */
} gm_sim_argument;

/* Describes each argument of this thread's launches, until it is called again with NULL. */
void gm_sim_note_arguments(const gm_sim_argument *arguments);

/* Whether the program has waited for all of the stream's work, or for the event, which may be NULL.
 * Unlike a query, these tell the checks nothing new. */
bool gm_sim_has_awaited_stream(gm_sim *gpu, gm_cu_stream stream);
bool gm_sim_has_awaited_event(gm_sim *gpu, gm_cu_event event);

void gm_sim_name_stream(gm_sim *gpu, gm_cu_stream stream, uint64_t id);

/* Where in the program this thread's next calls come from. A line of 0 is left out. */
void gm_sim_set_origin(const char *file, int line);

/* For work that is issued now and queued later. Swapping twice leaves the thread's as it was. */
typedef struct {
    char text[80];
} gm_sim_origin;

gm_sim_origin gm_sim_get_origin(void);
void gm_sim_swap_origin(gm_sim_origin *origin);

/* Between these calls, which nest, the checks ignore this thread's work and waits. */
void gm_sim_hide(void);
void gm_sim_unhide(void);
