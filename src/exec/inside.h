/* What the executor's files share. Nothing here has a lock, because it all belongs to one thread.
 *
 * Each storage knows the batch that last wrote it and, for each stream, the last batch that has
 * read it since. Work is ordered when it is issued: its stream waits for the conflicting batches of
 * other streams, which are submitted first if necessary. So a stream never waits for work that is
 * issued later. */
#pragma once

#include "base/map.h"
#include "exec/batch.h"
#include "exec/operation.h"
#include "exec/plan.h"

struct gm_batch {
    uint64_t owners;
    gm_stream *stream;
    gm_executor *open_in; /* the executor that is recording it; NULL once submitted */
    gm_event event;       /* unrecorded only while open, or if recording it failed */
    uint64_t tick;        /* gm_device_tick at its submission */
    uint64_t last_waiter; /* 1 + the id of a stream that waits for it already, or 0 */
    bool is_over;         /* the host has seen it finish */
};

struct gm_storage {
    uint64_t owners;
    uint64_t queued_owners; /* how many of the owners are queued operations */
    gm_executor *home;      /* the executor whose stream runs its writes and fills */
    gm_block *block;        /* NULL if it is empty */
    uint64_t ptr;
    uint64_t bytes;
    uint64_t *counted_in; /* the total that includes its bytes, or NULL */
    uint64_t version;
    gm_storage *next_on_block;

    gm_batch *writer;
    GM_ARRAY(gm_batch *) readers;
    gm_plan *plan; /* an unsubmitted plan that writes it, which overrides the state below */
    char *cause;   /* the failure's message; NULL if it could not be allocated */
    bool has_failed;
    bool is_abandoned; /* its plan was freed unsubmitted; earlier work ignores that failure */
    bool is_initialized;
    bool is_read_only;    /* its lender allows no writes, so it is always ready */
    bool counts_as_ready; /* the writer is an upload, which only gpumem has to wait for */
    bool shares_block;    /* a script may have the block, so work prepares and finishes it */
    bool collected;       /* a garbage collector decides when it is freed */
};

/* A claim is what an operation, or a whole plan, does with one storage. */
typedef struct {
    gm_storage *storage;
    bool needs_contents; /* it reads them, or leaves some as they were */
    bool writes;
} gm_claim;

typedef struct {
    gm_launch *launch; /* if NULL, a write of `data`, or else a copy of `source`, or else a fill */
    const void *data;
    uint64_t source;
    uint64_t ptr;
    uint64_t bytes;
    uint64_t element;
    uint32_t element_bytes;
} gm_step;

typedef struct {
    uint64_t ptr;
    uint64_t bytes;
} gm_twin_operand;

typedef struct gm_operation {
    struct gm_operation *next;
    const gm_operation_type *twin; /* if not NULL, its native twin runs instead of the steps */
    gm_twin_operand *twin_operands;
    size_t twin_operand_count;
    void **addresses; /* room for the host addresses of the twin's operands */
    void *payload;    /* the twin's parameters, or the data of a captured write */
    GM_ARRAY(gm_step) steps;
    gm_batch *ends; /* NULL, or an extra batch that ends right after this operation */
    gm_sim_origin origin;
    size_t claim_count;
    gm_claim claims[]; /* each with a reference */
} gm_operation;

typedef struct {
    gm_operation *first;
    gm_operation *last;
    size_t count;
} gm_operations;

struct gm_executor {
    uint64_t owners; /* held by its handle, its storage and its plans */
    gm_stream *stream;
    gm_stream *lease;      /* the same, unless the program gave its own stream */
    gm_resource *resource; /* NULL once it is closed */
    gm_operations queue;
    uint64_t queued_bytes;
    gm_batch *open;          /* the queue's batch; NULL while the queue is empty */
    uint64_t *storage_bytes; /* see gm_executor_count_storage; may be NULL */
};

struct gm_plan {
    gm_executor *executor;
    gm_operations operations;
    GM_ARRAY(gm_claim) claims;   /* one for each storage */
    gm_map claim_of;             /* while capturing: a storage, to its index in `claims` plus 1 */
    GM_ARRAY(gm_storage *) made; /* created during the capture; held until the first submit */
};

/* executor.c */

void gm_executor_release(gm_executor *executor);

/* The program queues its own work there, so nothing may stay recorded, and a read waits for all. */
static inline bool gm_executor_shares_stream(const gm_executor *executor) {
    return executor->stream != executor->lease;
}

/* Submits the queue that holds the operation that writes the storage, with an event right after
 * that operation. */
gm_kind gm_storage_flush_producer(gm_storage *storage, gm_error *error);

