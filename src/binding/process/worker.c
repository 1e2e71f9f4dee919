/* gpumem.worker, as its parent sees it. worker_process.c is the other side. */
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/clock.h"
#include "binding/process/channel.h"
#include "binding/process/job.h"
#include "binding/process/worker_start.h"

#define PATIENCE (5 * GM_SECOND) /* how long a process gets to exit by itself */
#define GRACE (GM_SECOND / 2)    /* for one that is interrupted */

enum {
    POLL_MILLISECONDS = 50
};

/* The arguments of `converse`. */
enum {
    WORKER = 1,
    LISTENER,
    FUNCTION
};

typedef struct {
    gm_channel channel; /* first, so that its wait finds the rest */
    gm_child child;
    char *interpreter; /* NULL for the default */
    double timeout;

    /* During a call. Finalizers and the listener run then, and may close the handle. */
    lua_State *caller;
    bool abandoned;
    bool unanswered; /* the process is at work, and must not outlive the call */
    bool late;       /* it has been interrupted, and the deadline is now the end of its grace */
    uint64_t deadline;
    gm_job job;
    gm_parcel received;
} gm_worker;

static void release(void *object) {
    gm_worker *worker = object;
    worker->abandoned = true;
    if (worker->caller == NULL) {
        gm_child_stop(&worker->child, PATIENCE);
        free(worker->interpreter);
        free(worker);
    }
}

static bool may_go_on(gm_worker *worker) {
    gm_job_let_interrupt(worker->caller);
    if (!worker->late && gm_clock_steady() >= worker->deadline) {
        worker->late = true;
        worker->deadline = gm_clock_steady() + GRACE;
        gm_child_interrupt(&worker->child);
    }
    return !worker->abandoned && gm_clock_steady() < worker->deadline;
}

static bool wait_for_socket(gm_channel *channel, short events) {
    gm_worker *worker = (gm_worker *)channel;
    /* Check this first, so that the output of a process that exits meanwhile is still read. A
     * process that it forked may keep its end of the socket open. */
    bool was_running = gm_child_is_running(&worker->child);
    struct pollfd socket = {.fd = channel->socket, .events = events};
    bool ready = poll(&socket, 1, POLL_MILLISECONDS) > 0;
    return may_go_on(worker) && (ready || was_running);
}

static gm_kind ensure_process(gm_worker *worker, gm_error *error) {
    if (!gm_child_is_running(&worker->child)) {
        gm_child_stop(&worker->child, 0);
        GM_TRY(gm_worker_start(&worker->child, worker->interpreter, error));
        worker->channel = (gm_channel){.socket = worker->child.socket, .wait = wait_for_socket};
    }
    return GM_OK;
}

/* If the interruption stopped the call, its error tells where that was. */
static int push_timeout(lua_State *L, gm_worker *worker) {
    gm_child_stop(&worker->child, 0);
    gm_error error;
    gm_error_set(&error, GM_TIMEOUT, "the worker gave no answer in %g s, and was killed",
                 worker->timeout);
    const char *failure = worker->job.failure;
    const char *traceback = failure ? strstr(failure, "\nstack traceback:") : NULL;
    int count = gm_lua_failure(L, &error);
    lua_pushfstring(L, "%s%s", lua_tostring(L, -2), traceback ? traceback : "");
    lua_replace(L, -3);
    return count;
}

static gm_kind explain_silence(gm_worker *worker, gm_error *error) {
    if (worker->channel.overflowed) {
        gm_child_stop(&worker->child, 0);
        return gm_fail(error, GM_OUT_OF_MEMORY,
                       "the host has no room for the worker's answer, so it was killed");
    }
    int status = gm_child_stop(&worker->child, worker->abandoned ? 0 : PATIENCE);
    if (worker->abandoned) {
        return gm_fail(error, GM_CRASHED, "the worker was closed during the call");
    }
    if (status == -1) {
        return gm_fail(error, GM_CRASHED, "the worker ended before it answered");
    }
    if (WIFSIGNALED(status)) {
        return gm_fail(error, GM_CRASHED, "the worker was ended by signal %d (%s)",
                       WTERMSIG(status), strsignal(WTERMSIG(status)));
    }
    return gm_fail(error, GM_CRASHED, "the worker exited with status %d before it answered",
                   WEXITSTATUS(status));
}

static bool send_job(gm_worker *worker) {
    gm_job *job = &worker->job;
    char *name = job->audit ? (char *)gm_audit_device_name(job->audit) : NULL;
    gm_parcel run = {.bytes = {name, name ? strlen(name) + 1 : 0, 0}};
    return gm_channel_send(&worker->channel, GM_MESSAGE_CODE, &(gm_parcel){.bytes = job->code}) &&
           gm_channel_send(&worker->channel, GM_MESSAGE_RUN, &run) &&
           gm_channel_send(&worker->channel, GM_MESSAGE_PATHS, &job->paths) &&
           gm_channel_send(&worker->channel, GM_MESSAGE_ARGUMENTS, &job->arguments);
}

static void take_finding(gm_audit *audit, const gm_parcel *parcel) {
    if (audit && parcel->count == GM_FINDING_KIND_COUNT) {
        gm_findings_omit(gm_audit_findings(audit));
    } else if (audit && parcel->count >= 0 && parcel->count < GM_FINDING_KIND_COUNT) {
        gm_finding finding = {.kind = (gm_finding_kind)parcel->count};
        gm_findings_add(gm_audit_findings(audit), finding, "in a worker, %.*s",
                        (int)parcel->bytes.count, parcel->bytes.items);
    }
}

