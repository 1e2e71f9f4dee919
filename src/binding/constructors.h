#pragma once

#include "binding/core/core.h"

/* The resource at index 1. Raises unless another can be stacked on it. */
gm_resource *gm_lua_inner_resource(lua_State *L);
