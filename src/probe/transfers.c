/* Questions about pinned and managed memory, copies of rows, and copies between GPUs. */
#include <string.h>

#include "probe/inside.h"

enum {
    BYTES = 4096
};

static gm_kind say_whether_right(gm_probe *probe, bool is_right) {
    return gm_probe_say(probe, is_right ? "yes" : "no, the bytes are wrong");
}

gm_kind gm_probe_pin(gm_probe *probe, char **host) {
    GM_NEED(probe, cuMemHostAlloc, (void **)host, BYTES,
            GM_CU_MEMHOSTALLOC_PORTABLE | GM_CU_MEMHOSTALLOC_DEVICEMAP);
    memset(*host, 0, BYTES);
    return GM_OK;
}

/* Treats memory that the host can address as gpumem treats any block. */
static gm_kind use_as_device_memory(gm_probe *probe, gm_cu_ptr ptr) {
    GM_TRY(gm_probe_exercise(probe, ptr));
    GM_NEED(probe, cuMemsetD8Async, ptr + 8, 'x', 4, probe->stream);
    GM_NEED(probe, cuMemcpyDtoDAsync, probe->word, ptr + 8, 4, probe->stream);
    GM_NEED(probe, cuMemcpyAsync, ptr + 12, probe->word, 4, probe->stream);
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    return say_whether_right(probe, memcmp((char *)(uintptr_t)ptr + 8, "xxxxxxxx", 8) == 0);
}

gm_kind gm_ask_pinned(gm_probe *probe) {
    char *host = NULL;
    GM_TRY(gm_probe_pin(probe, &host));
    return use_as_device_memory(probe, (uintptr_t)host);
}

gm_kind gm_ask_managed(gm_probe *probe) {
    GM_TRY(gm_probe_require(probe, GM_CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                            "managed memory that moves on demand"));
    gm_cu_ptr ptr = 0;
    GM_NEED(probe, cuMemAllocManaged, &ptr, BYTES, GM_CU_MEM_ATTACH_GLOBAL);
    GM_NEED(probe, cuMemPrefetchAsync, ptr + 256, 1000, probe->device, probe->stream);
    GM_NEED(probe, cuMemPrefetchAsync, ptr + 256, 1000, GM_CU_DEVICE_CPU, probe->stream);
    return use_as_device_memory(probe, ptr);
}

static gm_kind reads_as(gm_probe *probe, gm_cu_ptr ptr, const char *expected) {
    static char read[16];
    GM_NEED(probe, cuMemcpyDtoHAsync, read, ptr, strlen(expected), probe->stream);
    GM_NEED(probe, cuStreamSynchronize, probe->stream);
    return say_whether_right(probe, memcmp(read, expected, strlen(expected)) == 0);
}

gm_kind gm_ask_odd_pitch(gm_probe *probe) {
    char *host = NULL;
    gm_cu_ptr ptr = 0;
    GM_TRY(gm_probe_pin(probe, &host));
    GM_NEED(probe, cuMemAlloc, &ptr, BYTES);
    memcpy(host, "abc..def..ghi", sizeof "abc..def..ghi");
    gm_cu_side_2d pinned = {
        .memory_type = GM_CU_MEMORYTYPE_UNIFIED, .ptr = (uintptr_t)host, .pitch = 5};
    gm_cu_side_2d sparse = {.memory_type = GM_CU_MEMORYTYPE_DEVICE, .ptr = ptr + 1, .pitch = 7};
    gm_cu_side_2d packed = {.memory_type = GM_CU_MEMORYTYPE_DEVICE, .ptr = ptr + 99, .pitch = 3};
    GM_NEED(probe, cuMemcpy2DAsync, &(gm_cu_copy_2d){pinned, sparse, 3, 3}, probe->stream);
    GM_NEED(probe, cuMemcpy2DAsync, &(gm_cu_copy_2d){sparse, packed, 3, 3}, probe->stream);
    return reads_as(probe, packed.ptr, "abcdefghi");
}

gm_kind gm_ask_priority(gm_probe *probe) {
    gm_cu_stream stream = NULL;
    int priority = 0;
    GM_NEED(probe, cuStreamCreateWithPriority, &stream, GM_CU_STREAM_NON_BLOCKING, -1000);
    GM_NEED(probe, cuStreamGetPriority, stream, &priority);
    return gm_probe_say(probe, "%d", priority);
}

/* All on the first GPU's stream, which has no access to the other's pages. */
static gm_kind copy_from(gm_probe *probe, const gm_probe *other, gm_cu_ptr theirs) {
    gm_probe_pages ours;
    char *host = NULL;
    GM_TRY(gm_probe_map_pages(probe, &ours));
    GM_TRY(gm_probe_pin(probe, &host));
    gm_cu_peer_copy_3d rows = {{.memory_type = GM_CU_MEMORYTYPE_DEVICE,
                                .ptr = theirs,
                                .context = other->context,
                                .pitch = 3,
                                .height = 2},
                               {.memory_type = GM_CU_MEMORYTYPE_DEVICE,
                                .ptr = ours.base,
                                .context = probe->context,
                                .pitch = 2,
                                .height = 2},
                               2,
                               2,
                               1};
    GM_NEED(probe, cuMemcpy3DPeerAsync, &rows, probe->stream);
    GM_NEED(probe, cuMemcpyPeerAsync, ours.base + 4, probe->context, theirs + 6, other->context, 2,
            probe->stream);
    GM_NEED(probe, cuMemcpyPeerAsync, (uintptr_t)host, probe->context, theirs + 8, other->context,
            2, probe->stream);
    GM_NEED(probe, cuMemcpyAsync, ours.base + 6, (uintptr_t)host, 2, probe->stream);
    return reads_as(probe, ours.base, "abcdefgh");
}

gm_kind gm_ask_across_gpus(gm_probe *probe) {
    gm_probe other;
    gm_probe_pages theirs;
    gm_cu_event written = NULL;
    GM_TRY(gm_probe_open_other(probe, &other));
    GM_TRY(gm_probe_map_pages(&other, &theirs));
    GM_NEED(probe, cuMemcpyHtoDAsync, theirs.base, "ab.cd.efgh", 10, other.stream);
    GM_NEED(probe, cuEventCreate, &written, GM_CU_EVENT_DISABLE_TIMING);
    GM_NEED(probe, cuEventRecord, written, other.stream);
    GM_NEED(probe, cuCtxSetCurrent, probe->context);
    GM_NEED(probe, cuStreamWaitEvent, probe->stream, written, 0);
    return copy_from(probe, &other, theirs.base);
}
