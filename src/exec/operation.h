/* The interface between an operation and the executor, which knows no particular operation.
 *
 * An operation checks its own shapes and dtypes, and then records itself. The executor checks the
 * rest, orders the work, keeps the memory alive, and chooses between the kernels and the native
 * twin, which is the same operation in C for the cpu device. For scratch memory, pass new storage
 * as one more operand that is only written. */
#pragma once

#include "exec/executor.h"
#include "kernel/builtin.h"
#include "kernel/launch.h"

typedef struct {
    const gm_tensor *tensor; /* NULL stands for a null pointer */
    gm_access access;        /* GM_ACCESS_WRITE promises to write every element before reading it */
    const char *name;        /* for messages, such as "q"; NULL to go by position */
} gm_operand;

/* Collects the device work of one operation, which will run in the order given. */
typedef struct gm_launcher gm_launcher;

gm_kind gm_launcher_add(gm_launcher *launcher, const gm_builtin *kernel,
                        const gm_launch_shape *shape, const gm_argument *arguments, size_t count,
                        gm_error *error);
gm_kind gm_launcher_zero(gm_launcher *launcher, uint64_t ptr, uint64_t bytes, gm_error *error);

/* For sizing a grid. */
int gm_launcher_multiprocessors(const gm_launcher *launcher);

typedef struct {
    const char *name;

    /* Adds the launches. It is called once, when the operation is recorded, with the device address
     * of each operand. */
    gm_kind (*plan)(gm_launcher *launcher, const void *parameters, const uint64_t *pointers,
                    gm_error *error);

    /* The twin for the cpu device, called at each submission with the host address of each operand.
     * If it is NULL, the kernels run there too. */
    gm_kind (*native)(const void *parameters, void *const *addresses, gm_error *error);
} gm_operation_type;

/* Copies the parameters. On failure, nothing is recorded. */
gm_kind gm_executor_record(gm_executor *executor, const gm_operation_type *type,
                           const void *parameters, size_t parameter_bytes,
                           const gm_operand *operands, size_t count, gm_error *error);

/* Makes the checks of gm_executor_record that concern these operands and the device, so that a
 * caller can fail before it allocates outputs. */
gm_kind gm_executor_check(gm_executor *executor, const char *operation, const gm_operand *operands,
                          size_t count, gm_error *error);

/* Records a user's kernel. There is one operand for each argument, and its tensor is NULL if the
 * argument is not a buffer. */
gm_kind gm_executor_launch(gm_executor *executor, gm_kernel *kernel, const gm_launch_shape *shape,
                           const gm_argument *arguments, const gm_operand *operands, size_t count,
                           gm_error *error);
