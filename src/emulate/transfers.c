/* Describes copies and fills, of bytes, rows and boxes. */
#include "base/size.h"
#include "emulate/emulate.h"

static emu_operation failed(gm_cu_result code) {
    return (emu_operation){.failure = code};
}

/* With unified addressing, a side that is said to be the host's may be anywhere. */
emu_operation emu_copy_rows(gm_cu_ptr to, size_t to_pitch, gm_cu_ptr from, size_t from_pitch,
                            size_t width, size_t height, int direction) {
    if (direction < 0 || direction > EMU_ANY_DIRECTION) {
        return failed(EMU_INVALID_DIRECTION);
    }
    bool is_within = direction == EMU_DEVICE_TO_DEVICE;
    return (emu_operation){
        .kind = EMU_COPY_NODE,
        .transfer = {.to = {to, to_pitch, is_within || direction == EMU_HOST_TO_DEVICE},
                     .from = {from, from_pitch, is_within || direction == EMU_DEVICE_TO_HOST},
                     .width = width,
                     .height = height},
        .depth = 1};
}

emu_operation emu_copy(gm_cu_ptr to, gm_cu_ptr from, size_t bytes, int direction) {
    return emu_copy_rows(to, bytes, from, bytes, bytes, 1, direction);
}

emu_operation emu_copy_peer(gm_cu_ptr to, int target, gm_cu_ptr from, int source, size_t bytes) {
    if (emu_check_device(target) != GM_CU_SUCCESS || emu_check_device(source) != GM_CU_SUCCESS) {
        return failed(emu_runtime_version() != 0 ? GM_CU_INVALID_DEVICE : GM_CU_INVALID_CONTEXT);
    }
    emu_operation copy = emu_copy(to, from, bytes, EMU_DEVICE_TO_DEVICE);
    copy.transfer.peers = UINT32_C(1) << target | UINT32_C(1) << source;
    return copy;
}

emu_operation emu_copy_symbol(const void *symbol, size_t offset, const void *other, size_t bytes,
                              int direction, bool is_target) {
    gm_cu_ptr ptr;
    size_t size;
    gm_cu_result result = emu_resolve_symbol(&ptr, &size, symbol);
    if (result != GM_CU_SUCCESS) {
        return failed(result);
    }
    if (offset > size || bytes > size - offset) {
        emu_tell("finding",
                 "OutOfBounds: the %s (%s) copies %zu bytes at offset %zu of a variable "
                 "that has %zu",
                 emu_call_name(), gm_sim_get_origin().text, bytes, offset, size);
        return failed(GM_CU_INVALID_VALUE);
    }
    return is_target ? emu_copy(ptr + offset, (uintptr_t)other, bytes, direction)
                     : emu_copy((uintptr_t)other, ptr + offset, bytes, direction);
}

static gm_cu_ptr corner_of(const emu_side_3d *side) {
    return (uintptr_t)side->memory.ptr + side->at.x +
           (side->at.y + side->at.z * side->memory.height) * side->memory.pitch;
}

emu_operation emu_copy_box(const emu_copy_3d *copy) {
    if (copy == NULL || copy->to.array || copy->from.array) {
        return failed(copy ? emu_unsupported("an array") : GM_CU_INVALID_VALUE);
    }
    const emu_pitched *to = &copy->to.memory;
    const emu_pitched *from = &copy->from.memory;
    emu_operation box = emu_copy_rows(corner_of(&copy->to), to->pitch, corner_of(&copy->from),
                                      from->pitch, copy->extent.x, copy->extent.y, copy->direction);
    box.depth = copy->extent.z;
    box.to_slice = to->pitch * to->height;
    box.from_slice = from->pitch * from->height;
    return box;
}

/* The driver says of each side whether it is the host's, and has a field for either address. */
static emu_side_3d side_of(const gm_cu_peer_side_3d *side) {
    bool is_host = side->memory_type == GM_CU_MEMORYTYPE_HOST;
    bool is_linear = is_host || side->memory_type == GM_CU_MEMORYTYPE_DEVICE ||
                     side->memory_type == GM_CU_MEMORYTYPE_UNIFIED;
    uintptr_t base = is_host ? (uintptr_t)side->host : side->ptr;
    return (emu_side_3d){is_linear ? NULL : side->array,
                         {side->x, side->y, side->z},
                         {is_linear ? (void *)base : NULL, side->pitch, 0, side->height}};
}

emu_operation emu_driver_copy_box(const gm_cu_peer_copy_3d *copy) {
    return emu_copy_box(copy ? &(emu_copy_3d){side_of(&copy->from),
                                              side_of(&copy->to),
                                              {copy->width, copy->height, copy->depth},
                                              EMU_ANY_DIRECTION}
                             : NULL);
}

static gm_cu_peer_side_3d flat(gm_cu_side_2d side) {
    return (gm_cu_peer_side_3d){side.x,
                                side.y,
                                .memory_type = side.memory_type,
                                .host = side.host,
                                .ptr = side.ptr,
                                .array = side.array,
                                .pitch = side.pitch};
}

emu_operation emu_driver_copy_rows(const gm_cu_copy_2d *copy) {
    return emu_driver_copy_box(
        copy ? &(gm_cu_peer_copy_3d){flat(copy->from), flat(copy->to), copy->width, copy->height, 1}
             : NULL);
}

emu_operation emu_fill_rows(const emu_fill_node *fill) {
    unsigned size = fill ? fill->element_bytes : 0;
    if ((size != 1 && size != 2 && size != 4) || fill->ptr % size != 0) {
        return failed(GM_CU_INVALID_VALUE);
    }
    uint64_t width = gm_min(fill->width, GM_SIZE_MAX / 4) * size;
    return (emu_operation){
        .kind = EMU_FILL_NODE,
        .transfer = {.to = {fill->ptr, fill->height > 1 ? fill->pitch : width, true},
                     .width = width,
                     .height = fill->height,
                     .pattern = fill->value,
                     .pattern_bytes = (uint8_t)size},
        .depth = 1};
}

emu_operation emu_fill(gm_cu_ptr ptr, unsigned value, unsigned element_bytes, size_t count) {
    return emu_fill_rows(&(emu_fill_node){ptr, 0, value, element_bytes, count, 1});
}

emu_operation emu_fill_box(emu_pitched box, int value, emu_extent extent) {
    emu_operation fill = emu_fill_rows(
        &(emu_fill_node){(uintptr_t)box.ptr, box.pitch, (unsigned)value, 1, extent.x, extent.y});
    fill.depth = extent.z;
    fill.to_slice = box.pitch * box.height;
    return fill;
}
