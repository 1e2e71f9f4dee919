/* gpumem's allocators for any C or C++ program. It needs no Lua and no header of CUDA's. Build with
 * `pkg-config --cflags --libs gpumem_alloc`.
 *
 * Any thread may call these functions. One that fails changes nothing, unless it says otherwise,
 * and sets its result to NULL or zeros. */
#ifndef GPUMEM_ALLOC_H
#define GPUMEM_ALLOC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum gpumem_status {
    GPUMEM_OK = 0,
    GPUMEM_OUT_OF_MEMORY = 1,    /* the card, a pool's limit or the host is full */
    GPUMEM_OUT_OF_BUDGET = 2,    /* a budget refused */
    GPUMEM_INVALID_ARGUMENT = 3, /* such as NULL, 0 bytes, or a device that does not exist */
    GPUMEM_NOT_ALLOCATED = 4,    /* the pointer was freed already, or is not the resource's */
    GPUMEM_IN_USE = 5,           /* the resource still has live pointers */
    GPUMEM_POISONED = 6,         /* a kernel has faulted, and the context is lost */
    GPUMEM_UNSUPPORTED = 7,      /* there is no driver or no GPU, or the driver lacks a call */
    GPUMEM_IO = 8,               /* a log cannot be opened, or has lost records */
    GPUMEM_FAILED = 9            /* anything else, such as a refusal by the driver */
} gpumem_status;

/* The message of this thread's last failure, or "". It lasts until the thread's next failure. */
const char *gpumem_last_error(void);

typedef struct gpumem_device gpumem_device;

/* `name` is "cuda", "cuda:N", "cpu" or "sim". NULL chooses as gpumem.device() does in Lua. The
 * device lasts as long as the process, and scripts get the same one for that name. */
gpumem_status gpumem_device_open(const char *name, gpumem_device **device);

/* A resource hands out memory. Close each that a function gives you. */
typedef struct gpumem_resource gpumem_resource;

/* A stream-ordered pool that reserves at most `limit` bytes, rounded up to a page; 0 for no limit.
 */
gpumem_status gpumem_pool_create(gpumem_device *device, size_t limit, gpumem_resource **pool);

/* These two allocate from `inner` and keep it alive, so you may close that at once. */
gpumem_status gpumem_budget_create(gpumem_resource *inner, size_t limit, gpumem_resource **budget);

typedef enum gpumem_log_format {
    GPUMEM_LOG_CSV = 1,
    GPUMEM_LOG_JSONL = 2
} gpumem_log_format;

gpumem_status gpumem_logging_create(gpumem_resource *inner, const char *path,
                                    gpumem_log_format format, gpumem_resource **logging);

/* Gives GPUMEM_IN_USE while it has live pointers. It flushes the logs of this resource and of
 * those below it; if one has lost records, the resource is closed and the result is GPUMEM_IO. */
gpumem_status gpumem_resource_close(gpumem_resource *resource);

/* In the next three, `stream` is a CUstream or cudaStream_t of the device's primary context, where
 * NULL is CUDA's legacy default stream. It must not be capturing a graph, and you may destroy it as
 * soon as the call has returned. On cpu and sim, any value serves as the name of a stream.
 *
 * They follow the rules of cudaMallocAsync and cudaFreeAsync: the memory is ready in the order of
 * the stream that allocated it, and stays valid for the work that precedes its free. */

/* The pointer is aligned to 256 bytes. On cpu the host can use it, and on a GPU or sim it cannot.
 * `tag` names the memory in logs; it is copied, and may be NULL. */
gpumem_status gpumem_allocate(gpumem_resource *resource, size_t bytes, void *stream,
                              const char *tag, void **pointer);

/* Call it after you have queued work on the memory on any stream but the one that will free it. The
 * free then also follows that work. */
gpumem_status gpumem_record_use(gpumem_resource *resource, void *pointer, void *stream);

/* `resource` is the one that allocated the pointer. If the driver fails midway, or a script's guard
 * finds an overrun, the pointer may be freed all the same; trying again then gives
 * GPUMEM_NOT_ALLOCATED. */
gpumem_status gpumem_free(gpumem_resource *resource, void *pointer, void *stream);

/* Waits for queued frees, and gives idle memory back to the driver. */
gpumem_status gpumem_trim(gpumem_resource *resource);

/* Reserved bytes are the pool's. The rest count what passed through this resource. */
typedef struct gpumem_stats {
    uint64_t live_bytes;
    uint64_t live_blocks;
    uint64_t pending_bytes; /* freed, but not yet reusable */
    uint64_t reserved_bytes;
    uint64_t peak_live_bytes;
    uint64_t peak_reserved_bytes;
    uint64_t allocations;
    uint64_t failures;
} gpumem_stats;

gpumem_status gpumem_get_stats(gpumem_resource *resource, gpumem_stats *stats);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
