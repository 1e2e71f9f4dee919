#include "ptx/run/access.h"

#include <stdio.h>

#include "ptx/check/check.h"
#include "ptx/run/heap.h"

enum {
    MAPPING_BYTES = 4096 /* the cache of mappings works best if they are this large, and aligned */
};

static const char *const space_names[] = {
    [GM_PTX_GENERIC] = "",    [GM_PTX_GLOBAL] = "global",  [GM_PTX_SHARED] = "shared",
    [GM_PTX_LOCAL] = "local", [GM_PTX_CONST] = "constant", [GM_PTX_PARAM] = "parameter",
};

gm_ptx_space gm_ptx_space_of(uint64_t generic_address) {
    uint64_t window = (generic_address - GM_PTX_WINDOWS) >> 32;
    return window >= GM_PTX_SHARED && window <= GM_PTX_PARAM ? (gm_ptx_space)window : GM_PTX_GLOBAL;
}

static void refuse(gm_ptx_machine *machine, const gm_ptx_request *request, const gm_ptx_span *span,
                   gm_ptx_ending ending, const char *reason) {
    static const char *const verbs[] = {
        [GM_PTX_LOAD] = "load from", [GM_PTX_STORE] = "store to", [GM_PTX_ATOMIC] = "atomic at"};
    bool is_global = span->space == GM_PTX_GLOBAL;
    gm_ptx_fault(machine, ending, span->first, "%s %u-byte %s %s%s0x%llx, %s",
                 request->bytes == 8 ? "an" : "a", request->bytes, verbs[request->kind],
                 is_global ? "" : space_names[span->space], is_global ? "" : " offset ",
                 (unsigned long long)span->offset, reason);
}

/* Outside the global space, only an address's low 32 bits count, as on hardware. */
static void locate(gm_ptx_space space, uint64_t address, gm_ptx_span *span) {
    span->space = space == GM_PTX_GENERIC ? gm_ptx_space_of(address) : space;
    span->offset = span->space == GM_PTX_GLOBAL ? address : (uint32_t)address;
    if (span->space == GM_PTX_PARAM && span->offset >= GM_PTX_ARGUMENTS) {
        span->offset -= GM_PTX_ARGUMENTS;
    } else if (span->space == GM_PTX_PARAM) {
        span->space = GM_PTX_LOCAL;
    }
}

static bool all_follow(const uint64_t *addresses, uint64_t stride) {
    uint64_t differences = 0;
    for (size_t i = 1; i < GM_PTX_LANES; i++) {
        differences |= (addresses[i] - addresses[i - 1]) ^ stride;
    }
    return differences == 0;
}

static void gather_neighbours(const gm_ptx_request *request, gm_ptx_span *span) {
    const uint64_t *addresses = request->addresses + span->first;
    unsigned most = (unsigned)__builtin_ctzll(~((uint64_t)request->lanes >> span->first));
    span->count = 1;
    span->stride = request->bytes;
    if (most == 1 || span->space == GM_PTX_LOCAL) {
        return;
    }
    if (addresses[1] == addresses[0]) {
        span->stride = 0;
    } else if (addresses[1] - addresses[0] != span->stride) {
        return;
    }
    if (most == GM_PTX_LANES && all_follow(addresses, span->stride)) {
        span->count = GM_PTX_LANES;
    }
    while (span->count < most &&
           addresses[span->count] - addresses[span->count - 1] == span->stride) {
        span->count++;
    }
}

/* Shortens the span to the lanes that fit in `bytes`. At least one does. */
static void cut(gm_ptx_span *span, uint64_t bytes) {
    if (span->count * span->stride > bytes) {
        span->count = (unsigned)(bytes / span->stride);
    }
}

static bool resolve_heap(gm_ptx_machine *machine, const gm_ptx_request *request,
                         gm_ptx_span *span) {
    uint64_t room;
    span->host = gm_ptx_heap_locate(machine->launch->heap, span->offset, &room);
    if (room < request->bytes) {
        refuse(machine, request, span, GM_PTX_ILLEGAL_ADDRESS,
               "which is past the end of a block from malloc, or in one that was freed");
        return false;
    }
    machine->clock++;
    cut(span, room);
    return true;
}

