/* Resources that are written in Lua.
 *
 * Their functions run on a Lua thread of their own, so the caller's frames are not
 * involved. A free may come from a finalizer or from the middle of other work, so it is only
 * queued. The queue is run around each gpumem call, and before each allocation. */
#pragma once

#include <pthread.h>

#include "binding/core/core.h"
#include "memory/adaptor/custom.h"

/* The list that each allocator keeps in the registry. */
enum {
    GM_CUSTOM_UPSTREAM = 1,
    GM_CUSTOM_ALLOCATE,
    GM_CUSTOM_FREE,
    GM_CUSTOM_TRIM
};

extern const char *const gm_custom_names[]; /* of those functions; it ends with NULL */

/* A piece, or without `whole` the end of its allocator. `value` is in the registry. */
typedef struct gm_custom_job {
    gm_piece piece;
    struct gm_custom *owner;
    int value;
    struct gm_custom_job *next;
} gm_custom_job;

/* What the allocators of one Lua state share. Other threads may hold their resources, so this can
 * outlive the state, and the lock guards the queue. */
typedef struct gm_customs {
    gm_refcount refs;
    pthread_mutex_t lock;
    gm_custom_job *first;
    gm_custom_job **end;
    atomic_bool has_jobs;
    atomic_bool is_closed;
    _Atomic pthread_t thread; /* on which the state last called gpumem */

    gm_lua_state *state;
    lua_State *L;
    struct gm_custom *newest; /* a list of those that have not ended, for the state's own thread */
    int lowest_busy;          /* the height of the lowest allocator whose function is running */
} gm_customs;

typedef struct gm_custom {
    gm_allocator base;
    gm_customs *all;   /* with a reference */
    gm_device *device; /* likewise */
    gm_custom_job end; /* its value is the list */
    struct gm_custom *older;
    struct gm_custom **link;
    int height;
    bool is_busy;
} gm_custom;

/* calls.c */

/* Makes the thread that the functions run on. */
lua_State *gm_custom_make_thread(lua_State *L);

/* Calls one of the functions of the job's owner. Only `allocate` has a request, and fills in the
 * job. It does not raise. */
gm_kind gm_custom_call(int function, gm_custom_job *job, const gm_request *request,
                       gm_error *error);

/* queue.c */

/* The state's own, which the first call makes. */
gm_customs *gm_customs_of(lua_State *L);

/* Any thread may call it. */
void gm_customs_queue(gm_custom_job *job);

/* Runs what is queued, if that is allowed now, and gives the first failure. The devices' next calls
 * give the others, and all of them if `error` is NULL. */
gm_kind gm_customs_run(gm_customs *all, gm_error *error);

/* Before lua_close, which cannot run their functions: trims every allocator, and defers failures.
 */
void gm_customs_trim_all(gm_customs *all);

/* For lua_close. What is queued from now on is released without calling Lua. */
void gm_customs_close(gm_customs *all);

/* For a call that has freed a block with that result. */
static inline gm_kind gm_customs_end_free(const gm_lua_state *state, gm_kind kind,
                                          gm_error *error) {
    return kind == GM_OK && state->customs ? gm_customs_run(state->customs, error) : kind;
}
