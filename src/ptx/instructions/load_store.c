/* ld, ldu and st. */
#include "ptx/check/check.h"
#include "ptx/instructions/form.h"
#include "ptx/run/access.h"

static gm_ptx_request request_for(const gm_ptx_machine *machine, gm_ptx_access_kind kind,
                                  uint64_t *scratch) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    return (gm_ptx_request){gm_ptx_read(machine, machine->sources, scratch),
                            machine->active,
                            mode->types[0].bits / 8U * mode->elements,
                            mode->space,
                            kind,
                            gm_ptx_origin_of(machine, machine->sources),
                            NULL};
}

/* Inlined for each size and for the strides of a whole warp, so that the copies vectorize. */
GM_PTX_INLINE void gather_by(uint64_t *restrict values, const uint8_t *restrict host, size_t count,
                             size_t stride, size_t bytes) {
    for (size_t i = 0; i < count; i++) {
        values[i] = gm_ptx_load_bytes(host + i * stride, bytes);
    }
}

GM_PTX_INLINE void gather(uint64_t *values, const uint8_t *host, const gm_ptx_span *span,
                          size_t bytes) {
    if (span->count == GM_PTX_LANES && span->stride == 0) {
        gather_by(values, host, GM_PTX_LANES, 0, bytes);
    } else if (span->count == GM_PTX_LANES && span->stride == bytes) {
        gather_by(values, host, GM_PTX_LANES, bytes, bytes);
    } else {
        gather_by(values, host, span->count, span->stride, bytes);
    }
}

GM_PTX_INLINE void scatter_by(uint8_t *restrict host, const uint64_t *restrict values, size_t count,
                              size_t stride, size_t bytes) {
    for (size_t i = 0; i < count; i++) {
        memcpy(host + i * stride, &values[i], bytes);
    }
}

GM_PTX_INLINE void scatter(uint8_t *host, const uint64_t *values, const gm_ptx_span *span,
                           size_t bytes) {
    if (span->count == GM_PTX_LANES && span->stride == bytes) {
        scatter_by(host, values, GM_PTX_LANES, bytes, bytes);
    } else {
        scatter_by(host, values, span->count, span->stride, bytes);
    }
}

static void load_element(uint64_t *values, const uint8_t *host, const gm_ptx_span *span,
                         size_t bytes) {
    if (bytes == 4) {
        gather(values, host, span, 4);
    } else if (bytes == 8) {
        gather(values, host, span, 8);
    } else if (bytes == 2) {
        gather(values, host, span, 2);
    } else {
        gather(values, host, span, 1);
    }
}

static void store_element(uint8_t *host, const uint64_t *values, const gm_ptx_span *span,
                          size_t bytes) {
    if (bytes == 4) {
        scatter(host, values, span, 4);
    } else if (bytes == 8) {
        scatter(host, values, span, 8);
    } else if (bytes == 2) {
        scatter(host, values, span, 2);
    } else {
        scatter(host, values, span, 1);
    }
}

/* The origin of the element that lies `offset` bytes into the span's first lane. */
static uint64_t origin_in_memory(const gm_ptx_machine *machine, const gm_ptx_span *span,
                                 size_t offset, size_t bytes) {
    if (span->space == GM_PTX_LOCAL) {
        uint64_t origin =
            gm_ptx_origin_get(gm_ptx_local_word(machine, span->offset + offset), 1U << span->first);
        return bytes == 8 ? origin : gm_ptx_origin_lose(origin);
    }
    if (bytes != 8) {
        return GM_PTX_NO_ORIGIN;
    }
    uint64_t value = gm_ptx_load_bytes(span->host + offset, 8);
    bool is_pointer = gm_ptx_is_global_address(machine->launch, value);
    if (span->space != GM_PTX_PARAM) {
        /* The difference of two loaded pointers must not be taken for a plain offset. */
        return is_pointer || machine->has_stored_taint ? GM_PTX_UNKNOWN_ORIGIN : GM_PTX_NO_ORIGIN;
    }
    if (span->count > 1 && span->stride != 0) {
        return GM_PTX_UNKNOWN_ORIGIN;
    }
    return is_pointer ? value : GM_PTX_NO_ORIGIN;
}

