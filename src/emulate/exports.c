/* Every symbol of NVIDIA's driver, so that any program loads and an unsupported call is named. */
#include <string.h>

#include "base/size.h"
#include "emulate/gate.h"
#include "emulate/tables.h"

#define NAME(name) EMU_DEFINE_GATE(name, 0, gm_standin_call)
#include "driver_names.h"
#undef NAME

static const struct {
    const char *symbol;
    emu_function *function;
} exports[] = {
#define NAME(name) {#name, name},
#include "driver_names.h"
};

void (*emu_driver_export(const char *symbol))(void) {
    for (size_t i = 0; i < GM_COUNT(exports); i++) {
        if (strcmp(exports[i].symbol, symbol) == 0) {
            return (void (*)(void))exports[i].function;
        }
    }
    return NULL;
}
