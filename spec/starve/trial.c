/* The global `trial` of starving_host: runs in forked children whose allocations fail. */
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <lua.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "heap.h"

enum {
    MOST_SURVIVORS = 1024,
    MOST_DESCRIPTORS = 64,
    SECONDS_TO_HANG = 60,
    MILLISECONDS_FOR_THREADS = 2000,
    LEAKED = 10 /* the exit status */
};

typedef struct {
    size_t count;
    void *places[MOST_SURVIVORS];
    int descriptors;
} survivors;

/* Children write it and their parent reads it. */
static struct {
    survivors allowed; /* what a run without refusals keeps for the life of the process */
    heap_stack refusal;
    heap_stack leak;
} * shared;

static enum {
    PARENT,
    REFERENCE,
    STARVED
} role;

static void take_census(survivors *found) {
    found->count = heap_survivors(found->places, MOST_SURVIVORS);
    found->count = found->count < MOST_SURVIVORS ? found->count : MOST_SURVIVORS;
    found->descriptors = 0;
    for (int i = 0; i < MOST_DESCRIPTORS; i++) {
        found->descriptors += fcntl(i, F_GETFD) >= 0;
    }
}

static size_t count_from(const survivors *census, const void *place) {
    size_t count = 0;
    for (size_t i = 0; i < census->count; i++) {
        count += census->places[i] == place;
    }
    return count;
}

static bool has_leaked(void) {
    survivors found;
    take_census(&found);
    heap_stack *leak = &shared->leak;
    leak->count = 0;
    for (size_t i = 0; i < found.count && leak->count < HEAP_FRAMES; i++) {
        if (count_from(&found, found.places[i]) > count_from(&shared->allowed, found.places[i])) {
            leak->frames[leak->count++] = found.places[i];
        }
    }
    return leak->count > 0 || found.descriptors > shared->allowed.descriptors;
}

static bool has_threads(void) {
    struct stat tasks;
    return stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 3;
}

/* At exit, after the Lua state has closed. A thread that was joined may still be letting go. */
static void judge(int status, void *unused) {
    (void)unused;
    if (role == REFERENCE) {
        usleep(has_threads() ? 100 * 1000 : 0);
        take_census(&shared->allowed);
    }
    for (int waited = 0; role == STARVED && has_leaked(); waited++) {
        if (waited == MILLISECONDS_FOR_THREADS || (!has_threads() && has_leaked())) {
            _exit(LEAKED);
        }
        usleep(1000);
    }
    /* Under gcov the rest of the exit takes longer than the run, and is worth it only for C. */
    if (role == STARVED && !heap_refused_gpumem_once()) {
        _exit(status);
    }
}

/* trial.fork(): gives nothing in the child. The parent waits, and gets its exit status, or minus
 * the signal that ended it. No fork handlers run, so gpumem takes the child for its first process.
 */
static int fork_and_wait(lua_State *L) {
    fflush(NULL);
    shared->refusal.count = shared->leak.count = 0;
    pid_t child = _Fork();
    if (child == 0) {
        alarm(SECONDS_TO_HANG);
        return 0;
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        return luaL_error(L, "cannot fork");
    }
    lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
    return 1;
}

/* trial.starve(first, lasting): see heap_starve. With 0, this run says what may survive. */
static int starve(lua_State *L) {
    size_t first = (size_t)luaL_checkinteger(L, 1);
    role = first == 0 ? REFERENCE : STARVED;
    heap_starve(first, lua_toboolean(L, 2), &shared->refusal);
    return 0;
}

static int relent(lua_State *L) {
    lua_pushboolean(L, heap_relent());
    return 1;
}

static void push_places(lua_State *L, void *const *places, size_t count) {
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        Dl_info library;
        if (dladdr(places[i], &library)) {
            lua_pushfstring(L, "%s %I", library.dli_fname,
                            (lua_Integer)((char *)places[i] - 1 - (char *)library.dli_fbase));
            lua_rawseti(L, -2, luaL_len(L, -2) + 1);
        }
    }
}

/* trial.places(): of the last child, the stack of its first refusal and the makers of what it
 * leaked. Each is a list of "FILE OFFSET". */
static int places(lua_State *L) {
    push_places(L, shared->refusal.frames, (size_t)shared->refusal.count);
    push_places(L, shared->leak.frames, (size_t)shared->leak.count);
    return 2;
}

static int watch(lua_State *L) {
    heap_watch(L);
    return 0;
}

void open_trial(lua_State *L);
void open_trial(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"fork", fork_and_wait}, {"watch", watch},   {"starve", starve},
        {"relent", relent},      {"places", places}, {NULL, NULL},
    };
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    on_exit(judge, NULL);
    /* The first use loads the unwinder. */
    backtrace(shared->refusal.frames, 1);
    luaL_newlib(L, functions);
    lua_setglobal(L, "trial");
}
