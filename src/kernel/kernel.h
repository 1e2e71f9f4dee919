/* A kernel of a module, with a signature that has been checked against its PTX. It is reference
 * counted, keeps its module alive, and may be used by any thread. */
#pragma once

#include "kernel/dtype.h"
#include "kernel/module.h"

typedef enum {
    GM_PARAMETER_NUMBER,
    GM_PARAMETER_BUFFER,
    GM_PARAMETER_STRUCT
} gm_parameter_kind;

/* One entry of a signature. */
typedef struct {
    const char *name;      /* a static string */
    const gm_dtype *dtype; /* of a number, or of a buffer that may be a number instead */
    gm_parameter_kind kind;
    bool reads; /* what the kernel does with a buffer */
    bool writes;

    /* Only an inferred signature has these. */
    bool is_inferred;
    const gm_dtype *negative; /* if the sign is unknown, the dtype of a number below zero */
    const gm_dtype *element;  /* what a buffer must hold, or NULL for anything */
} gm_parameter;

/* A dtype, "in", "out", "inout" or "struct"; false for any other name. */
bool gm_parameter_named(gm_text name, gm_parameter *parameter);

bool gm_parameter_matches(const gm_parameter *parameter, const gm_ptx_parameter *declared);

typedef struct {
    gm_refcount refs;
    atomic_bool opted_in; /* to all the shared memory that the device has */

    /* Fixed once it is made. */
    gm_module *module;
    gm_cu_function handle;
    const gm_ptx_kernel *declaration; /* has its name and the count of its parameters */
    int most_threads;
    int static_shared_bytes;
    gm_parameter parameters[];
} gm_kernel;

/* InvalidArgument if there is no such kernel, or if the signature is not what its PTX declares.
 * If `signature` is NULL, it is inferred. */
gm_kind gm_kernel_create(gm_module *module, gm_text name, const gm_parameter *signature,
                         size_t count, gm_kernel **out, gm_error *error);

static inline void gm_kernel_retain(gm_kernel *kernel) {
    gm_refcount_retain(&kernel->refs);
}

void gm_kernel_release(gm_kernel *kernel);

/* infer.c: fills in one entry for each parameter, from the source's types where the compiler has
 * told them, and else from the PTX. InvalidArgument if a number could be encoded wrongly. */
gm_kind gm_infer_signature(const gm_module *module, const gm_ptx_kernel *declaration,
                           gm_parameter *signature, gm_error *error);

/* Writes "scale(i32, f32, inout f32)", cut short if it does not fit. */
void gm_kernel_describe(const gm_kernel *kernel, char *text, size_t size);