static bool resolve_unchecked(gm_ptx_machine *machine, const gm_ptx_request *request,
                              gm_ptx_span *span) {
    const gm_ptx_launch *launch = machine->launch;
    size_t slot = gm_mix(span->offset / MAPPING_BYTES) % GM_PTX_CACHED_MAPPINGS;
    gm_ptx_mapping *mapping = &machine->mappings[slot];
    if (span->offset - mapping->first >= mapping->bytes) {
        pthread_mutex_lock(&machine->common->lock);
        *mapping = launch->map(launch->context, span->offset);
        pthread_mutex_unlock(&machine->common->lock);
    }
    uint64_t offset = span->offset - mapping->first;
    if (offset >= mapping->bytes || mapping->bytes - offset < request->bytes) {
        refuse(machine, request, span, GM_PTX_ILLEGAL_ADDRESS, "an illegal address");
        return false;
    }
    span->host = mapping->host + offset;
    cut(span, mapping->bytes - offset);
    return true;
}

static bool resolve_global(gm_ptx_machine *machine, const gm_ptx_request *request,
                           gm_ptx_span *span) {
    const gm_ptx_launch *launch = machine->launch;
    if (launch->heap && gm_ptx_heap_spans(launch->heap, span->offset)) {
        return resolve_heap(machine, request, span);
    }
    if (!gm_ptx_is_global_address(launch, span->offset)) {
        refuse(machine, request, span, GM_PTX_ILLEGAL_ADDRESS, "an illegal address");
        return false;
    }
    machine->clock++; /* a scattered access costs the host a look-up for each lane */
    if (launch->map) {
        return resolve_unchecked(machine, request, span);
    }
    gm_ptx_access access = {
        .ptr = span->offset,
        .bytes = span->stride ? span->count * span->stride : request->bytes,
        .element_bytes = request->bytes,
        .kind = request->kind,
        .origin = request->origin > GM_PTX_UNKNOWN_ORIGIN ? request->origin : 0,
        .line = machine->instruction->line,
        .source_file = machine->instruction->source_file,
        .source_line = machine->instruction->source_line,
    };
    memcpy(access.block, machine->block->index, sizeof access.block);
    gm_ptx_thread_of(machine, span->first, access.thread);
    span->host = launch->touch(launch->context, &access);
    if (!span->host || access.bytes < request->bytes) {
        refuse(machine, request, span, GM_PTX_ILLEGAL_ADDRESS, "an illegal address");
        return false;
    }
    cut(span, access.bytes);
    return true;
}

/* The constant space is a window on device memory, so that the caller sees a kernel read it. */
static bool resolve_constant(gm_ptx_machine *machine, gm_ptx_request request, gm_ptx_span *span) {
    const gm_ptx_module *module = machine->module;
    gm_ptx_span global = *span;
    global.space = GM_PTX_GLOBAL;
    global.offset += module->global_base + module->constants_offset;
    request.origin = GM_PTX_NO_ORIGIN;
    bool is_resolved = resolve_global(machine, &request, &global);
    span->host = global.host;
    span->count = global.count;
    return is_resolved;
}

static bool resolve_bounded(gm_ptx_machine *machine, const gm_ptx_request *request,
                            gm_ptx_span *span) {
    bool may_write = span->space == GM_PTX_SHARED ||
                     (span->space == GM_PTX_LOCAL && request->kind == GM_PTX_STORE);
    if (request->kind != GM_PTX_LOAD && !may_write) {
        refuse(machine, request, span, GM_PTX_INVALID_ADDRESS_SPACE,
               "which that space does not allow");
        return false;
    }
    uint8_t *start = machine->block->shared;
    uint64_t size = machine->shared_bytes;
    if (span->space == GM_PTX_LOCAL) {
        size = machine->path->frame_end;
    } else if (span->space == GM_PTX_CONST) {
        size = machine->module->constants.count;
    } else if (span->space == GM_PTX_PARAM) {
        start = (uint8_t *)machine->launch->arguments;
        size = machine->entry->kernel.parameter_bytes;
    }
    if (span->offset + request->bytes > size) {
        char reason[64];
        snprintf(reason, sizeof reason, "outside the %llu bytes that there are",
                 (unsigned long long)size);
        refuse(machine, request, span, GM_PTX_ILLEGAL_ADDRESS, reason);
        return false;
    }
    cut(span, size - span->offset);
    if (span->space == GM_PTX_CONST) {
        return resolve_constant(machine, *request, span);
    }
    span->host = span->space == GM_PTX_LOCAL
                     ? gm_ptx_local_bytes(machine, span->first, span->offset)
                     : start + span->offset;
    return true;
}

