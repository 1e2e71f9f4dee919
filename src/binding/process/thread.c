/* Implements gpumem.thread. The handle, the state's list and the OS thread each hold a reference.
 * The OS thread is detached, so one that is stuck in C can be abandoned and still cleans up. A
 * thread outlives a collected handle, so that its results do not depend on the collector. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "binding/process/job.h"
#include "binding/process/thread.h"

#define PATIENCE (2 * GM_SECOND) /* how long an interrupted thread gets to end */
#define POLL (GM_SECOND / 20)

typedef struct gm_thread {
    gm_refcount refs;
    struct gm_thread *next; /* in the state's list */
    gm_job job;             /* the OS thread's until `done` */
    gm_audit_entry *entry;  /* likewise: that it runs, or that it failed and was not joined */
    pthread_mutex_t lock;   /* guards `done` */
    pthread_cond_t finished;
    bool done;
} gm_thread;

/* After a join the handle's user value has the outcome, for any further join. */
typedef struct {
    gm_handle handle;
    int outcome_count;
    int unpackers; /* a finalizer may join while the results are being unpacked */
} thread_handle;

static void release(void *object) {
    gm_thread *thread = object;
    if (gm_refcount_release(&thread->refs)) {
        gm_audit_keep(thread->entry);
        gm_job_clear(&thread->job);
        pthread_cond_destroy(&thread->finished);
        pthread_mutex_destroy(&thread->lock);
        free(thread);
    }
}

static gm_thread *new_thread(void) {
    gm_thread *thread = calloc(1, sizeof *thread);
    if (thread) {
        gm_refcount_init(&thread->refs);
        pthread_mutex_init(&thread->lock, NULL);
        gm_clock_init_condition(&thread->finished);
    }
    return thread;
}

static void replace_entry(gm_thread *thread, gm_audit_entry *entry) {
    gm_audit_retract(thread->entry, 0);
    thread->entry = entry;
}

static void *run(void *argument) {
    gm_thread *thread = argument;
    const gm_job *job = &thread->job;
    gm_job_run(&thread->job, true);
    gm_audit_entry *failure = NULL;
    if (thread->entry && !job->succeeded && !job->was_stopped) {
        failure = gm_audit_add(job->audit, GM_AUDIT_FAILED_THREAD, thread->entry->origin,
                               gm_text_of(job->failure ? job->failure : "not enough memory"), 0);
    }
    replace_entry(thread, failure);
    pthread_mutex_lock(&thread->lock);
    thread->done = true;
    pthread_cond_broadcast(&thread->finished);
    pthread_mutex_unlock(&thread->lock);
    release(thread);
    return NULL;
}

/* Whether it has ended by the deadline; 0 does not wait. */
static bool wait_until(gm_thread *thread, uint64_t deadline) {
    struct timespec limit = gm_clock_timespec(deadline);
    pthread_mutex_lock(&thread->lock);
    while (!thread->done && deadline > 0 &&
           pthread_cond_timedwait(&thread->finished, &thread->lock, &limit) == 0) {
    }
    bool done = thread->done;
    pthread_mutex_unlock(&thread->lock);
    return done;
}

static void forget_ended(gm_lua_state *state) {
    for (gm_thread **link = &state->threads; *link;) {
        gm_thread *thread = *link;
        if (wait_until(thread, 0)) {
            *link = thread->next;
            release(thread);
        } else {
            link = &thread->next;
        }
    }
}

void gm_lua_stop_threads(gm_lua_state *state) {
    for (gm_thread *thread = state->threads; thread; thread = thread->next) {
        atomic_store(&thread->job.interrupted, true);
    }
    uint64_t deadline = gm_clock_steady() + PATIENCE;
    while (state->threads) {
        gm_thread *thread = state->threads;
        state->threads = thread->next;
        wait_until(thread, deadline);
        release(thread);
    }
}

static gm_kind launch(gm_lua_state *state, gm_thread *thread, gm_error *error) {
    gm_refcount_retain(&thread->refs);
    pthread_t id;
    int number = pthread_create(&id, NULL, run, thread);
    if (number != 0) {
        gm_refcount_release(&thread->refs);
        replace_entry(thread, NULL);
        return gm_fail_system(error, number, "cannot start a thread");
    }
    pthread_detach(id);
    forget_ended(state);
    gm_refcount_retain(&thread->refs);
    thread->next = state->threads;
    state->threads = thread;
    return GM_OK;
}