/* Adds a checked operation to the executor's open capture, or else to its queue. It takes ownership
 * of the operation, even on failure. */
gm_kind gm_executor_enqueue(gm_executor *executor, gm_operation *operation, gm_error *error);

/* batch.c */

/* Returns NULL if the host is out of memory. */
gm_batch *gm_batch_new(gm_stream *stream);

/* Runs the operations, and records the batch's event after them. If one fails, or needs the
 * contents of failed storage, its outputs are marked as failed and the rest still run. Returns the
 * first failure. */
gm_kind gm_batch_submit(gm_batch *batch, const gm_operation *first, gm_error *error);

/* order.c */

/* Makes the executor's stream wait for the work that the claims conflict with, and allocates what
 * gm_claims_commit needs. Unless `joins_queue` is true, conflicting work in the executor's own
 * queue is submitted first. */
gm_kind gm_claims_order(const gm_claim *claims, size_t count, gm_executor *executor,
                        bool joins_queue, gm_error *error);
void gm_claims_commit(const gm_claim *claims, size_t count, gm_batch *batch);

/* These two submit work directly, without the queue. The first orders and commits the claims, and
 * changes no storage if it fails. The second runs the operations, and passes the caller's reference
 * to `out`, or releases it if `out` is NULL or on failure. */
gm_kind gm_batch_begin(gm_executor *executor, const gm_claim *claims, size_t count, gm_batch **out,
                       gm_error *error);
gm_kind gm_batch_finish(gm_batch *batch, const gm_operation *first, gm_batch **out,
                        gm_error *error);

/* operation.c */

/* Returns NULL if the host is out of memory. */
gm_operation *gm_operation_new(const gm_device *device, const gm_operand *operands, size_t count);
void gm_operation_free(gm_operation *operation);
gm_kind gm_operation_run(const gm_operation *operation, gm_stream *stream, gm_error *error);

/* Finds the host address of each of a twin's operands. */
gm_kind gm_operation_locate(const gm_operation *operation, gm_device *device, gm_error *error);

void gm_operations_append(gm_operations *list, gm_operation *operation);

/* plan.c */

/* The plan that this thread is capturing, or NULL. */
gm_plan *gm_open_capture(void);

/* That plan if it belongs to this executor, or else NULL. */
gm_plan *gm_capture_of(const gm_executor *executor);

/* Fails with FailedPrecondition inside a capture. `verb` is for the message, such as "flushed". */
gm_kind gm_check_no_capture(const char *verb, gm_error *error);

/* Takes ownership of the operation, even on failure. */
gm_kind gm_plan_add(gm_plan *plan, gm_operation *operation, gm_error *error);

/* storage.c */

/* On success, it takes over the caller's reference to the block, which is NULL for empty
 * storage. */
gm_kind gm_storage_create(gm_executor *home, gm_block *block, uint64_t ptr, uint64_t bytes,
                          gm_storage **out, gm_error *error);
void gm_storage_renew_version(gm_storage *storage);
void gm_storage_stop_counting(gm_storage *storage);

static inline bool gm_tensor_is_whole(const gm_tensor *tensor) {
    return tensor->bytes == tensor->storage->bytes;
}

static inline gm_claim gm_operand_claim(const gm_operand *operand) {
    const gm_tensor *tensor = operand->tensor;
    return (gm_claim){tensor->storage,
                      (operand->access & GM_ACCESS_READ) || !gm_tensor_is_whole(tensor),
                      operand->access & GM_ACCESS_WRITE};
}

/* Fails with InvalidArgument unless the tensor fits, aligned, at `offset` in the `room` bytes at
 * `ptr`. */
gm_kind gm_tensor_check_place(const gm_tensor *tensor, uint64_t ptr, uint64_t offset, uint64_t room,
                              const char *what, gm_error *error);

/* readiness.c */

/* Fails with FailedPrecondition, and a message that gives the storage's state and what to do. */
gm_kind gm_storage_refuse(const gm_storage *storage, const char *subject, gm_error *error);

/* Returns true if the storage's state allows the claim. `plan` is the plan that the work joins, or
 * NULL. If `may_clear_failure` is true, the work may overwrite failed storage, which clears the
 * failure. */
bool gm_claim_is_allowed(gm_claim claim, const gm_plan *plan, bool may_clear_failure);
gm_kind gm_operand_refuse(const gm_operand *operand, const char *subject, gm_error *error);

void gm_storage_fail(gm_storage *storage, const char *cause);
void gm_storage_clear_failure(gm_storage *storage);
const char *gm_storage_cause(const gm_storage *storage);

/* transfer.c */

gm_kind gm_tensor_upload(const gm_tensor *tensor, const void *data, gm_error *error);
