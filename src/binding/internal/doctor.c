/* gpumem._internal.doctor: the facts that `gpumem doctor` puts into words. None of these opens a
 * context but `ask`, which is for a worker of its own. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "binding/cache.h"
#include "device/registry.h"
#include "driver/nvrtc.h"
#include "probe/probe.h"

/* Sets `path` to the file that holds the function at `*function`, with links followed. */
static void set_library(lua_State *L, const void *function) {
    void *address;
    memcpy((void *)&address, function, sizeof address);
    Dl_info place;
    char path[PATH_MAX];
    if (dladdr(address, &place) && realpath(place.dli_fname, path)) {
        gm_lua_set_string(L, "path", path);
    }
}

/* 0 if the driver is too old to know the attribute. */
static uint64_t attribute(const gm_driver *driver, gm_cu_device device,
                          gm_cu_device_attribute which) {
    int value = 0;
    return driver->cuDeviceGetAttribute(&value, which, device) == GM_CU_SUCCESS ? (uint64_t)value
                                                                                : 0;
}

static void push_gpu(lua_State *L, const gm_driver *driver, int ordinal) {
    const struct {
        const char *key;
        gm_cu_device_attribute attribute;
        bool is_lacking;
    } flags[] = {
        {"virtual_memory", GM_CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
         driver->lacks[GM_FEATURE_VIRTUAL_MEMORY]},
        {"memory_pools", GM_CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
         driver->lacks[GM_FEATURE_MEMORY_POOLS]},
        {"mps", GM_CU_DEVICE_ATTRIBUTE_MPS_ENABLED, false},
    };
    gm_cu_device device = ordinal;
    char name[256] = "unknown";
    size_t total_bytes = 0;
    /* A GPU that answers none of this is still listed, and trying it out says what is wrong. */
    driver->cuDeviceGet(&device, ordinal);
    driver->cuDeviceGetName(name, (int)sizeof name - 1, device);
    driver->cuDeviceTotalMem(&total_bytes, device);
    lua_newtable(L);
    gm_lua_set_string(L, "name", name);
    gm_lua_set_integer(L, "total_bytes", total_bytes);
    gm_lua_set_integer(
        L, "capability",
        10 * attribute(driver, device, GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
            attribute(driver, device, GM_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    uint64_t mode = attribute(driver, device, GM_CU_DEVICE_ATTRIBUTE_COMPUTE_MODE);
    gm_lua_set_boolean(L, "exclusive", mode == GM_CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
    gm_lua_set_boolean(L, "prohibited", mode == GM_CU_COMPUTEMODE_PROHIBITED);
    for (size_t i = 0; i < GM_COUNT(flags); i++) {
        gm_lua_set_boolean(L, flags[i].key,
                           !flags[i].is_lacking &&
                               attribute(driver, device, flags[i].attribute) != 0);
    }
}

static int describe_driver(lua_State *L) {
    const gm_driver *driver = NULL;
    gm_error error;
    int count = 0;
    int version = 0;
    if (gm_driver_cuda(&driver, &error) != GM_OK || gm_device_count_gpus(&count, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    driver->cuDriverGetVersion(&version);
    lua_newtable(L);
    set_library(L, (const void *)&driver->cuInit);
    gm_lua_set_integer(L, "version", (uint64_t)version);
    lua_createtable(L, count, 0);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        push_gpu(L, driver, ordinal);
        lua_rawseti(L, -2, ordinal + 1);
    }
    lua_setfield(L, -2, "gpus");
    return 1;
}

/* (driver version, capability): the NVRTC that such a device would compile with. */
static int describe_nvrtc(lua_State *L) {
    int driver_version = (int)gm_lua_integer(L, 1, "the driver's version", 0, INT_MAX);
    int capability = (int)gm_lua_integer(L, 2, "the capability", 0, INT_MAX);
    const gm_nvrtc *nvrtc = NULL;
    gm_error error;
    if (gm_nvrtc_load(driver_version, capability, &nvrtc, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_newtable(L);
    set_library(L, (const void *)&nvrtc->nvrtcVersion);
    gm_lua_set_integer(L, "major", (uint64_t)nvrtc->major);
    gm_lua_set_integer(L, "minor", (uint64_t)nvrtc->minor);
    if (nvrtc->header_folders.count > 0) {
        gm_lua_set_string(L, "headers", nvrtc->header_folders.items[0]);
    }
    return 1;
}

static int cache_path(lua_State *L) {
    gm_lua_push_default_cache_path(L);
    return 1;
}

static int list_questions(lua_State *L) {
    lua_newtable(L);
    const gm_question *question;
    for (size_t i = 0; (question = gm_question_at(i)); i++) {
        lua_newtable(L);
        gm_lua_set_string(L, "name", question->name);
        gm_lua_set_string(L, "question", question->text);
        gm_lua_set_boolean(L, "relied_on", question->is_relied_on);
        gm_lua_set_boolean(L, "faults", question->faults);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

/* (position in the list, backend, ordinal) */
static int ask(lua_State *L) {
    static const char *const backends[] = {
        [GM_BACKEND_CUDA] = "cuda", [GM_BACKEND_CPU] = "cpu", [GM_BACKEND_SIM] = "sim", NULL};
    const gm_question *question =
        gm_question_at((size_t)gm_lua_integer(L, 1, "the question", 1, INT_MAX) - 1);
    luaL_argcheck(L, question, 1, "there is no such question");
    gm_backend backend = (gm_backend)luaL_checkoption(L, 2, NULL, backends);
    int ordinal = (int)gm_lua_integer(L, 3, "the ordinal", 0, INT_MAX - 1);
    gm_answer answer;
    gm_error error;
    if (gm_question_ask(question, backend, ordinal, &answer, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    lua_pushstring(L, answer.text);
    return 1;
}

void gm_lua_open_doctor(lua_State *L) {
    static const gm_lua_function functions[] = {
        {"driver", describe_driver, GM_LUA_ANY},
        {"nvrtc", describe_nvrtc, GM_LUA_ANY},
        {"cache_path", cache_path, GM_LUA_ANY},
        {"questions", list_questions, GM_LUA_ANY},
        {"ask", ask, GM_LUA_ANY},
        {0},
    };
    gm_lua_export(L, GM_LUA_INTERNAL, "doctor", functions);
}
