/* What the software driver does for foreign code: CUDA programs that are not gpumem, and that reach
 * it through src/emulate.
 *
 * Foreign code sends no notes, so each of its allocations is a block. Its findings name CUDA's
 * calls. It gets the waits that programs count on where CUDA only says "may", as in a free. */
#pragma once

#include "ptx/ptx.h"
#include "sim/ranges.h"
#include "sim/sim.h"

/* Stores a call's result where its caller asked, which may be nowhere. */
#define gm_sim_answer(place, value)                                                                \
    ((place) ? (*(place) = (value), GM_CU_SUCCESS) : GM_CU_INVALID_VALUE)

typedef struct {
    const char *call;        /* a static string, such as "cudaMalloc"; NULL for gpumem's own */
    bool null_is_per_thread; /* stream NULL is the thread's default stream, not the legacy one */
    bool is_never_hidden;    /* gm_sim_hide was meant for another simulator */
} gm_sim_caller;

gm_cu_context gm_sim_context(const gm_sim *gpu, int card);

/* Who makes this thread's calls. Swapping twice leaves it as it was. */
void gm_sim_swap_caller(gm_sim_caller *caller);

typedef struct {
    uint64_t ptr;
    uint64_t pitch;
    bool is_on_device; /* the caller says so. If not, it may be anywhere */
} gm_sim_rows;

/* A copy, or a fill if `pattern_bytes` is not 0. */
typedef struct {
    gm_sim_rows to;
    gm_sim_rows from;
    uint64_t width; /* in bytes */
    uint64_t height;
    uint32_t pattern;
    uint8_t pattern_bytes;
    bool is_synchronous; /* the host waits as much as it does in cudaMemcpy or cudaMemset */
    bool is_in_graph;    /* it reads pageable memory when it runs, and not before */
    uint32_t peers;      /* a bit for each card that the call names, as cudaMemcpyPeer does */
} gm_sim_transfer;

typedef struct {
    gm_cu_function function;
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    bool is_cooperative;
    void **arguments; /* these two are as for cuLaunchKernel */
    void **extra;
} gm_sim_launch;

/* All zero for an address that the driver does not know. */
typedef struct {
    uint64_t base;
    uint64_t bytes;
    int card;
    bool is_pinned;
    bool is_managed;
    bool is_pooled;
    unsigned host_flags;
} gm_sim_address;

typedef struct {
    uint64_t id;
    uint64_t number; /* in findings */
    unsigned flags;
    int card;
    bool is_legacy;
} gm_sim_stream_facts;

/* clang-format off */

/* Like GM_CONTEXT_CALLS: X(name, counted as, parameters, arguments). */
#define GM_SIM_FOREIGN_CALLS(X) \
    X(transfer, what->pattern_bytes ? GM_CALL_cuMemsetD8Async : GM_CALL_cuMemcpyAsync, \
      (const gm_sim_transfer *what, gm_cu_stream stream), (what, stream)) \
    X(launch, GM_CALL_cuLaunchKernel, (const gm_sim_launch *what, gm_cu_stream stream), \
      (what, stream)) \
    X(pack_arguments, GM_CALL_COUNT, (const gm_sim_launch *what, gm_buffer *packed), \
      (what, packed)) \
    X(count_residents, GM_CALL_COUNT, \
      (int *blocks, gm_cu_function function, int threads, size_t shared_bytes), \
      (blocks, function, threads, shared_bytes)) \
    X(describe_kernel, GM_CALL_COUNT, (gm_cu_function function, const gm_ptx_kernel **kernel), \
      (function, kernel)) \
    X(describe_address, GM_CALL_COUNT, (uint64_t ptr, gm_sim_address *facts), (ptr, facts)) \
    X(describe_stream, GM_CALL_COUNT, (gm_cu_stream stream, gm_sim_stream_facts *facts), \
      (stream, facts)) \
    X(label_stream, GM_CALL_COUNT, (gm_cu_stream stream, const char *noun, uint64_t id), \
      (stream, noun, id)) \
    X(allocate_again, GM_CALL_COUNT, \
      (gm_cu_ptr ptr, size_t bytes, gm_cu_pool pool, gm_cu_stream stream), \
      (ptr, bytes, pool, stream)) \
    X(size_heap, GM_CALL_COUNT, (uint64_t bytes), (bytes)) \
    X(reach_peer, GM_CALL_COUNT, (int peer, bool reaches), (peer, reaches)) \
    X(cuMemHostRegister, GM_CALL_COUNT, (void *host, size_t bytes, unsigned flags), \
      (host, bytes, flags)) \
    X(cuMemHostUnregister, GM_CALL_COUNT, (void *host), (host)) \
    X(cuMemPoolSetAccess, GM_CALL_COUNT, \
      (gm_cu_pool pool, const gm_cu_access *access, size_t count), (pool, access, count)) \
    X(cuMemPoolGetAccess, GM_CALL_COUNT, \
      (int *flags, gm_cu_pool pool, gm_cu_location *location), (flags, pool, location))

