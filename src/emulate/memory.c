/* Allocating and freeing, the devices' pools, and questions about addresses. */
#include <string.h>

#include "base/size.h"
#include "emulate/emulate.h"

enum {
    PITCH_ALIGNMENT = 512,
    PLACES_OF_AN_ALLOCATION = 3 /* the innermost is often a wrapper that all of them share */
};

static gm_cu_pool default_pools[GM_SIM_MOST_CARDS];
static gm_cu_pool chosen_pools[GM_SIM_MOST_CARDS];

static gm_cu_result give(void *place, gm_cu_ptr ptr) {
    if (place == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    memcpy(place, &ptr, sizeof ptr);
    return GM_CU_SUCCESS;
}

static void name_callers_too(void) {
    gm_sim_origin origin = emu_call_site(PLACES_OF_AN_ALLOCATION);
    gm_sim_swap_origin(&origin);
}

gm_cu_result emu_allocate(void *place, size_t bytes, emu_memory memory, unsigned flags) {
    EMU_TRY(place ? emu_check_no_capture() : GM_CU_INVALID_VALUE);
    if (bytes == 0 && emu_runtime_version() != 0) {
        return give(place, 0);
    }
    name_callers_too();
    gm_cu_ptr ptr = 0;
    void *host = NULL;
    gm_cu_result result = memory == EMU_DEVICE    ? SIM(cuMemAlloc)(&ptr, bytes)
                          : memory == EMU_MANAGED ? SIM(cuMemAllocManaged)(&ptr, bytes, flags)
                                                  : SIM(cuMemHostAlloc)(&host, bytes, flags);
    ptr = host ? (uintptr_t)host : ptr;
    emu_note_allocation(ptr, bytes, result, memory, 0);
    give(place, ptr);
    return result;
}

gm_cu_result emu_allocate_rows(void *place, size_t *pitch, size_t width, size_t height) {
    size_t bytes;
    EMU_TRY(gm_sim_answer(pitch, gm_round_up(gm_min(width, GM_SIZE_MAX), PITCH_ALIGNMENT)));
    return emu_allocate(place, __builtin_mul_overflow(*pitch, height, &bytes) ? SIZE_MAX : bytes,
                        EMU_DEVICE, 0);
}

gm_cu_result emu_allocate_box(emu_pitched *box, emu_extent extent) {
    size_t rows;
    EMU_TRY(gm_sim_answer(box, ((emu_pitched){.width = extent.x, .height = extent.y})));
    return emu_allocate_rows((void *)&box->ptr, &box->pitch, extent.x,
                             __builtin_mul_overflow(extent.y, extent.z, &rows) ? SIZE_MAX : rows);
}

gm_cu_result emu_register_host(void *host, size_t bytes, unsigned flags) {
    name_callers_too();
    EMU_TRY(SIM(cuMemHostRegister)(host, bytes, flags));
    emu_note_allocation((uintptr_t)host, bytes, GM_CU_SUCCESS, EMU_PINNED, 0);
    return GM_CU_SUCCESS;
}

gm_cu_result emu_create_physical(gm_cu_physical *physical, size_t bytes,
                                 const gm_cu_physical_properties *properties, gm_cu_flags flags) {
    name_callers_too();
    EMU_TRY(SIM(cuMemCreate)(physical, bytes, properties, flags));
    emu_note_allocation(EMU_PHYSICAL_KEY(*physical), bytes, GM_CU_SUCCESS, EMU_PHYSICAL, 0);
    return GM_CU_SUCCESS;
}

/* After a fault the free fails, but the program has done its part. */
gm_cu_result emu_end_free(gm_cu_ptr ptr, gm_cu_result result) {
    if (result == GM_CU_SUCCESS || gm_cu_is_sticky(result)) {
        emu_note_free(ptr);
    }
    return result;
}

gm_cu_result emu_free(gm_cu_ptr ptr, emu_memory memory) {
    if (ptr == 0) {
        return GM_CU_SUCCESS;
    }
    EMU_TRY(emu_check_no_capture());
    return emu_end_free(ptr, memory == EMU_PINNED ? SIM(cuMemFreeHost)((void *)(uintptr_t)ptr)
                                                  : SIM(cuMemFree)(ptr));
}

gm_cu_result emu_get_pool(gm_cu_pool *pool, int device, bool is_default) {
    EMU_TRY(emu_check_device(device));
    if (default_pools[device] == NULL) {
        gm_cu_pool_properties properties = {.type = GM_CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = {GM_CU_MEM_LOCATION_TYPE_DEVICE, device}};
        EMU_TRY(SIM(cuMemPoolCreate)(&default_pools[device], &properties));
    }
    return gm_sim_answer(pool, is_default || chosen_pools[device] == NULL ? default_pools[device]
                                                                          : chosen_pools[device]);
}

gm_cu_result emu_set_pool(int device, gm_cu_pool pool) {
    EMU_TRY(pool ? emu_check_device(device) : GM_CU_INVALID_VALUE);
    chosen_pools[device] = pool;
    return GM_CU_SUCCESS;
}

gm_cu_result emu_destroy_pool(gm_cu_pool pool) {
    for (int device = 0; device < emu_device_count(); device++) {
        if (pool == default_pools[device]) {
            return GM_CU_INVALID_VALUE;
        }
        chosen_pools[device] = chosen_pools[device] == pool ? NULL : chosen_pools[device];
    }
    return SIM(cuMemPoolDestroy)(pool);
}

static bool is_capturing(gm_cu_stream stream) {
    int status = 0;
    emu_describe_capture(stream, &status, NULL, NULL, NULL, NULL);
    return status != 0;
}

/* A capture only chooses the address, which each launch of the graph then allocates. */
static gm_cu_result capture_allocation(emu_memory_node node, gm_cu_stream stream) {
    EMU_TRY(SIM(cuMemFreeAsync)(node.ptr, stream));
    return emu_issue((emu_operation){.kind = EMU_ALLOCATION_NODE, .memory = node}, stream);
}

gm_cu_result emu_allocate_on(void *place, size_t bytes, gm_cu_pool pool, gm_cu_stream stream) {
    gm_sim_stream_facts facts;
    EMU_TRY(place ? SIM(describe_stream)(stream, &facts) : GM_CU_INVALID_VALUE);
    EMU_TRY(pool ? GM_CU_SUCCESS : emu_get_pool(&pool, facts.card, false));
    if (bytes == 0) {
        return give(place, 0);
    }
    name_callers_too();
    gm_cu_ptr ptr = 0;
    gm_cu_result result = SIM(cuMemAllocFromPoolAsync)(&ptr, bytes, pool, stream);
    give(place, ptr);
    if (ptr != 0 && is_capturing(stream)) {
        return capture_allocation((emu_memory_node){ptr, bytes, pool}, stream);
    }
    emu_note_allocation(ptr, bytes, result, EMU_POOLED, facts.number);
    return result;
}

gm_cu_result emu_run_allocation(emu_memory_node node, gm_cu_stream stream) {
    gm_cu_result result = SIM(allocate_again)(node.ptr, node.bytes, node.pool, stream);
    emu_note_allocation(result == GM_CU_SUCCESS ? node.ptr : 0, node.bytes, result, EMU_POOLED, 0);
    return result;
}

gm_cu_result emu_free_on(gm_cu_ptr ptr, gm_cu_stream stream) {
    gm_sim_address facts;
    EMU_TRY(SIM(describe_address)(ptr, &facts));
    if (ptr == 0 || (facts.base != 0 && !facts.is_pooled)) {
        return emu_free(ptr, EMU_DEVICE);
    }
    return is_capturing(stream)
               ? emu_issue((emu_operation){.kind = EMU_FREE_NODE, .memory.ptr = ptr}, stream)
               : emu_end_free(ptr, SIM(cuMemFreeAsync)(ptr, stream));
}

gm_cu_result emu_describe_pointer(emu_pointer_attributes *attributes, const void *pointer) {
    gm_sim_address facts;
    EMU_TRY(attributes ? SIM(describe_address)((uintptr_t)pointer, &facts) : GM_CU_INVALID_VALUE);
    void *same = (void *)(uintptr_t)pointer;
    bool is_on_card = facts.base != 0 && !facts.is_pinned && !facts.is_managed;
    *attributes = (emu_pointer_attributes){is_on_card         ? GM_CU_MEMORYTYPE_DEVICE
                                           : facts.is_managed ? EMU_MEMORY_MANAGED
                                           : facts.is_pinned  ? GM_CU_MEMORYTYPE_HOST
                                                              : 0,
                                           facts.base ? facts.card : EMU_NO_DEVICE,
                                           facts.base ? same : NULL, is_on_card ? NULL : same};
    return GM_CU_SUCCESS;
}

static gm_cu_result get_pointer_attribute(void *value, int attribute, gm_cu_ptr ptr,
                                          gm_sim_address facts) {
    int type = facts.is_pinned ? GM_CU_MEMORYTYPE_HOST : GM_CU_MEMORYTYPE_DEVICE;
    switch (attribute) {
    case EMU_POINTER_CONTEXT:
        return give(value, facts.base ? (uintptr_t)emu_context_of(facts.card) : 0);
    case EMU_POINTER_MEMORY_TYPE:
        return gm_sim_answer((int *)value, facts.base ? type : 0);
    case EMU_POINTER_ON_DEVICE:
        return give(value, facts.base ? ptr : 0);
    case EMU_POINTER_ON_HOST:
        return give(value, facts.is_pinned || facts.is_managed ? ptr : 0);
    case EMU_POINTER_IS_MANAGED:
        return gm_sim_answer((int *)value, facts.is_managed);
    case EMU_POINTER_DEVICE:
        return gm_sim_answer((int *)value, facts.base ? facts.card : EMU_NO_DEVICE);
    case EMU_POINTER_RANGE_START:
        return give(value, facts.base);
    case EMU_POINTER_RANGE_SIZE:
        return give(value, facts.bytes);
    default:
        return emu_unsupported("that attribute");
    }
}

gm_cu_result emu_get_pointer_attributes(unsigned count, const int *attributes, void **values,
                                        gm_cu_ptr ptr, bool must_be_known) {
    gm_sim_address facts;
    EMU_TRY(attributes && values ? SIM(describe_address)(ptr, &facts) : GM_CU_INVALID_VALUE);
    EMU_TRY(must_be_known && facts.base == 0 ? GM_CU_INVALID_VALUE : GM_CU_SUCCESS);
    for (unsigned i = 0; i < count; i++) {
        EMU_TRY(get_pointer_attribute(values[i], attributes[i], ptr, facts));
    }
    return GM_CU_SUCCESS;
}

gm_cu_result emu_get_range(gm_cu_ptr *base, size_t *bytes, gm_cu_ptr ptr) {
    gm_sim_address facts;
    EMU_TRY(SIM(describe_address)(ptr, &facts));
    give(base, facts.base);
    give(bytes, facts.bytes);
    return facts.base ? GM_CU_SUCCESS : GM_CU_NOT_FOUND;
}

gm_cu_result emu_get_device_pointer(void *place, void *host) {
    gm_sim_address facts;
    EMU_TRY(SIM(describe_address)((uintptr_t)host, &facts));
    return facts.is_pinned || facts.is_managed ? give(place, (uintptr_t)host) : GM_CU_INVALID_VALUE;
}

gm_cu_result emu_get_host_flags(unsigned *flags, void *host) {
    gm_sim_address facts;
    EMU_TRY(SIM(describe_address)((uintptr_t)host, &facts));
    return facts.is_pinned ? gm_sim_answer(flags, facts.host_flags) : GM_CU_INVALID_VALUE;
}

gm_cu_result emu_check_managed(gm_cu_ptr ptr, size_t bytes, gm_cu_stream stream) {
    gm_sim_address facts;
    EMU_TRY(emu_describe_stream(stream, NULL, NULL, NULL));
    EMU_TRY(SIM(describe_address)(ptr, &facts));
    return facts.is_managed && bytes <= facts.base + facts.bytes - ptr ? GM_CU_SUCCESS
                                                                       : GM_CU_INVALID_VALUE;
}

gm_cu_result emu_prefetch(gm_cu_ptr ptr, size_t bytes, gm_cu_location location,
                          gm_cu_stream stream) {
    EMU_TRY(location.type != 0 ? emu_check_managed(ptr, bytes, stream) : GM_CU_INVALID_VALUE);
    bool is_card =
        location.type == GM_CU_MEM_LOCATION_TYPE_DEVICE && location.id != GM_CU_DEVICE_CPU;
    return is_card ? emu_check_device(location.id) : GM_CU_SUCCESS;
}
