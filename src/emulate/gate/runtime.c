/* libcudart, which only passes each call to libcuda.so.1.
 *
 * `gpumem exec` preloads it into every process, since a program's RPATH would otherwise lead to
 * NVIDIA's. So it needs nothing but libc, and loads the driver on the first call. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulate/gate.h"

#define QUOTE(word) #word
#define NVRTC(major) "libnvrtc.so." QUOTE(major)

static __typeof__(gm_standin_call) *call_driver;

/* The one beside this library, since a process may have changed its LD_LIBRARY_PATH. */
static void load_driver(void) {
    Dl_info self = {.dli_fname = ""};
    dladdr((void *)&call_driver, &self);
    const char *slash = strrchr(self.dli_fname, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibcuda.so.1", slash ? (int)(slash + 1 - self.dli_fname) : 0,
             self.dli_fname);
    void *driver = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *function = driver ? dlsym(driver, "gm_standin_call") : NULL;
    if (function == NULL) {
        fprintf(stderr, "gpumem: the stand-in runtime cannot load its driver: %s\n", dlerror());
        abort();
    }
    memcpy((void *)&call_driver, (void *)&function, sizeof function);
}

static uintptr_t enter(emu_gate *gate, const uintptr_t *words) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    return call_driver(gate, words);
}

#define NAME(name) EMU_DEFINE_GATE(name, EMU_RUNTIME, enter)
#include "runtime_names.h"

/* A program that asks NVRTC for machine code gets PTX, which any driver loads just as well. */
static int ask_nvrtc(const char *name, void *program, void *result) {
    void *library = dlopen(NVRTC(EMU_RUNTIME), RTLD_LAZY | RTLD_NOLOAD);
    int (*function)(void *, void *);
    memcpy((void *)&function, (void *)&(void *){dlsym(library, name)}, sizeof function);
    return function(program, result);
}

EMU_EXPORT int nvrtcGetCUBINSize(void *program, size_t *bytes);
EMU_EXPORT int nvrtcGetCUBIN(void *program, char *code);

int nvrtcGetCUBINSize(void *program, size_t *bytes) {
    return ask_nvrtc("nvrtcGetPTXSize", program, bytes);
}

int nvrtcGetCUBIN(void *program, char *code) {
    return ask_nvrtc("nvrtcGetPTX", program, code);
}

void (*_Atomic gm_standin_on_exit)(void);

/* Python's child processes, for one, end without running the exit handlers. */
EMU_EXPORT void _exit(int status) {
    void (*finish)(void) = atomic_load(&gm_standin_on_exit);
    if (finish) {
        finish();
    }
    for (;;) {
        syscall(SYS_exit_group, status);
    }
}

EMU_EXPORT void _Exit(int status) {
    _exit(status);
}
