#include "binding/process/worker_start.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "binding/core/compat.h"

/* A host that links gpumem in has no module to name, and the worker looks for one as usual. */
#define SCRIPT                                                                                     \
    "local open = package.loadlib('%s', 'luaopen_gpumem') or require\n"                            \
    "open('gpumem')._internal.serve()\n"

static const char *const usual_names[] = {GM_LUA_INTERPRETERS, NULL};

/* As the inside of a Lua string. */
static char module_path[4 * PATH_MAX];

static void locate(void) {
    Dl_info module;
    char path[PATH_MAX];
    if (dladdr(module_path, &module) && realpath(module.dli_fname, path)) {
        for (size_t i = 0; path[i]; i++) {
            snprintf(module_path + 4 * i, 5, "\\x%02x", (unsigned char)path[i]);
        }
    }
}

void gm_worker_locate_module(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, locate);
}

/* Any other host may do anything at all when it is started with a script's name. */
static bool runs_in_standard_interpreter(char path[PATH_MAX]) {
    const char *slash = realpath("/proc/self/exe", path) ? strrchr(path, '/') : NULL;
    for (const char *const *name = usual_names; slash && *name; name++) {
        if (strcmp(slash + 1, *name) == 0) {
            return true;
        }
    }
    return false;
}

gm_kind gm_worker_start(gm_child *child, const char *interpreter, gm_error *error) {
    char script[sizeof SCRIPT + sizeof module_path];
    snprintf(script, sizeof script, SCRIPT, module_path);
    const char *chosen = getenv("GPUMEM_INTERPRETER");
    if (interpreter || (chosen && *chosen)) {
        return gm_child_start(child, interpreter ? interpreter : chosen, script, error);
    }
    char own[PATH_MAX];
    if (runs_in_standard_interpreter(own)) {
        return gm_child_start(child, own, script, error);
    }
    gm_kind kind = gm_child_start(child, usual_names[0], script, error);
    for (const char *const *name = usual_names + 1; kind != GM_OK && *name; name++) {
        kind = gm_child_start(child, *name, script, &(gm_error){0});
    }
    if (kind != GM_OK) {
        gm_error_append(error, "; name a " GM_LUA_NAME " interpreter in the worker's options or in "
                               "GPUMEM_INTERPRETER");
    }
    return kind;
}
