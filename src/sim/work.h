/* Streams, and the work queued on them. The GPU's lock guards all of it.
 *
 * On the cpu device work runs as it is submitted. On a simulator it waits until the host needs it
 * or a queue is full, and then the seed picks among the pieces that the real order allows. */
#pragma once

#include "base/array.h"
#include "base/random.h"
#include "base/tree.h"
#include "sim/order.h"
#include "sim/sim.h"

typedef struct gm_card gm_card;

typedef struct {
    gm_moment now;
    gm_card *card;
    const char *noun; /* what findings call it; NULL for "stream" */
    uint64_t id;
    int priority;  /* it orders nothing, as on hardware */
    bool blocking; /* it is ordered with the default stream */
} gm_sim_stream;

/* Who did something, for a finding. Serials count what the host did, in its own order. */
typedef struct {
    uint64_t serial;
    uint64_t stream_id;
    const char *stream_noun;            /* NULL if it is on no stream */
    const char *call;                   /* of foreign code; or NULL */
    int card;                           /* its number, or -1 if there is only one */
    bool is_host;                       /* it is the host's own access, on no stream */
    char origin[sizeof(gm_sim_origin)]; /* "file.lua:12", or empty */
} gm_actor;

typedef struct gm_link {
    struct gm_link *next;
    struct gm_step *step;
} gm_link;

/* A piece of work, or a join: a stream's wait for another, which ends as soon as both have got that
 * far. Its serial is node.key, and it follows only older steps. */
typedef struct gm_step {
    gm_tree_node node;
    gm_link *followers;
    gm_link links[2]; /* its entries among the followers of other steps */
    uint32_t unmet;   /* how many of those have not ended */
    bool is_join;
} gm_step;

/* Whether a kernel may spin until a flag is set, and whether it was given memory of the host. */
typedef enum {
    GM_POLLS_NOT,
    GM_POLLS_SOMETHING,
    GM_POLLS_HOST
} gm_polling;

/* The first member of each kind's own struct. It outlives its run while the checks refer to it. */
typedef struct gm_work {
    gm_step step;
    void (*run)(gm_sim *gpu, struct gm_work *work);
    char name[72];        /* "fill", "kernel 'scale'" */
    char source_file[32]; /* of a kernel's first access, without its folder */
    gm_card *card;
    gm_actor actor;
    gm_moment moment; /* its vectors are dropped after the run */
    void *data;       /* likewise freed */
    uint64_t data_bytes;
    uint32_t owners;
    bool hidden;
    bool is_urgent;    /* the host may wait for it without calling the driver */
    bool needs_runner; /* it is a host function that runs on another thread */
    gm_polling polls;
    uint64_t rivals[4]; /* the serials of work that it has been reported to race with */
} gm_work;

typedef struct {
    gm_slots slots;
    uint32_t spare_slots;  /* a list of those that a new stream may take */
    uint32_t closed_slots; /* and of the others without a stream, latest first */
    size_t closes_until_sift;

    gm_moment host;    /* all that any thread of the host has waited for */
    gm_moment settled; /* the same when the queue was last empty, so all queued work follows it */

    uint64_t serial;
    gm_tree steps;
    GM_ARRAY(gm_work *) ready;    /* with room for all that is queued */
    gm_work *host_function;       /* that the runner has; it counts as queued */
    uint64_t host_function_start; /* on the steady clock */
    uint64_t queued;
    uint64_t queued_bytes;
    uint64_t queued_urgent;
    uint64_t idle_queries;
    uint64_t nanos; /* simulated time */
    gm_random random;
} gm_schedule;

/* actor.c */

bool gm_sim_is_hidden(void);

/* The foreign call in progress, or NULL. */
const char *gm_sim_foreign_call(void);
bool gm_sim_null_is_per_thread(void);

gm_actor gm_sim_new_actor(gm_sim *gpu, const gm_sim_stream *stream);

/* queue.c */

/* Zeroed work of `size` bytes. NULL if the host is out of memory. */
void *gm_work_new(size_t size, const char *name, void (*run)(gm_sim *, gm_work *));
void gm_work_release(gm_work *work);

/* Runs work that the host does itself, now: it follows only what the host has waited for. */
void gm_sim_run_on_host(gm_sim *gpu, gm_work *work);

/* Takes the work, which is NULL if its allocation failed. A later call reports any fault. */
gm_cu_result gm_sim_submit(gm_sim *gpu, gm_sim_stream *stream, gm_work *work);

/* Makes the stream's later work follow the moment. False if the host is out of memory. */
bool gm_sim_follow(gm_sim *gpu, gm_sim_stream *stream, const gm_moment *awaited, bool hidden);

/* True only if the program has waited for all the work that the moment follows. */
bool gm_sim_has_awaited(const gm_sim *gpu, const gm_moment *moment);

/* Makes the host follow a moment whose work has run. */
void gm_sim_tell_host(gm_sim *gpu, const gm_moment *moment);

/* Runs work until the moment has passed, and makes the host follow it. */
gm_cu_result gm_sim_await(gm_sim *gpu, gm_moment moment);

/* The same for all that is queued. */
gm_cu_result gm_sim_await_all(gm_sim *gpu);

/* As gm_sim_await if the moment has passed already. If not, NOT_READY, and some work runs. */
gm_cu_result gm_sim_poll(gm_sim *gpu, gm_moment moment);

/* Run the work submitted before the serial, or all work. The checks do not count this as a wait. */
void gm_sim_run_before(gm_sim *gpu, uint64_t serial);
void gm_sim_drain(gm_sim *gpu);

/* The same for the work that cannot keep the host waiting for itself: it leaves kernels that poll
 * more than `most`, and all that is behind those or behind a slow host function. */
void gm_sim_run_ahead(gm_sim *gpu, gm_polling most);

/* The serial of the oldest queued step, or UINT64_MAX. */
uint64_t gm_sim_oldest_queued(const gm_sim *gpu);

/* Poisons the context of every card, since on hardware a fault may reach them all. Queued work is
 * dropped. */
void gm_sim_fault(gm_sim *gpu, gm_cu_result code, const char *cause);

void gm_schedule_free(gm_schedule *schedule);

/* stream.c */

/* NULL, with a finding, if there is none. */
gm_sim_stream *gm_sim_stream_of(gm_sim *gpu, gm_cu_stream handle);

/* Adds the waits that CUDA implies to stream->now. False if the host is out of memory. */
bool gm_sim_catch_up(gm_sim *gpu, gm_sim_stream *stream);

/* Submits work that follows all earlier work of those cards, a bit for each, and precedes all their
 * later work. */
gm_cu_result gm_sim_submit_across(gm_sim *gpu, gm_sim_stream *stream, gm_work *work,
                                  uint32_t cards);

/* NULL, with no finding, if there is none. */
gm_sim_stream *gm_sim_find_stream(gm_sim *gpu, gm_cu_stream handle);

/* Waits for all the work of those cards, a bit for each. */
gm_cu_result gm_sim_await_cards(gm_sim *gpu, uint32_t cards);

gm_cu_result gm_sim_cuCtxSynchronize(gm_sim *gpu);
void gm_sim_end_streams(gm_sim *gpu);

/* event.c */

void gm_sim_end_events(gm_sim *gpu);
