/* gpumem.simulator, and the methods that only a simulated device answers. */
#include <math.h>

#include "base/size.h"
#include "binding/device.h"
#include "device/registry.h"

#define LARGEST_CARD (16384 * GM_GIB)

/* Of the host, for one that has done some work. What its resources reserve is counted apart. */
#define SIMULATOR_BYTES (256 * GM_KIB)

static int open_device(lua_State *L, gm_sim_options options) {
    gm_lua_garbage *garbage = &gm_lua_state_of(L)->garbage;
    garbage->simulator_bytes += SIMULATOR_BYTES;
    if (gm_lua_count_request(garbage)) {
        gm_lua_collect_if_due(L, garbage, GM_SIZE_MAX);
    }
    gm_handle *handle = gm_lua_new(L, GM_LUA_DEVICE, sizeof *handle, 0);
    gm_device *device = NULL;
    gm_error error;
    gm_kind kind = gm_device_open_software(&options, &device, &error);
    handle->object = device;
    return gm_lua_top_or_failure(L, kind, &error);
}

static int open_simulator(lua_State *L, bool virtual_memory) {
    static const char *const keys[] = {"seed", "gpus", "memory", "strict", "recoverable", NULL};
    gm_lua_check_options(L, 1, keys);
    gm_sim_options options = gm_simulator_defaults();
    options.seed = (uint64_t)gm_lua_integer_option(L, 1, "seed", LUA_MININTEGER, 0);
    options.memory = gm_lua_size_option(L, 1, "memory", options.memory);
    options.strict = gm_lua_boolean_option(L, 1, "strict", options.strict);
    options.recoverable = gm_lua_boolean_option(L, 1, "recoverable", options.recoverable);
    options.virtual_memory = virtual_memory;
    lua_Integer cards = gm_lua_integer_option(L, 1, "gpus", 0, 1);
    gm_error error;
    if (cards == 0 || cards > GM_SIM_MOST_CARDS) {
        gm_error_set(&error, GM_INVALID_ARGUMENT, "a simulator has from 1 to %d GPUs, not %lld",
                     GM_SIM_MOST_CARDS, (long long)cards);
        return gm_lua_failure(L, &error);
    }
    options.cards = (int)cards;
    if (options.memory == 0 || options.memory > LARGEST_CARD) {
        gm_error_set(&error, GM_INVALID_ARGUMENT, "a simulated card has from 1 B to %s, not %s",
                     GM_SIZE(LARGEST_CARD), GM_SIZE(options.memory));
        return gm_lua_failure(L, &error);
    }
    return open_device(L, options);
}

static int new_simulator(lua_State *L) {
    return open_simulator(L, true);
}

/* For specs. ("cpu") gives a cpu device that ends with its last handle, and (options) a simulator
 * without virtual memory management. */
static int new_test_device(lua_State *L) {
    return lua_isstring(L, 1) ? open_device(L, gm_cpu_defaults()) : open_simulator(L, false);
}

static gm_kind check_is_simulator(const gm_device *device, gm_error *error) {
    if (!gm_observer_is_checking(device)) {
        return gm_fail(error, GM_UNSUPPORTED, "only a simulator can do this, and the device is %s",
                       gm_backend_name(device->backend));
    }
    return GM_OK;
}

/* NULL if it is not set. The string stays on the stack. */
static const char *name_option(lua_State *L, const char *key) {
    if (!gm_lua_option(L, 2, key)) {
        return NULL;
    }
    if (lua_type(L, -1) != LUA_TSTRING) {
        luaL_error(L, "%s must be a name, not a %s", key, luaL_typename(L, -1));
    }
    return lua_tostring(L, -1);
}

static uint64_t times_option(lua_State *L) {
    bool forever = gm_lua_option(L, 2, "times") && lua_type(L, -1) == LUA_TNUMBER &&
                   lua_tonumber(L, -1) == HUGE_VAL;
    return forever ? UINT64_MAX : (uint64_t)gm_lua_integer_option(L, 2, "times", 0, 1);
}

static gm_sim_injection injection_at(lua_State *L) {
    static const char *const keys[] = {"call", "after", "times", "error", NULL};
    luaL_checktype(L, 2, LUA_TTABLE);
    gm_lua_check_options(L, 2, keys);
    const char *call = name_option(L, "call");
    const char *error = name_option(L, "error");
    gm_sim_injection injection = {
        .call = call ? gm_call_named(call) : GM_CALL_COUNT,
        .error = error ? gm_cu_error_named(error) : GM_CU_OUT_OF_MEMORY,
        .after = (uint64_t)gm_lua_integer_option(L, 2, "after", 0, 0),
        .times = times_option(L),
    };
    if (call && injection.call == GM_CALL_COUNT) {
        luaL_error(L, "gpumem makes no driver call named '%s'; see sim:calls()", call);
    }
    if (injection.error == GM_CU_SUCCESS) {
        luaL_error(L, "no driver error is named '%s'; try OUT_OF_MEMORY or ILLEGAL_ADDRESS", error);
    }
    return injection;
}

static int inject(lua_State *L) {
    gm_lua_device(L, 1);
    gm_sim_injection injection = injection_at(L);
    gm_error error;
    const gm_device *device = gm_lua_device(L, 1);
    gm_kind kind = check_is_simulator(device, &error);
    if (kind == GM_OK && !gm_observer_inject(device, injection)) {
        kind = gm_fail_host_memory(&error);
    }
    return gm_lua_result(L, kind, &error);
}

static int calls(lua_State *L) {
    gm_error error;
    const gm_device *device = gm_lua_device(L, 1);
    if (check_is_simulator(device, &error) != GM_OK) {
        return gm_lua_failure(L, &error);
    }
    uint64_t counts[GM_CALL_COUNT];
    gm_observer_count_calls(device, counts);
    lua_newtable(L);
    for (gm_call call = 0; call < GM_CALL_COUNT; call++) {
        if (counts[call] > 0) {
            gm_lua_set_integer(L, gm_call_name(call), counts[call]);
        }
    }
    return 1;
}

void gm_lua_open_simulator(lua_State *L) {
    static const gm_lua_function device_methods[] = {
        {"inject", inject, 2}, {"calls", calls, 1}, {0}};
    static const gm_lua_function functions[] = {{"simulator", new_simulator, 1}, {0}};
    static const gm_lua_function internal[] = {{"test_device", new_test_device, 1}, {0}};
    gm_lua_export(L, GM_LUA_PUBLIC, NULL, functions);
    gm_lua_export(L, GM_LUA_INTERNAL, NULL, internal);
    gm_lua_add_methods(L, GM_LUA_DEVICE, device_methods);
}