/* Fills in the job's outcome, and gives the message that ends the answer. */
static gm_message receive_answer(lua_State *L, gm_worker *worker) {
    gm_job *job = &worker->job;
    gm_message message;
    do {
        message = gm_channel_receive(&worker->channel, &job->results);
        if (message == GM_MESSAGE_FINDING) {
            take_finding(job->audit, &job->results);
        } else if (message == GM_MESSAGE_NOTICE && !lua_isnil(L, LISTENER)) {
            lua_pushvalue(L, LISTENER);
            lua_call(L, gm_parcel_unpack(L, &job->results), 0);
        }
    } while ((message == GM_MESSAGE_NOTICE || message == GM_MESSAGE_FINDING) && may_go_on(worker));
    job->succeeded = message == GM_MESSAGE_RESULTS;
    if (message == GM_MESSAGE_FAILURE && job->results.bytes.count > 0) {
        job->failure = strndup(job->results.bytes.items, job->results.bytes.count);
    }
    return job->succeeded || message == GM_MESSAGE_FAILURE
               ? gm_channel_receive(&worker->channel, &worker->received)
               : GM_MESSAGE_NONE;
}

static int converse(lua_State *L) {
    gm_worker *worker = lua_touserdata(L, WORKER);
    worker->job.arguments.leaves_process = true;
    gm_job_pack(L, &worker->job, FUNCTION);
    gm_error error;
    if (ensure_process(worker, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    fflush(stdout); /* both processes write to it */
    worker->deadline = gm_clock_steady() + gm_clock_nanos(worker->timeout);
    worker->late = false;
    worker->unanswered = true;
    gm_message last = send_job(worker) ? receive_answer(L, worker) : GM_MESSAGE_NONE;
    worker->unanswered = false;
    if (worker->late) {
        return push_timeout(L, worker);
    }
    if (last == GM_MESSAGE_POISONED) {
        gm_child_stop(&worker->child, PATIENCE);
    } else if (last != GM_MESSAGE_READY) {
        return gm_lua_result(L, explain_silence(worker, &error), &error);
    }
    return gm_job_push_outcome(L, &worker->job);
}

/* (worker, listener, function, ...): the listener gets what the function gives to `notify`. */
static int call_listening(lua_State *L) {
    gm_lua_push_function(L, converse);
    gm_worker *worker = gm_lua_object(L, WORKER, GM_LUA_WORKER);
    if (worker->caller) {
        return luaL_error(L, "the worker is in the middle of another call");
    }
    /* The handle stays below the call, out of the collector's reach. */
    lua_pushlightuserdata(L, worker);
    lua_rotate(L, 2, 2);
    worker->caller = L;
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    worker->caller = NULL;
    if (worker->unanswered) {
        worker->unanswered = false;
        gm_child_interrupt(&worker->child);
        gm_child_stop(&worker->child, GRACE);
    }
    gm_job_clear(&worker->job);
    gm_parcel_clear(&worker->received);
    if (worker->abandoned) {
        release(worker);
    }
    if (status != LUA_OK) {
        return lua_error(L);
    }
    if (lua_isnil(L, 2)) {
        gm_lua_note_failure_on_top(L);
    }
    return lua_gettop(L) - 1;
}

static int call(lua_State *L) {
    gm_lua_object(L, WORKER, GM_LUA_WORKER);
    gm_job_check_function(L, 2);
    lua_pushnil(L);
    lua_insert(L, LISTENER);
    return call_listening(L);
}

static int new_worker(lua_State *L) {
    static const char *const keys[] = {"timeout", "interpreter", NULL};
    lua_settop(L, 1);
    gm_lua_check_options(L, 1, keys);
    double timeout = gm_lua_option(L, 1, "timeout")
                         ? gm_lua_number(L, lua_gettop(L), "timeout", 0, HUGE_VAL)
                         : HUGE_VAL;
    const char *interpreter = NULL;
    if (gm_lua_option(L, 1, "interpreter")) {
        if (lua_type(L, -1) != LUA_TSTRING || strlen(lua_tostring(L, -1)) != lua_rawlen(L, -1)) {
            return luaL_error(L, "interpreter must be the name or path of a program");
        }
        interpreter = lua_tostring(L, -1);
    }
    gm_handle *handle = gm_lua_new(L, GM_LUA_WORKER, sizeof *handle, 0);
    gm_worker *worker = calloc(1, sizeof *worker);
    handle->object = worker;
    gm_error error;
    if (worker == NULL || (interpreter && (worker->interpreter = strdup(interpreter)) == NULL)) {
        return gm_lua_result(L, gm_fail_host_memory(&error), &error);
    }
    worker->timeout = timeout;
    return gm_lua_top_or_failure(L, ensure_process(worker, &error), &error);
}

static void describe(const gm_handle *handle, char *text, size_t size) {
    const gm_worker *worker = handle->object;
    if (gm_child_is_running(&worker->child)) {
        snprintf(text, size, "process %d", (int)worker->child.pid);
    } else {
        snprintf(text, size, "no process until the next call");
    }
}

void gm_lua_open_worker(lua_State *L) {
    static const gm_lua_function methods[] = {{"call", call, GM_LUA_ANY}, {0}};
    static const gm_lua_type type = {.id = GM_LUA_WORKER,
                                     .name = "gpumem.worker",
                                     .methods = methods,
                                     .release = release,
                                     .describe = describe};
    static const gm_lua_function functions[] = {{"worker", new_worker, 1}, {0}};
    static const gm_lua_function internal[] = {{"call_listening", call_listening, GM_LUA_ANY}, {0}};
    gm_worker_locate_module();
    gm_lua_define(L, &type);
    gm_lua_export(L, GM_LUA_PUBLIC, NULL, functions);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
}
