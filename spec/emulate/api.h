/* The calls of the driver and of CUDA 13's runtime, declared from the stand-in's own rows. */
#pragma once

#include "driver/calls.h"
#include "emulate/types.h"

#define PLAIN(name, symbol, version, parameters, arguments) gm_cu_result symbol parameters;
GM_DRIVER_CALLS(PLAIN)

#define CALL(name, suffix, version, parameters, ...) gm_cu_result name##suffix parameters;
#define ANYTIME CALL
#include "emulate/driver_calls.h"
#undef CALL
#undef ANYTIME

#define CALL(name, parameters, ...) gm_cu_result name parameters;
#define ANYTIME(type, name, parameters, ...) type name parameters;
#define ONLY(major, ...) ONLY_##major(__VA_ARGS__)
#define ONLY_12(...)
#define ONLY_13 CALL
#include "emulate/runtime_calls.h"
