/* The inside of a worker: it answers calls until its parent closes it or ends. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/process.h"
#include "binding/process/channel.h"
#include "binding/process/job.h"
#include "device/registry.h"

#define PATIENCE (2 * GM_SECOND) /* for an idle orphan to flush its files and exit */

static gm_channel parent = {.socket = GM_CHILD_SOCKET};
static atomic_bool serving;
static atomic_bool busy;
static atomic_bool interrupted;
static gm_job *_Atomic innermost;

/* Guards sending. A thread that a call left running must not send between calls. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* A thread of its own, because the main one may be stuck. PR_SET_PDEATHSIG would fire as soon as
 * the thread that started us ended, and the socket alone stays open in a fork of the parent. */
static void *watch_parent(void *has_descriptor) {
    struct pollfd signs[] = {{.fd = GM_CHILD_SOCKET}, {.fd = GM_CHILD_PARENT, .events = POLLIN}};
    while (poll(signs, has_descriptor ? 2 : 1, -1) <= 0) {
    }
    if (!atomic_load(&busy)) {
        gm_clock_sleep(PATIENCE);
    }
    kill(0, SIGKILL);
    return NULL;
}

static void raise_interrupt(lua_State *L, lua_Debug *where) {
    (void)where;
    lua_sethook(L, NULL, 0, 0);
    luaL_error(L, "interrupted!");
}

