/* What the executor's files share. Nothing here has a lock: it all belongs to one thread.
 *
 * Each storage knows the batch that last wrote it and, for each stream, the last batch that read it
 * since. Work is ordered when it is issued: its stream waits for the batches of other streams that
 * it conflicts with, which are submitted first if need be. So no wait is ever for later work. */
#pragma once

#include "base/map.h"
#include "exec/batch.h"
#include "exec/operation.h"
#include "exec/plan.h"

struct gm_batch {
    uint64_t owners;
    gm_stream *stream;
    gm_executor *open_in; /* NULL once it is submitted */
    gm_event event;       /* unrecorded only while open, or if recording it failed */
    uint64_t tick;
    uint64_t last_waiter; /* the id of a stream that waits for it already, or 0 */
    bool is_over;
};

struct gm_storage {
    uint64_t owners;
    uint64_t queued_owners; /* of those, operations in an executor's queue */
    gm_executor *home;      /* whose stream takes its writes and fills */
    gm_block *block;        /* NULL if it is empty */
    uint64_t ptr;
    uint64_t bytes;
    uint64_t *counted_in; /* the count that has its bytes, or NULL */
    uint64_t version;
    gm_storage *next_on_block;

    gm_batch *writer;
    GM_ARRAY(gm_batch *) readers;
    gm_plan *plan; /* not yet submitted, and writes it; the state below waits underneath */
    char *cause;   /* of the failure, if the host had room for it */
    bool has_failed;
    bool is_abandoned; /* it failed with its plan, which work recorded before then ignores */
    bool is_initialized;
    bool counts_as_ready; /* the writer is an upload, which only gpumem has to wait for */
    bool shares_block;    /* a script may have the block, so work prepares and finishes it */
    bool collected;       /* the moment of its free depends on a collector */
};

/* What an operation, or a whole plan, does with one storage. */
typedef struct {
    gm_storage *storage;
    bool needs_contents; /* it reads them, or leaves some as they were */
    bool writes;
} gm_claim;

typedef struct {
    gm_launch *launch; /* if NULL, a write of `data`; if that is NULL too, a fill */
    const void *data;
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
    const gm_operation_type *twin; /* runs in place of the steps */
    gm_twin_operand *twin_operands;
    size_t twin_operand_count;
    void **addresses; /* room for those of the twin's operands */
    void *payload;    /* the twin's parameters, or the data of a captured write */
    GM_ARRAY(gm_step) steps;
    gm_batch *ends; /* a batch of its own that ends right after it, inside the queue's */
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
    uint64_t owners; /* its handle, its storage and its plans */
    gm_stream *stream;
    gm_resource *resource; /* NULL once it is closed */
    gm_operations queue;
    uint64_t queued_bytes;
    gm_batch *open;          /* of the queue; NULL while that is empty */
    uint64_t *storage_bytes; /* its owner's count, or NULL */
};

struct gm_plan {
    gm_executor *executor;
    gm_operations operations;
    GM_ARRAY(gm_claim) claims; /* one for each storage */
    gm_map claim_of;           /* while capturing: from a storage to its place there, plus 1 */
    GM_ARRAY(gm_storage *) made;
};

/* executor.c */

void gm_executor_release(gm_executor *executor);

/* Drains the queue that holds the storage's producer, with an event right after that operation. */
gm_kind gm_storage_flush_producer(gm_storage *storage, gm_error *error);

/* Takes a checked operation, whatever the result, for the queue or for the executor's capture. */
gm_kind gm_executor_enqueue(gm_executor *executor, gm_operation *operation, gm_error *error);

/* batch.c */

/* NULL if the host is out of memory. */
gm_batch *gm_batch_new(gm_stream *stream);

/* Runs the operations, and ends the batch after them. One that fails, or that needs the contents of
 * failed storage, fails its outputs, and the rest go on. It gives the first failure. */
gm_kind gm_batch_submit(gm_batch *batch, const gm_operation *first, gm_error *error);

/* order.c */

/* Makes the executor's stream wait for what the claims conflict with, and makes room to commit
 * them. Unless the work will join the queue, recorded work of the same executor is submitted too.
 */
gm_kind gm_claims_order(const gm_claim *claims, size_t count, gm_executor *executor,
                        bool joins_queue, gm_error *error);
void gm_claims_commit(const gm_claim *claims, size_t count, gm_batch *batch);

/* The two halves of submitting work ahead of the queue. The first orders and commits its claims,
 * and changes no storage if it fails. The second gives the batch to `out`, which may be NULL. */
gm_kind gm_batch_begin(gm_executor *executor, const gm_claim *claims, size_t count, gm_batch **out,
                       gm_error *error);
gm_kind gm_batch_finish(gm_batch *batch, const gm_operation *first, gm_batch **out,
                        gm_error *error);

/* operation.c */

/* NULL if the host is out of memory. */
gm_operation *gm_operation_new(const gm_device *device, const gm_operand *operands, size_t count);
void gm_operation_free(gm_operation *operation);
gm_kind gm_operation_run(const gm_operation *operation, gm_stream *stream, gm_error *error);

/* Finds the host address of each of a twin's operands. */
gm_kind gm_operation_locate(const gm_operation *operation, gm_device *device, gm_error *error);

void gm_operations_append(gm_operations *list, gm_operation *operation);

/* plan.c */

/* The plan that this thread is capturing, or NULL. */
gm_plan *gm_open_capture(void);

/* The same, if it is this executor's. */
gm_plan *gm_capture_of(const gm_executor *executor);

/* FailedPrecondition inside a capture. */
gm_kind gm_check_no_capture(const char *verb, gm_error *error);

/* Takes the operation, whatever the result. */
gm_kind gm_plan_add(gm_plan *plan, gm_operation *operation, gm_error *error);

/* storage.c */

/* Takes the caller's share of the block, which is NULL for empty storage, unless it fails. */
gm_kind gm_storage_create(gm_executor *home, gm_block *block, uint64_t ptr, uint64_t bytes,
                          gm_storage **out, gm_error *error);
void gm_storage_renew_version(gm_storage *storage);

static inline bool gm_tensor_is_whole(const gm_tensor *tensor) {
    return tensor->bytes == tensor->storage->bytes;
}

static inline gm_claim gm_operand_claim(const gm_operand *operand) {
    const gm_tensor *tensor = operand->tensor;
    return (gm_claim){tensor->storage,
                      (operand->access & GM_ACCESS_READ) || !gm_tensor_is_whole(tensor),
                      operand->access & GM_ACCESS_WRITE};
}

/* InvalidArgument unless the tensor fits, aligned, at `offset` in the `room` bytes at `ptr`. */
gm_kind gm_tensor_check_place(const gm_tensor *tensor, uint64_t ptr, uint64_t offset, uint64_t room,
                              const char *what, gm_error *error);

/* readiness.c */

/* FailedPrecondition, with what is wrong in that state and what would help. */
gm_kind gm_storage_refuse(const gm_storage *storage, const char *subject, gm_error *error);

/* Whether the storage's state allows the claim, for work that joins `plan` or, if that is NULL, no
 * plan. `may_heal` lets it replace failed contents. */
bool gm_claim_is_allowed(gm_claim claim, const gm_plan *plan, bool may_heal);
gm_kind gm_operand_refuse(const gm_operand *operand, const char *subject, gm_error *error);

void gm_storage_fail(gm_storage *storage, const char *cause);
void gm_storage_heal(gm_storage *storage);
const char *gm_storage_cause(const gm_storage *storage);

/* transfer.c */

gm_kind gm_tensor_upload(const gm_tensor *tensor, const void *data, gm_error *error);
