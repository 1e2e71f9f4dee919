/* Lists of allocations and frees that end with nothing live, so that they can be repeated. RMM's
 * side includes this as C++. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Allocates a block into the slot, or frees the one there. */
typedef struct {
    uint64_t bytes;
    uint32_t slot;
    bool is_free;
} operation;

typedef struct {
    operation *operations;
    size_t count;
    size_t slots;
} workload;

workload workload_from_trace(const char *path);

/* Keeps `live` blocks of up to 256 KiB, and replaces one at random at each step. */
workload workload_of_churn(size_t live, size_t steps);

void workload_repeat(workload *work, size_t times);

/* An allocator under test. `run` does the work once, and gives false if memory ran out. */
typedef struct {
    void *state;
    bool (*run)(void *state, const workload *work, void **slots);
    const char *version; /* of a peer */
} allocator;

/* What the library of RMM's side exports, as `rmm_side`. */
typedef struct {
    allocator (*open)(uint64_t first_arena_bytes, uint64_t card_bytes);
    uint64_t (*reserved_bytes)(void *state);
} rmm_functions;