/* The parent's way to let a call close what it has open, before it is killed. */
static void on_interrupt(int number) {
    (void)number;
    atomic_store(&interrupted, true);
    gm_job *job = atomic_load(&innermost);
    lua_State *L = job ? atomic_load(&job->state) : NULL;
    if (L) {
        lua_sethook(L, raise_interrupt, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
    }
}

/* Whether a Ctrl-C or a timeout may be what an error is. The standard interpreter has a handler
 * for Ctrl-C while it runs a script, and drops it when the signal comes. */
static int may_be_interrupted(lua_State *L) {
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    lua_pushboolean(L, action.sa_handler == SIG_DFL || atomic_load(&interrupted));
    return 1;
}

static bool start_watching(void) {
    bool has_descriptor = fcntl(GM_CHILD_PARENT, F_SETFD, FD_CLOEXEC) == 0;
    return gm_thread_start_without_signals(watch_parent, has_descriptor ? &parent : NULL) == 0;
}

/* A call from a scenario gets an audit, whose findings go back with the answer. */
static bool receive_run(gm_job *job) {
    gm_parcel run = {0};
    bool received = gm_channel_receive(&parent, &run) == GM_MESSAGE_RUN;
    if (received && run.bytes.count > 0) {
        job->audit = gm_audit_create("", NULL);
        received = job->audit != NULL;
    }
    if (job->audit) {
        gm_audit_set_device_name(job->audit, run.bytes.items);
    }
    gm_parcel_clear(&run);
    return received;
}

static bool receive_job(gm_job *job) {
    gm_parcel code = {0};
    bool has_code = gm_channel_receive(&parent, &code) == GM_MESSAGE_CODE;
    job->code = code.bytes;
    return has_code && receive_run(job) &&
           gm_channel_receive(&parent, &job->paths) == GM_MESSAGE_PATHS &&
           gm_channel_receive(&parent, &job->arguments) == GM_MESSAGE_ARGUMENTS;
}

/* The caller holds the lock. */
static bool send_findings(gm_audit *audit) {
    gm_audit_settle(audit);
    gm_audit_close(audit);
    uint64_t omitted;
    size_t count = gm_findings_count(gm_audit_findings(audit), &omitted);
    bool sent = true;
    for (size_t i = 0; i < count && sent; i++) {
        gm_finding *finding = gm_findings_copy(gm_audit_findings(audit), i);
        if (finding == NULL) {
            return false;
        }
        size_t prefix = strlen(gm_finding_name(finding->kind)) + strlen(": ");
        gm_parcel text = {
            .bytes = {(char *)finding->message.data + prefix, finding->message.length - prefix, 0},
            .count = (int)finding->kind};
        sent = gm_channel_send(&parent, GM_MESSAGE_FINDING, &text);
        free(finding);
    }
    /* A finding of no kind says that there may be more. */
    return sent && (omitted == 0 || gm_channel_send(&parent, GM_MESSAGE_FINDING,
                                                    &(gm_parcel){.count = GM_FINDING_KIND_COUNT}));
}

static bool send_answer(gm_job *job, bool poisoned) {
    gm_parcel failure = {.bytes = {job->failure, job->failure ? strlen(job->failure) : 0, 0}};
    fflush(stdout);
    pthread_mutex_lock(&lock);
    atomic_store(&busy, false);
    bool sent = job->audit == NULL || send_findings(job->audit);
    sent = sent && (job->succeeded ? gm_channel_send(&parent, GM_MESSAGE_RESULTS, &job->results)
                                   : gm_channel_send(&parent, GM_MESSAGE_FAILURE, &failure));
    sent = sent && gm_channel_send(&parent, poisoned ? GM_MESSAGE_POISONED : GM_MESSAGE_READY,
                                   &(gm_parcel){0});
    pthread_mutex_unlock(&lock);
    return sent;
}

static int serve(lua_State *L) {
    struct stat socket;
    if (fstat(GM_CHILD_SOCKET, &socket) != 0 || !S_ISSOCK(socket.st_mode) ||
        atomic_exchange(&serving, true)) {
        return luaL_error(L, "only gpumem.worker can start a worker");
    }
    fcntl(GM_CHILD_SOCKET, F_SETFD, FD_CLOEXEC);
    close(GM_CHILD_SCRIPT);
    signal(SIGTTOU, SIG_IGN); /* to a terminal we are in the background, yet may print */
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    if (!start_watching()) {
        return luaL_error(L, "the worker cannot start a thread");
    }
    for (bool answered = true; answered;) {
        gm_job job = {.results.leaves_process = true};
        answered = receive_job(&job);
        if (answered) {
            atomic_store(&busy, true);
            atomic_store(&innermost, &job);
            gm_job_run_in(L, &job);
            atomic_store(&innermost, NULL);
            answered = send_answer(&job, gm_device_any_poisoned());
        }
        gm_job_clear(&job);
    }
    return 0;
}

static int run_nested(lua_State *L) {
    gm_job *job = lua_touserdata(L, 1);
    gm_job_pack(L, job, 2);
    gm_job *outer = atomic_exchange(&innermost, job);
    gm_job_run(job, false);
    atomic_store(&innermost, outer);
    return gm_job_push_outcome(L, job);
}

/* Calls `function` with `data` in front of the arguments, and gives lua_pcall's status. */
static int call_with(lua_State *L, lua_CFunction function, void *data) {
    gm_lua_push_function(L, function);
    lua_pushlightuserdata(L, data);
    lua_rotate(L, 1, 2);
    return lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
}

/* Like a thread and its join, but on this thread and at full speed. */
static int in_new_state(lua_State *L) {
    gm_job_check_function(L, 1);
    gm_job job = {0};
    int status = call_with(L, run_nested, &job);
    gm_job_clear(&job);
    return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int pack_notice(lua_State *L) {
    gm_parcel_pack(L, lua_touserdata(L, 1), 2, "argument");
    return 0;
}

/* Gives its arguments to the listener of the call in progress, from any Lua state of a worker. */
static int notify(lua_State *L) {
    gm_parcel notice = {.leaves_process = true};
    int status = call_with(L, pack_notice, &notice);
    fflush(stdout);
    pthread_mutex_lock(&lock);
    if (status == LUA_OK && atomic_load(&busy)) {
        gm_channel_send(&parent, GM_MESSAGE_NOTICE, &notice);
    }
    pthread_mutex_unlock(&lock);
    gm_parcel_clear(&notice);
    return status == LUA_OK ? 0 : lua_error(L);
}

void gm_lua_open_worker_process(lua_State *L) {
    static const gm_lua_function internal[] = {
        {"serve", serve, GM_LUA_ANY},
        {"in_new_state", in_new_state, GM_LUA_ANY},
        {"notify", notify, GM_LUA_ANY},
        {"may_be_interrupted", may_be_interrupted, GM_LUA_ANY},
        {0}};
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
}
