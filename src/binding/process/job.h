/* A function and its arguments, packed to run in a Lua state of their own, and then its results.
 * All zeros is an empty job. It owns what it holds, and belongs to one thread at a time. */
#pragma once

#include <stdatomic.h>

#include "binding/process/parcel.h"

typedef struct {
    gm_buffer code;
    gm_parcel paths; /* package.path and package.cpath */
    gm_parcel arguments;
    gm_parcel results;
    char *failure; /* the error with its traceback; NULL if there was none, or no memory for it */
    struct gm_audit *audit; /* of the state that packed it, with a reference; or NULL */
    bool succeeded;
    bool was_stopped;         /* its error is the interruption */
    atomic_bool interrupted;  /* any thread may set it; the job then raises as soon as it can */
    lua_State *_Atomic state; /* while the function runs, for a signal handler to hook */
} gm_job;

/* Raises unless the argument is a function written in Lua. */
void gm_job_check_function(lua_State *L, int index);

/* Packs the Lua function at `index` and all values above it. Raises if one cannot be packed. */
void gm_job_pack(lua_State *L, gm_job *job, int index);

/* Runs it on this thread, in a new state that is closed on return. Being interruptible slows
 * Lua code down. */
void gm_job_run(gm_job *job, bool interruptible);

/* Runs it in a state that has loaded the module. Does not raise. */
void gm_job_run_in(lua_State *L, gm_job *job);

/* For a long wait to call now and then. Raises if this thread's job has been interrupted, or the
 * interpreter has had a Ctrl-C. */
void gm_job_let_interrupt(lua_State *L);

/* Pushes true and the results, or nil, the message and "Script". */
int gm_job_push_outcome(lua_State *L, const gm_job *job);

void gm_job_clear(gm_job *job);