static int start(lua_State *L) {
    gm_lua_state *state = gm_lua_state_of(L);
    gm_job_check_function(L, 1);
    if (state->closed) {
        return luaL_error(L, "the Lua state is closing");
    }
    gm_handle *handle = gm_lua_new(L, GM_LUA_THREAD, sizeof(thread_handle), 1);
    lua_insert(L, 1);
    gm_thread *thread = new_thread();
    gm_error error;
    if (thread == NULL) {
        return gm_lua_result(L, gm_fail_host_memory(&error), &error);
    }
    handle->object = thread;
    gm_job_pack(L, &thread->job, 2);
    lua_settop(L, 1);
    if (state->audit) {
        thread->entry =
            gm_audit_add(state->audit, GM_AUDIT_RUNNING_THREAD,
                         gm_text_of(gm_lua_audit_origin(L, state->audit).text), GM_TEXT(""), 0);
    }
    return gm_lua_top_or_failure(L, launch(state, thread, &error), &error);
}

static void await(lua_State *L) {
    while (!wait_until(gm_lua_object(L, 1, GM_LUA_THREAD), gm_clock_steady() + POLL)) {
        gm_job_let_interrupt(L);
    }
}

static void keep_outcome(lua_State *L, thread_handle *self) {
    /* A handle of our own, in case a finalizer closes the script's while values are pushed. */
    gm_handle *own = gm_lua_new(L, GM_LUA_THREAD, sizeof(thread_handle), 1);
    gm_thread *thread = gm_lua_object(L, 1, GM_LUA_THREAD);
    if (self->outcome_count > 0) {
        return;
    }
    gm_refcount_retain(&thread->refs);
    own->object = thread;
    self->unpackers++;
    lua_newtable(L);
    int outcome = lua_gettop(L);
    int count = gm_job_push_outcome(L, &thread->job);
    for (int i = count; i > 0; i--) {
        lua_rawseti(L, outcome, i);
    }
    lua_setiuservalue(L, 1, 1);
    self->outcome_count = count;
    replace_entry(thread, NULL);
    if (--self->unpackers == 0) {
        gm_job_clear(&thread->job);
    }
    gm_lua_close(L, own, GM_LUA_THREAD);
    forget_ended(gm_lua_state_of(L));
}

static int join(lua_State *L) {
    thread_handle *self = gm_lua_handle(L, 1, GM_LUA_THREAD);
    await(L);
    bool is_first = self->outcome_count == 0;
    if (is_first) {
        keep_outcome(L, self);
    }
    luaL_checkstack(L, self->outcome_count + 1, "too many results");
    lua_getiuservalue(L, 1, 1);
    for (int i = 1; i <= self->outcome_count; i++) {
        lua_rawgeti(L, -i, i);
    }
    if (is_first && lua_isnil(L, -self->outcome_count)) {
        gm_lua_note_failure_on_top(L);
    }
    return self->outcome_count;
}

static int close_thread(lua_State *L) {
    gm_handle *handle = gm_lua_handle(L, 1, GM_LUA_THREAD);
    gm_thread *thread = handle->object;
    if (thread) {
        atomic_store(&thread->job.interrupted, true);
        wait_until(thread, gm_clock_steady() + PATIENCE);
        gm_lua_close(L, handle, GM_LUA_THREAD);
        forget_ended(gm_lua_state_of(L));
    }
    lua_pushboolean(L, true);
    return 1;
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    snprintf(text, size, "%s", wait_until(handle->object, 0) ? "finished" : "running");
}

void gm_lua_open_thread(lua_State *L) {
    static const gm_lua_function methods[] = {
        {"join", join, 1}, {"close", close_thread, 1}, {"__close", close_thread, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {.id = GM_LUA_THREAD,
                                     .name = "gpumem.thread",
                                     .methods = methods,
                                     .release = release,
                                     .describe = describe};
    static const gm_lua_function functions[] = {{"thread", start, GM_LUA_ANY}, {0}};
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_PUBLIC, NULL, functions);
}
