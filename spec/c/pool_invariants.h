/* Walks all of a pool's structures and aborts at the first that is not as pool.h says. */
#pragma once

#include "memory/pool/pool.h"

void check_pool_invariants(const gm_pool *pool);