static void load(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    gm_ptx_type type = mode->types[0];
    gm_ptx_lanes scratch;
    gm_ptx_request request = request_for(machine, GM_PTX_LOAD, scratch);
    size_t bytes = type.bits / 8U;
    gm_ptx_lanes values[GM_PTX_MOST_ELEMENTS];
    uint64_t origins[GM_PTX_MOST_ELEMENTS] = {0};
    size_t elements = mode->elements;
    for (size_t i = 0; i < elements; i++) {
        memset(values[i], 0, sizeof values[i]);
    }
    gm_ptx_span span;
    gm_ptx_lock_memory(machine, &request);
    for (bool is_first = true; gm_ptx_next_span(machine, &request, &span); is_first = false) {
        for (size_t i = 0; i < elements; i++) {
            load_element(values[i] + span.first, span.host + i * bytes, &span, bytes);
            uint64_t origin = origin_in_memory(machine, &span, i * bytes, bytes);
            origins[i] = is_first ? origin : gm_ptx_origin_merge(origins[i], origin);
        }
    }
    gm_ptx_unlock_memory(machine, &request);
    if (gm_ptx_has_failed(machine)) {
        return;
    }
    if (gm_ptx_has(mode, GM_PTX_POLLS)) {
        gm_ptx_note_poll(machine, request.addresses, values[0]);
    }
    for (size_t i = 0; i < elements; i++) {
        if (type.kind == GM_PTX_SIGNED && machine->results[i].bits > type.bits) {
            for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
                values[i][lane] = gm_ptx_extend(values[i][lane], type);
            }
        }
        gm_ptx_write(machine, &machine->results[i], values[i], origins[i]);
    }
}

GM_PTX_INLINE void gather_at(uint64_t *restrict values, const uint8_t *restrict host,
                             const uint32_t *restrict offsets, size_t bytes) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < GM_PTX_LANES; lane++) {
        values[lane] = gm_ptx_load_bytes(host + offsets[lane], bytes);
    }
}

/* A plain load of 16 or 32 bits, or a vector of them. These need no sign extension and cannot be
 * pointers, so a whole warp's values go straight to their register. */
GM_PTX_INLINE void load_shared_inline(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    uint32_t bytes = mode->types[0].bits / 8U;
    uint32_t offsets[GM_PTX_LANES];
    const uint8_t *host =
        gm_ptx_resolve_shared(machine, machine->sources, bytes * mode->elements, offsets);
    bool is_checked = gm_ptx_is_checked(machine);
    if (!host || (is_checked && machine->instruction->traits.strength != GM_PTX_WEAK)) {
        load(machine);
        return;
    }
    if (is_checked) {
        gm_ptx_check_shared_load(machine, offsets, bytes * mode->elements);
    }
    for (size_t i = 0; i < mode->elements; i++, host += bytes) {
        const gm_ptx_operand *result = &machine->results[i];
        bool is_whole = machine->active == GM_PTX_ALL_LANES && result->kind == GM_PTX_REGISTER;
        gm_ptx_lanes scratch;
        uint64_t *values = is_whole ? machine->registers[result->slot].lanes : scratch;
        if (bytes == 4) {
            gather_at(values, host, offsets, 4);
        } else {
            gather_at(values, host, offsets, 2);
        }
        if (is_whole) {
            gm_ptx_origin_set(&machine->registers[result->slot].provenance, GM_PTX_ALL_LANES,
                              GM_PTX_NO_ORIGIN);
        } else {
            gm_ptx_write(machine, result, values, GM_PTX_NO_ORIGIN);
        }
    }
}

static void load_shared(gm_ptx_machine *machine) {
    load_shared_inline(machine);
}

GM_PTX_WIDE_TARGET static void load_shared_wide(gm_ptx_machine *machine) {
    load_shared_inline(machine);
}

/* Local memory keeps origins, for calls and spills. Other memory does not, so once a value derived
 * from a pointer is stored there, every 64-bit load from it has an unknown origin. */
static void store_origin(gm_ptx_machine *machine, const gm_ptx_span *span, size_t offset,
                         size_t bytes, uint64_t origin) {
    if (span->space != GM_PTX_LOCAL) {
        machine->has_stored_taint |= origin != GM_PTX_NO_ORIGIN;
        machine->changes++;
        return;
    }
    gm_ptx_provenance *word = gm_ptx_local_word(machine, span->offset + offset);
    uint32_t lane = 1U << span->first;
    gm_ptx_origin_set(word, lane,
                      bytes == 8 ? origin
                                 : gm_ptx_origin_lose(origin | gm_ptx_origin_get(word, lane)));
}

