/* The code that all of the Lua binding shares. It knows no particular type of handle.
 *
 * Two rules hold wherever C meets Lua:
 * - Any Lua call that allocates may run finalizers, and those may close any handle. So first make
 *   the result's userdata, which starts closed. Then fetch the arguments' objects, and only then
 *   acquire the new object.
 * - Any Lua call may raise. So hold no lock across one, and give C memory to gm_lua_own first. */
#pragma once

#include <gpumem.h>

#include "binding/core/failure.h"
#include "binding/core/garbage.h"
#include "binding/core/handle.h"
#include "binding/core/origin.h"
#include "binding/core/parts.h"
#include "binding/core/values.h"
