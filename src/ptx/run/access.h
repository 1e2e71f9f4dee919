/* Checks the lanes' addresses and translates them to host addresses. Every access by address, in
 * any state space, goes through here. */
#pragma once

#include "ptx/run/machine.h"

typedef struct {
    const uint64_t *addresses; /* by lane */
    uint32_t lanes;            /* those not yet served */
    uint32_t bytes;            /* of each lane: a power of two, at most 32 */
    gm_ptx_space space;
    gm_ptx_access_kind kind;
    uint64_t origin;

    /* For the checks, what a store writes: lane i's bytes are at `data + i * bytes`. */
    const uint8_t *data;
} gm_ptx_request;

/* Neighbouring lanes whose elements follow each other, or are all the same one. */
typedef struct {
    unsigned first;
    unsigned count;
    uint8_t *host; /* valid until the next span is requested */
    size_t stride;
    gm_ptx_space space; /* never generic; the param space is the kernel's arguments alone */
    uint64_t offset;    /* in that space */
} gm_ptx_span;

/* Takes the next lanes off the request. False when none remain, or the launch has failed. */
bool gm_ptx_next_span(gm_ptx_machine *machine, gm_ptx_request *request, gm_ptx_span *span);

/* The fast path of ld.shared and st.shared, which serves all active lanes at once. If each one's
 * address is legal, this fills `offsets` and returns the block's shared memory. Idle lanes get
 * offset 0. Otherwise it returns NULL, and spans must serve the access and report its fault. */
static inline uint8_t *gm_ptx_resolve_shared(const gm_ptx_machine *machine,
                                             const gm_ptx_operand *address, uint32_t bytes,
                                             uint32_t *restrict offsets) {
    gm_ptx_lanes scratch;
    bool is_register = address->kind == GM_PTX_REGISTER && address->bits >= 32;
    const uint64_t *bases = is_register ? machine->registers[address->slot].lanes
                                        : gm_ptx_read(machine, address, scratch);
    uint32_t displacement = is_register ? (uint32_t)address->value : 0;
    for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
        offsets[lane] = (uint32_t)bases[lane] + displacement;
    }
    GM_PTX_EACH_LANE(lane, ~machine->active) {
        offsets[lane] = 0;
    }
    uint32_t last = machine->shared_bytes - bytes;
    uint32_t illegal = machine->shared_bytes < bytes;
    for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
        illegal |= (offsets[lane] & (bytes - 1)) | -(uint32_t)(offsets[lane] > last);
    }
    return illegal ? NULL : machine->block->shared;
}

/* Put these around the spans of a load, a store or an atomic. When blocks run on several host
 * threads, one mutex serializes the instructions that blocks synchronize with: atomics, and global
 * accesses that are volatile, have a memory order or bypass the L1 cache. That makes even a vector
 * indivisible, which decoupled look-back relies on, and orders the plain accesses around them. */
void gm_ptx_lock_memory(gm_ptx_machine *machine, const gm_ptx_request *request);
void gm_ptx_unlock_memory(gm_ptx_machine *machine, const gm_ptx_request *request);

/* Serves a whole load or store. Lane i's bytes are at `data + i * request.bytes`. Returns false if
 * the launch has failed. */
bool gm_ptx_transfer(gm_ptx_machine *machine, gm_ptx_request request, uint8_t *data);

/* For instructions that work only on shared memory: fails the launch, and returns false, if the
 * request has a generic address in another space. */
bool gm_ptx_require_shared(gm_ptx_machine *machine, const gm_ptx_request *request);

/* Reads at a generic address for one lane. False if the launch has failed. */
bool gm_ptx_peek(gm_ptx_machine *machine, unsigned lane, uint64_t address, uint32_t bytes,
                 uint64_t *value);

gm_ptx_space gm_ptx_space_of(uint64_t generic_address);

/* `bytes` is 1, 2, 4 or 8. */
static inline uint64_t gm_ptx_load_bytes(const uint8_t *host, size_t bytes) {
    uint64_t value = 0;
    memcpy(&value, host, bytes);
    return value;
}
