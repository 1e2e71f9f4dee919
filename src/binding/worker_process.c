/* The inside of a worker: it answers calls until its parent closes it or ends. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "binding/channel.h"
#include "binding/job.h"

#define PATIENCE (2 * GM_SECOND) /* for an idle orphan to flush its files and exit */

static gm_channel parent = {.socket = GM_CHILD_SOCKET};
static atomic_bool serving;
static atomic_bool busy;

/* Guards sending. A thread that a call left running must not speak between calls. */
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

static bool start_watching(void) {
    bool has_descriptor = fcntl(GM_CHILD_PARENT, F_SETFD, FD_CLOEXEC) == 0;
    pthread_t thread;
    return pthread_create(&thread, NULL, watch_parent, has_descriptor ? &parent : NULL) == 0 &&
           pthread_detach(thread) == 0;
}

static bool receive_job(gm_job *job) {
    gm_parcel code = {0};
    bool has_code = gm_channel_receive(&parent, &code) == GM_MESSAGE_CODE;
    job->code = code.bytes;
    return has_code && gm_channel_receive(&parent, &job->paths) == GM_MESSAGE_PATHS &&
           gm_channel_receive(&parent, &job->arguments) == GM_MESSAGE_ARGUMENTS;
}

static bool send_answer(gm_job *job, bool poisoned) {
    gm_parcel failure = {.bytes = {job->failure, job->failure ? strlen(job->failure) : 0, 0}};
    fflush(stdout);
    pthread_mutex_lock(&lock);
    atomic_store(&busy, false);
    bool sent = job->succeeded ? gm_channel_send(&parent, GM_MESSAGE_RESULTS, &job->results)
                               : gm_channel_send(&parent, GM_MESSAGE_FAILURE, &failure);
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
    if (!start_watching()) {
        return luaL_error(L, "the worker cannot start a thread");
    }
    for (bool answered = true; answered;) {
        gm_job job = {.results.leaves_process = true};
        answered = receive_job(&job);
        if (answered) {
            atomic_store(&busy, true);
            gm_job_run_in(L, &job);
            answered = send_answer(&job, gm_device_any_poisoned());
        }
        gm_job_clear(&job);
    }
    return 0;
}

static int pack_notice(lua_State *L) {
    gm_parcel_pack(L, lua_touserdata(L, 1), 2, "argument");
    return 0;
}

/* Gives its arguments to the listener of the call in progress, from any Lua state of a worker. */
static int notify(lua_State *L) {
    gm_parcel notice = {.leaves_process = true};
    gm_lua_push_function(L, pack_notice);
    lua_pushlightuserdata(L, &notice);
    lua_rotate(L, 1, 2);
    int status = lua_pcall(L, lua_gettop(L) - 1, 0, 0);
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
    static const luaL_Reg internal[] = {{"serve", serve}, {"notify", notify}, {NULL, NULL}};
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
}
