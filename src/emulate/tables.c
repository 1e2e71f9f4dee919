/* Makes a function and a table's entry of each row. */
#include "emulate/tables.h"

#include "base/size.h"
#include "emulate/emulate.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Shorthand for the rows. */
#define AT(pointer) ((gm_cu_ptr)(uintptr_t)(pointer))
#define OK GM_CU_SUCCESS
#define ANSWER gm_sim_answer
#define THEN(first, second) ((result = (first)) != OK ? result : (second))
#define KERNEL(...) (&(emu_kernel_node){__VA_ARGS__})
#define SHARED(bytes) ((unsigned)gm_min(bytes, UINT32_MAX))

#define DEFINE(type, name, parameters, ...)                                                        \
    static type name parameters {                                                                  \
        __attribute__((unused)) gm_cu_result result;                                               \
        return __VA_ARGS__;                                                                        \
    }

#define CALL(name, suffix, version, parameters, ...)                                               \
    DEFINE(gm_cu_result, call_##name##suffix, parameters, __VA_ARGS__)
#define ANYTIME CALL
#include "emulate/driver_calls.h"
#undef CALL
#undef ANYTIME

#define CALL(name, ...) ONLY(0, name, __VA_ARGS__)
#define ONLY(major, name, parameters, ...)                                                         \
    DEFINE(gm_cu_result, call_##name##major, parameters, __VA_ARGS__)
#define ANYTIME(type, name, parameters, ...) DEFINE(type, call_##name, parameters, __VA_ARGS__)
#include "emulate/runtime_calls.h"
#undef CALL
#undef ONLY
#undef ANYTIME

#define ROW(name, symbol, version, is_anytime, function)                                           \
    {name, symbol, version, is_anytime, (void (*)(void))(function)},

const emu_call emu_driver_calls[] = {
#define CALL(name, suffix, version, ...)                                                           \
    ROW(#name, #name #suffix, version, false, call_##name##suffix)
#define ANYTIME(name, suffix, version, ...)                                                        \
    ROW(#name, #name #suffix, version, true, call_##name##suffix)
#include "emulate/driver_calls.h"
#undef CALL
#undef ANYTIME
#define PLAIN(name, symbol, version, ...) ROW(#name, #symbol, version, false, gm_sim_api_##name)
    GM_DRIVER_CALLS(PLAIN){0}};

const emu_call emu_runtime_calls[] = {
#define CALL(name, ...) ONLY(0, name, __VA_ARGS__)
#define ONLY(major, name, ...) ROW(#name, #name, major, false, call_##name##major)
#define ANYTIME(type, name, ...) ROW(#name, #name, 0, true, call_##name)
#include "emulate/runtime_calls.h"
    {0}};
