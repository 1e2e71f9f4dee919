/* An operation that really faults, for scripts that study a poisoned context. */
#pragma once

#include "exec/executor.h"

/* Flushes, and launches a kernel that faults: "illegal_address", "misaligned" or "trap". As on
 * hardware, the launch succeeds and a later call reports the fault. */
gm_kind gm_fault(gm_executor *executor, gm_text kind, gm_error *error);
