/* Starts a Lua interpreter that loads this very module and serves calls. */
#pragma once

#include "base/child.h"

/* Call it as the module is loaded, while a relative path to it still holds. */
void gm_worker_locate_module(void);

/* `interpreter` may be NULL, for the default. */
gm_kind gm_worker_start(gm_child *child, const char *interpreter, gm_error *error);