GM_PTX_INLINE void scatter_at(uint8_t *host, const uint64_t *values, const uint32_t *offsets,
                              uint32_t lanes, size_t bytes) {
    GM_PTX_EACH_LANE(lane, lanes) {
        memcpy(host + offsets[lane], &values[lane], bytes);
    }
}

static void store_shared(uint8_t *host, const uint64_t *values, const uint32_t *offsets,
                         uint32_t lanes, size_t bytes) {
    if (bytes == 4) {
        scatter_at(host, values, offsets, lanes, 4);
    } else if (bytes == 8) {
        scatter_at(host, values, offsets, lanes, 8);
    } else if (bytes == 2) {
        scatter_at(host, values, offsets, lanes, 2);
    } else {
        scatter_at(host, values, offsets, lanes, 1);
    }
}

static void store(gm_ptx_machine *machine) {
    const gm_ptx_mode *mode = &machine->instruction->mode;
    size_t elements = mode->elements;
    size_t bytes = mode->types[0].bits / 8U;
    gm_ptx_lanes scratch[GM_PTX_MOST_ELEMENTS + 1];
    gm_ptx_request request = request_for(machine, GM_PTX_STORE, scratch[0]);
    const uint64_t *values[GM_PTX_MOST_ELEMENTS];
    uint64_t origins[GM_PTX_MOST_ELEMENTS];
    for (size_t i = 0; i < elements; i++) {
        values[i] = gm_ptx_read(machine, &machine->sources[i + 1], scratch[i + 1]);
        origins[i] = gm_ptx_origin_of(machine, &machine->sources[i + 1]);
    }
    uint8_t data[GM_PTX_LANES * GM_PTX_WIDEST_ACCESS];
    if (gm_ptx_is_checked(machine)) {
        gm_ptx_span all = {.count = GM_PTX_LANES, .stride = request.bytes};
        for (size_t i = 0; i < elements; i++) {
            store_element(data + i * bytes, values[i], &all, bytes);
        }
        request.data = data;
    }
    gm_ptx_span span = {.space = GM_PTX_SHARED};
    uint32_t offsets[GM_PTX_LANES];
    uint8_t *shared = mode->space == GM_PTX_SHARED && !request.data
                          ? gm_ptx_resolve_shared(machine, machine->sources, request.bytes, offsets)
                          : NULL;
    if (shared) {
        for (size_t i = 0; i < elements; i++) {
            store_shared(shared + i * bytes, values[i], offsets, request.lanes, bytes);
            store_origin(machine, &span, i * bytes, bytes, origins[i]);
        }
        return;
    }
    gm_ptx_lock_memory(machine, &request);
    while (gm_ptx_next_span(machine, &request, &span)) {
        for (size_t i = 0; i < elements; i++) {
            store_element(span.host + i * bytes, values[i] + span.first, &span, bytes);
            store_origin(machine, &span, i * bytes, bytes, origins[i]);
        }
    }
    gm_ptx_unlock_memory(machine, &request);
}

#define HINTS                                                                                      \
    "[L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate] "       \
    "[" GM_PTX_EVICTIONS "] [L2::cache_hint] [mmio] [" GM_PTX_SCOPES "]"
#define DATA "[v2|v4|v8] b8|u8|s8|b128|" GM_PTX_REGISTER_TYPES

const gm_ptx_form gm_ptx_load_store_forms[] = {
    {"ld", "[v2|v4] b16|u16|b32|u32|f32 shared|shared::cta", "=A+* m", .execute = load_shared,
     .execute_wide = load_shared_wide},
    {"ld",
     DATA " [" GM_PTX_SPACES "] [weak|volatile|relaxed|acquire] [ca|cg|cs|lu|cv] [nc] " HINTS
          " " GM_PTX_PREFETCHES,
     "=A+* m q?", .execute = load},
    {"ldu", DATA " [global]", "=A+* m", .execute = load},
    {"st",
     DATA " [global|local|param|param::func|" GM_PTX_SHARED_SPACES "] "
          "[weak|volatile|relaxed|release] [wb|cg|cs|wt] " HINTS,
     "m A+* q?", .execute = store},
    {0},
};
