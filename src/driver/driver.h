/* The table through which all code reaches a device. NVIDIA's library or the software driver
 * fills it; its users cannot tell which. */
#pragma once

#include "base/status.h"
#include "driver/calls.h"

typedef enum {
    GM_FEATURE_NONE,
    GM_FEATURE_VIRTUAL_MEMORY,
    GM_FEATURE_MEMORY_POOLS,
    GM_FEATURE_COUNT
} gm_feature;

#define GM_DRIVER_FIELD(name, symbol, version, parameters, arguments)                              \
    gm_cu_result(*name) parameters;
typedef struct {
    GM_DRIVER_CALLS(GM_DRIVER_FIELD)
    bool lacks[GM_FEATURE_COUNT]; /* some call of that feature */

    /* Only our stand-in for NVIDIA's library has this. It gives the simulator that the process's
     * other CUDA code uses, or NULL if that is not to be shared. */
    struct gm_sim *(*shared_simulator)(void);
} gm_driver;
#undef GM_DRIVER_FIELD

#define GM_DRIVER_ID(name, ...) GM_CALL_##name,
typedef enum {
    GM_DRIVER_CALLS(GM_DRIVER_ID) GM_CALL_COUNT
} gm_call;
#undef GM_DRIVER_ID

const char *gm_call_name(gm_call call);

/* Takes the name with or without its version suffix. GM_CALL_COUNT if there is no such call. */
gm_call gm_call_named(const char *name);

/* "OUT_OF_MEMORY". The names are our own because a stub library has none to give. */
const char *gm_cu_error_name(gm_cu_result code);

/* Takes the name with or without CUDA_ERROR_ in front. GM_CU_SUCCESS if there is no such error. */
gm_cu_result gm_cu_error_named(const char *name);

bool gm_cu_is_sticky(gm_cu_result code);

/* What a user can do about that failure; NULL if nothing is known. */
const char *gm_cu_advice(gm_call call, gm_cu_result code);

/* Describes a failed call, and gives OutOfMemory, Poisoned or Driver. A context that someone has
 * destroyed counts as poisoned, since all that was in it is lost. */
gm_kind gm_cu_fail(gm_error *error, gm_call call, gm_cu_result code);

/* Fills the table from the library at `path`, which stays loaded. Unsupported if there is no such
 * library; Driver if it cannot be loaded or lacks a call that is not optional. */
gm_kind gm_driver_load(const char *path, gm_driver *driver, gm_error *error);

/* NVIDIA's driver, loaded and initialized on the first call. Unsupported means that the machine
 * has no driver or no GPU; any other failure, that its driver is broken. */
gm_kind gm_driver_cuda(const gm_driver **driver, gm_error *error);
