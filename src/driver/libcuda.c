/* Loads NVIDIA's driver. Symbols come from dlsym rather than cuGetProcAddress, whose answers change
 * their signatures with the version asked for. */
#include "driver/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

enum {
    OLDEST_VERSION = 12000 /* driver 525 */
};

#define SYMBOL(name, symbol, ...) {#symbol, offsetof(gm_driver, name)},
static const struct {
    const char *name;
    size_t offset;
} symbols[] = {GM_DRIVER_CALLS(SYMBOL)};

#define OPTIONAL(name, feature) [GM_CALL_##name] = {true, GM_FEATURE_##feature},
static const struct {
    bool is_optional;
    gm_feature feature;
} needs[GM_CALL_COUNT] = {GM_OPTIONAL_CALLS(OPTIONAL)};

/* It stands in for a call of any signature, which the C calling conventions of Linux allow. */
static gm_cu_result not_supported(void) {
    return GM_CU_NOT_SUPPORTED;
}

static gm_kind explain_dlopen(const char *path, gm_error *error) {
    const char *why = dlerror();
    /* dlerror has only words. They start with another name if it is a dependency that is missing,
     * and end otherwise if the file is there but damaged or for another architecture. */
    size_t length = strlen(path);
    if (strncmp(why, path, length) == 0 && why[length] == ':' && strstr(why, strerror(ENOENT))) {
        return gm_fail(error, GM_UNSUPPORTED, "no NVIDIA driver is installed (%s)", why);
    }
    return gm_fail(error, GM_DRIVER, "the NVIDIA driver cannot be loaded: %s", why);
}

gm_kind gm_driver_load(const char *path, gm_driver *driver, gm_error *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return explain_dlopen(path, error);
    }
    *driver = (gm_driver){0};
    memcpy((void *)&driver->shared_simulator,
           (void *)&(void *){dlsym(library, "gm_standin_simulator")}, sizeof(void *));
    for (gm_call call = 0; call < GM_CALL_COUNT; call++) {
        void *function = dlsym(library, symbols[call].name);
        char *field = (char *)driver + symbols[call].offset;
        if (function) {
            memcpy(field, &function, sizeof function);
        } else if (needs[call].is_optional) {
            memcpy(field, &(gm_cu_result(*)(void)){not_supported}, sizeof function);
            driver->lacks[needs[call].feature] = true;
        } else {
            dlclose(library);
            return gm_fail(error, GM_DRIVER, "%s has no %s; gpumem needs driver 525 or later", path,
                           symbols[call].name);
        }
    }
    return GM_OK;
}

static gm_kind start(gm_driver *driver, gm_error *error) {
    GM_TRY(gm_driver_load("libcuda.so.1", driver, error));
    gm_cu_result code = driver->cuInit(0);
    if (code == GM_CU_NO_DEVICE) {
        return gm_fail(error, GM_UNSUPPORTED, "the NVIDIA driver sees no GPU");
    }
    if (code != GM_CU_SUCCESS) {
        return gm_cu_fail(error, GM_CALL_cuInit, code);
    }
    int version = 0;
    code = driver->cuDriverGetVersion(&version);
    if (code != GM_CU_SUCCESS) {
        return gm_cu_fail(error, GM_CALL_cuDriverGetVersion, code);
    }
    if (version < OLDEST_VERSION) {
        return gm_fail(error, GM_DRIVER,
                       "the NVIDIA driver supports CUDA %d.%d; gpumem needs 12.0 (driver 525)",
                       version / 1000, version % 1000 / 10);
    }
    return GM_OK;
}

static gm_driver cuda;
static gm_error cuda_failure;

static void start_once(void) {
    start(&cuda, &cuda_failure);
}

gm_kind gm_driver_cuda(const gm_driver **driver, gm_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
    if (cuda_failure.kind != GM_OK) {
        *error = cuda_failure;
        return error->kind;
    }
    *driver = &cuda;
    return GM_OK;
}