/* clang-format on */

#define GM_SIM_ENTRY(name, counted_as, parameters, arguments)                                      \
    gm_cu_result gm_sim_api_##name parameters;
GM_SIM_FOREIGN_CALLS(GM_SIM_ENTRY)
#undef GM_SIM_ENTRY

/* Visits what the kernels of foreign code have taken with malloc on that card, and not freed. */
void gm_sim_list_heap(gm_sim *gpu, int card, void (*visit)(uint64_t bytes, const char *origin));

/* An injection for several machines, of which the one that makes the chosen call gets it. They
 * count that call's uses in `*uses`, which must outlive the machine. Call it before any other call.
 */
void gm_sim_share_injection(gm_sim *gpu, gm_sim_injection injection, _Atomic uint64_t *uses);

typedef struct {
    uint64_t injected; /* how many calls have been made to fail */
    gm_cu_result poison;
    bool has_work;
    bool has_urgent_work; /* a host function or a kernel that the host may be waiting for */
} gm_sim_status;

/* Call this before foreign code runs again. It protects the host's memory that queued work may
 * touch, if `watches` is set, and brings the findings up to date as far as work has run. */
gm_sim_status gm_sim_hand_back(gm_sim *gpu, bool watches);

/* Runs the queued work, except what waits behind a host function that is slow to return. */
void gm_sim_run_unasked(gm_sim *gpu);

typedef enum {
    GM_WAIT_NOT,
    GM_WAIT_BRIEFLY,
    GM_WAIT_TO_END
} gm_sim_wait;

/* Runs foreign code's host functions on another thread. It is called under the GPU's lock. */
typedef struct {
    void (*start)(gm_cu_host_function function, void *data, const char *origin);
    bool (*has_ended)(gm_sim_wait how); /* true once for each start */
    bool (*can_watch)(void);
} gm_sim_runner;

void gm_sim_set_runner(gm_sim *gpu, const gm_sim_runner *runner);

/* For a fault that is not on a watched page. It adds a finding if that memory has been freed. */
void gm_sim_explain_crash(gm_sim *gpu, uint64_t ptr);

/* The rest is for the host's accesses to watched pages, and is safe in a signal handler. */

typedef struct {
    gm_extent extent;
    enum {
        GM_HOST_READS,
        GM_HOST_WRITES,
        GM_HOST_FAULTS /* it does one or the other */
    } kind;
    uint64_t turn; /* from before the access */
} gm_sim_host_use;

/* It changes whenever the watches may have. */
uint64_t gm_sim_watch_turn(const gm_sim *gpu);

/* True if the use races with work. With a place, that becomes a finding before more work runs. */
bool gm_sim_check_host(gm_sim *gpu, const gm_sim_host_use *use, const gm_sim_origin *place);

/* False if none of the pages is watched. */
bool gm_sim_open_pages(gm_sim *gpu, gm_extent extent);
void gm_sim_close_pages(gm_sim *gpu, gm_extent extent);

/* No page of a loan is newly protected while it lasts. */
int gm_sim_begin_loan(gm_sim *gpu, gm_extent extent);
void gm_sim_end_loan(gm_sim *gpu, int loan);
