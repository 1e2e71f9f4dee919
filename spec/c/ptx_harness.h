/* Runs PTX on a small flat device, for the interpreter's tests. One launch at a time. */
#pragma once

#include "check.h"
#include "ptx/ptx.h"

#define PTX_PREAMBLE ".version 8.0\n.target sm_90\n.address_size 64\n"
#define PTX_BASE (UINT64_C(1) << 50)

enum {
    PTX_BUFFER_BYTES = 1 << 18,
    PTX_MOST_ACCESSES = 64
};

/* The device has three buffers in a row: a kernel's two arguments, and its module's variables. */
#define PTX_OUT PTX_BASE
#define PTX_IN (PTX_BASE + PTX_BUFFER_BYTES)
#define PTX_VARIABLES (PTX_IN + PTX_BUFFER_BYTES)

typedef union {
    uint8_t bytes[PTX_BUFFER_BYTES];
    uint32_t words[PTX_BUFFER_BYTES / 4];
    uint64_t longs[PTX_BUFFER_BYTES / 8];
} ptx_buffer;

typedef struct {
    ptx_buffer out; /* cleared before each launch */
    ptx_buffer in;
    ptx_buffer variables;
    gm_ptx_outcome outcome;
    gm_ptx_access accesses[PTX_MOST_ACCESSES]; /* the first few */
    size_t access_count;
    char printed[4096];
} ptx_device;

extern ptx_device ptx;

/* What is left zero is 1, or ample. */
typedef struct {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    uint64_t seed;
    uint64_t step_limit;
} ptx_shape;

/* Runs the module's last kernel, whose parameters are the two buffers. The module must load. */
gm_ptx_ending ptx_run_module(const char *source, ptx_shape shape);

/* Wraps `body` in a kernel that has `declarations` before it. These are ready for use:
 *   %out, %in       the buffers            %id     the thread's number in the grid, along x
 *   %mine           %out + 4 * %id         %t      %tid.x
 *   %p0-9, %h0-9, %r0-9, %d0-9             predicates, and registers of 16, 32 and 64 bits */
gm_ptx_ending ptx_run(const char *declarations, const char *body, ptx_shape shape);

/* The same wrapping, good until the next call. The body starts on line PTX_BODY_LINE if the
 * declarations have no newline. */
const char *ptx_wrap(const char *declarations, const char *body);

enum {
    PTX_BODY_LINE = 6
};

static inline ptx_shape ptx_threads(uint32_t count) {
    return (ptx_shape){.block = {count}};
}

/* Whether `text` has `part`. Prints it if not. */
bool ptx_says(const char *text, const char *part);