bool gm_ptx_next_span(gm_ptx_machine *machine, gm_ptx_request *request, gm_ptx_span *span) {
    if (request->lanes == 0) {
        return false;
    }
    span->first = gm_ptx_first_lane(request->lanes);
    assert(__builtin_popcount(request->bytes) == 1 && request->bytes <= GM_PTX_WIDEST_ACCESS);
    locate(request->space, request->addresses[span->first], span);
    if ((span->offset & (request->bytes - 1)) != 0) {
        refuse(machine, request, span, GM_PTX_MISALIGNED_ADDRESS, "a misaligned address");
        return false;
    }
    gather_neighbours(request, span);
    bool is_resolved = span->space == GM_PTX_GLOBAL ? resolve_global(machine, request, span)
                                                    : resolve_bounded(machine, request, span);
    request->lanes &= ~(uint32_t)gm_ptx_ones(span->first + span->count);
    if (is_resolved && gm_ptx_is_checked(machine)) {
        gm_ptx_check_span(machine, request, span);
    }
    return is_resolved;
}

static bool needs_memory_lock(const gm_ptx_machine *machine, const gm_ptx_request *request) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    return machine->common->is_parallel && request->space <= GM_PTX_GLOBAL &&
           (request->kind == GM_PTX_ATOMIC || mode->order != GM_PTX_DEFAULT_ORDER ||
            gm_ptx_has(mode, GM_PTX_POLLS));
}

void gm_ptx_lock_memory(gm_ptx_machine *machine, const gm_ptx_request *request) {
    if (needs_memory_lock(machine, request)) {
        pthread_mutex_lock(&machine->common->memory_lock);
    }
}

void gm_ptx_unlock_memory(gm_ptx_machine *machine, const gm_ptx_request *request) {
    if (needs_memory_lock(machine, request)) {
        pthread_mutex_unlock(&machine->common->memory_lock);
    }
}

bool gm_ptx_transfer(gm_ptx_machine *machine, gm_ptx_request request, uint8_t *data) {
    assert(request.kind != GM_PTX_ATOMIC);
    bool stores = request.kind == GM_PTX_STORE;
    request.data = stores ? data : NULL;
    gm_ptx_span span;
    while (gm_ptx_next_span(machine, &request, &span)) {
        for (size_t i = 0; i < span.count; i++) {
            uint8_t *own = data + (span.first + i) * request.bytes;
            uint8_t *memory = span.host + i * span.stride;
            memcpy(stores ? memory : own, stores ? own : memory, request.bytes);
        }
    }
    machine->changes += stores;
    return !gm_ptx_has_failed(machine);
}

bool gm_ptx_require_shared(gm_ptx_machine *machine, const gm_ptx_request *request) {
    GM_PTX_EACH_LANE(lane, request->space == GM_PTX_GENERIC ? request->lanes : 0) {
        gm_ptx_span span = {.first = lane};
        locate(request->space, request->addresses[lane], &span);
        if (span.space != GM_PTX_SHARED) {
            refuse(machine, request, &span, GM_PTX_INVALID_ADDRESS_SPACE,
                   "where the instruction needs shared memory");
            return false;
        }
    }
    return true;
}

bool gm_ptx_peek(gm_ptx_machine *machine, unsigned lane, uint64_t address, uint32_t bytes,
                 uint64_t *value) {
    gm_ptx_lanes addresses = {0};
    addresses[lane] = address;
    gm_ptx_request request = {addresses, 1U << lane, bytes, GM_PTX_GENERIC, GM_PTX_LOAD, 0, NULL};
    gm_ptx_span span;
    if (!gm_ptx_next_span(machine, &request, &span)) {
        return false;
    }
    *value = gm_ptx_load_bytes(span.host, bytes);
    machine->clock++;
    return true;
}
