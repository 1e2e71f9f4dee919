/* What a program asks about its devices. */
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "emulate/emulate.h"
#include "emulate/properties.h"
#include "sim/attributes.h"

enum {
    UUID_BYTES = 16,
    LINK_ATTRIBUTES = 5
};

#define NUMBER(name, number, value) name = (number),
enum {
    GM_SIM_ATTRIBUTES(NUMBER)
};

gm_cu_result emu_get_uuid(void *uuid, int device) {
    EMU_TRY(emu_check_device(device));
    if (uuid == NULL) {
        return GM_CU_INVALID_VALUE;
    }
    snprintf(uuid, UUID_BYTES, "gpumem-sim-%04u", (unsigned)device % GM_SIM_MOST_CARDS);
    return GM_CU_SUCCESS;
}

/* Each field starts with an int's bytes, since a wider one is zeroed and little-endian. */
gm_cu_result emu_get_properties(char *properties, int device) {
#define FIELD(field, attribute, in_12, in_13) {attribute, {in_12, in_13}},
    static const struct {
        int attribute;
        size_t offsets[2];
    } fields[] = {EMU_PROPERTIES(FIELD) EMU_PROPERTIES_OF_12(FIELD) EMU_PROPERTIES_OF_13(FIELD)};
    EMU_TRY(properties ? emu_check_device(device) : GM_CU_INVALID_VALUE);
    bool is_13 = emu_runtime_version() == 13;
    memset(properties, 0, is_13 ? EMU_PROPERTIES_BYTES_IN_13 : EMU_PROPERTIES_BYTES_IN_12);
    for (size_t i = 0; i < GM_COUNT(fields); i++) {
        int value;
        EMU_TRY(SIM(cuDeviceGetAttribute)(&value, fields[i].attribute, device));
        if (fields[i].offsets[is_13] != 0) {
            memcpy(properties + fields[i].offsets[is_13], &value, sizeof value);
        }
    }
    EMU_TRY(SIM(cuDeviceGetName)(properties, EMU_NAME_BYTES, device));
    EMU_TRY(emu_get_uuid(properties + EMU_NAME_BYTES, device));
    return SIM(cuDeviceTotalMem)((size_t *)(properties + EMU_TOTAL_MEMORY_OFFSET), device);
}

gm_cu_result emu_get_bus_id(char *text, int size, int device) {
    int bus;
    EMU_TRY(text && size > 0 ? emu_check_device(device) : GM_CU_INVALID_VALUE);
    EMU_TRY(SIM(cuDeviceGetAttribute)(&bus, PCI_BUS_ID, device));
    snprintf(text, (size_t)size, "0000:%02X:00.0", bus);
    return GM_CU_SUCCESS;
}

/* The text is "domain:bus:device.function" in hexadecimal, without the first or the last part. */
gm_cu_result emu_find_by_bus_id(int *device, const char *text) {
    EMU_TRY(text ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE);
    unsigned domain = 0;
    unsigned bus = 0;
    unsigned slot = 0;
    unsigned function = 0;
    /* NOLINTBEGIN(cert-err34-c) */
    int parts = strchr(text, ':') == strrchr(text, ':')
                    ? sscanf(text, "%8x:%8x.%8x", &bus, &slot, &function)
                    : sscanf(text, "%8x:%8x:%8x.%8x", &domain, &bus, &slot, &function);
    /* NOLINTEND(cert-err34-c) */
    for (int i = 0; parts >= 3 && (domain | slot | function) == 0 && i < emu_device_count(); i++) {
        int own;
        EMU_TRY(SIM(cuDeviceGetAttribute)(&own, PCI_BUS_ID, i));
        if ((unsigned)own == bus) {
            return gm_sim_answer(device, i);
        }
    }
    return parts >= 3 ? GM_CU_INVALID_DEVICE : GM_CU_INVALID_VALUE;
}

gm_cu_result emu_get_capability(int *major, int *minor, int device) {
    EMU_TRY(emu_check_device(device));
    EMU_TRY(gm_sim_answer(major, GM_SIM_ARCHITECTURE / 10));
    return gm_sim_answer(minor, GM_SIM_ARCHITECTURE % 10);
}

gm_cu_result emu_get_priorities(int *least, int *greatest) {
    (void)gm_sim_answer(least, 0);
    (void)gm_sim_answer(greatest, GM_SIM_HIGHEST_PRIORITY);
    return GM_CU_SUCCESS;
}

gm_cu_result emu_can_reach(int *answer, int device, int peer) {
    EMU_TRY(emu_check_device(device));
    EMU_TRY(emu_check_device(peer));
    return gm_sim_answer(answer, device != peer);
}

/* Its rank is 0, and it has access and atomics, but no arrays. */
gm_cu_result emu_get_link(int *value, int attribute, int device, int peer) {
    EMU_TRY(device == peer ? GM_CU_INVALID_DEVICE : emu_can_reach(value, device, peer));
    *value = attribute == 2 || attribute == 3;
    return attribute >= 1 && attribute <= LINK_ATTRIBUTES ? GM_CU_SUCCESS : GM_CU_INVALID_VALUE;
}

gm_cu_result emu_reach_context(gm_cu_context peer, bool reaches) {
    int device;
    EMU_TRY(peer ? emu_device_of(peer, &device) : GM_CU_INVALID_CONTEXT);
    return SIM(reach_peer)(device, reaches);
}

/* By CUlimit: the stack, printf's buffer, the heap, two for nested launches and two for the cache.
 * All but the heap are only remembered. */
static size_t *limit_of(int limit) {
    static const size_t usual[] = {1024, GM_MIB, GM_PTX_USUAL_HEAP_BYTES, 2, 2048, 64, 0};
    static size_t limits[GM_SIM_MOST_CARDS][GM_COUNT(usual)];
    size_t *own = limits[emu_current_device()];
    if (own[GM_CU_LIMIT_MALLOC_HEAP_SIZE] == 0) {
        memcpy(own, usual, sizeof usual);
    }
    return (size_t)limit < GM_COUNT(usual) ? &own[limit] : NULL;
}

gm_cu_result emu_get_limit(size_t *value, int limit) {
    const size_t *place = limit_of(limit);
    return place ? gm_sim_answer(value, *place) : GM_CU_UNSUPPORTED_LIMIT;
}

gm_cu_result emu_set_limit(int limit, size_t value) {
    size_t *place = limit_of(limit);
    if (place == NULL) {
        return GM_CU_UNSUPPORTED_LIMIT;
    }
    EMU_TRY(limit == GM_CU_LIMIT_MALLOC_HEAP_SIZE ? SIM(size_heap)(value) : GM_CU_SUCCESS);
    *place = value;
    return GM_CU_SUCCESS;
}
