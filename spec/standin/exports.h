/* Every symbol that the stand-in exports. */
#pragma once

#include "calls.h"

#define STANDIN_EXPORT(name, symbol, version, parameters, arguments)                               \
    __attribute__((visibility("default"))) gm_cu_result symbol parameters;
GM_DRIVER_CALLS(STANDIN_EXPORT)
STANDIN_CALLS(STANDIN_EXPORT)
#undef STANDIN_EXPORT
