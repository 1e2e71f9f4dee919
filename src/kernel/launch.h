/* A validated kernel launch, with a copy of its arguments. It is immutable, so any thread may
 * submit it repeatedly. It keeps its kernel alive, but not the memory of its arguments. */
#pragma once

#include "device/stream.h"
#include "kernel/kernel.h"

/* The shape as the caller gave it, not yet validated. */
typedef struct {
    int64_t grid[3];
    int64_t block[3];
    uint64_t shared_bytes; /* dynamic */
} gm_launch_shape;

typedef enum {
    GM_ARGUMENT_INTEGER, /* this and the next suit a number of any dtype that can hold them */
    GM_ARGUMENT_REAL,
    GM_ARGUMENT_BUFFER,
    GM_ARGUMENT_STRUCT
} gm_argument_kind;

typedef struct {
    gm_argument_kind kind;

    /* What the simulator holds a buffer to. With 0 bytes, it is only the bounds of its block. */
    bool is_empty;
    bool must_be_filled;
    uint64_t buffer_bytes;

    union {
        int64_t integer;
        double real;
        uint64_t ptr;
        gm_text bytes;
    };
} gm_argument;

typedef struct gm_launch gm_launch;

/* InvalidArgument unless the kernel takes that many arguments. */
gm_kind gm_launch_check_count(const gm_kernel *kernel, size_t count, gm_error *error);

/* InvalidArgument unless the arguments suit the signature, and the shape both the kernel and the
 * device. It calls no driver. */
gm_kind gm_launch_create(gm_kernel *kernel, const gm_launch_shape *shape,
                         const gm_argument *arguments, size_t count, gm_launch **out,
                         gm_error *error);

/* Queues it, with no ordering added. StreamMisuse if the stream is another device's. */
gm_kind gm_launch_submit(const gm_launch *launch, gm_stream *stream, gm_error *error);

/* Launches that are already queued are not affected. */
void gm_launch_free(gm_launch *launch);

/* Creates, submits and frees one. */
gm_kind gm_launch_once(gm_kernel *kernel, const gm_launch_shape *shape,
                       const gm_argument *arguments, size_t count, gm_stream *stream,
                       gm_error *error);
