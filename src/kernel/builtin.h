/* The kernels that gpumem ships. A device loads each when it is first needed and keeps it. */
#pragma once

#include "kernel/kernel.h"

/* Define it static: its address is its identity, and that of `ptx` is its module's. */
typedef struct {
    const char *ptx; /* ends in a NUL */
    const char *name;
    const char *signature; /* entries as gm_parameter_named takes them: "out in u64 f32" */
} gm_builtin;

/* The kernel lasts as long as the device. Any thread may call this. PTX for a target after sm_75
 * is Unsupported on an older device, so that the caller can choose another kernel. */
gm_kind gm_builtin_kernel(gm_device *device, const gm_builtin *builtin, gm_kernel **out,
                          gm_error *error);

/* Caps the capability for the whole process, so that tests can reach the kernels for older GPUs. */
void gm_builtin_limit_capability(int most);
