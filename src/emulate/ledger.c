/* The program's allocations, for the log and for leaks. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "emulate/emulate.h"
#include "log/sink.h"

typedef struct {
    gm_record record; /* its tag is the first place in `origin` */
    gm_sim_origin origin;
    emu_memory memory;
    uint64_t holders; /* its address or handle, and its mappings */
} allocation;

static gm_map live;     /* by address */
static gm_map mappings; /* by address, the key of the physical memory there */
static uint64_t generations;
static gm_sink *sink;
static gm_drops *drops;

/* Each process has a file of its own. */
void emu_open_log(void) {
    const char *format = getenv("GPUMEM_STANDIN_LOG");
    if (format == NULL || *format == '\0') {
        return;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d.log", emu_run_folder(), getpid());
    gm_error error = {0};
    drops = gm_drops_create();
    if (drops == NULL ||
        gm_file_sink_create(path, strcmp(format, "jsonl") == 0 ? GM_LOG_JSONL : GM_LOG_CSV, &sink,
                            &error) != GM_OK) {
        emu_tell("problem", "the log cannot be written: %s", error.message);
    }
}

/* At once, since a crash is what the log may have to explain. Pinned memory is left out, or a
 * replay would charge it to the card, and so is physical memory, which has no address. */
static void write_record(allocation *of) {
    gm_error error;
    if (sink && of->memory != EMU_PINNED && of->memory != EMU_PHYSICAL) {
        gm_record_stamp(&of->record);
        sink->type->write(sink, &of->record, drops);
        if (gm_sink_flush(sink, &error) != GM_OK) {
            emu_tell("problem", "the log is incomplete: %s", error.message);
            sink = NULL;
        }
    }
}

void emu_note_allocation(uint64_t ptr, uint64_t bytes, gm_cu_result code, emu_memory memory,
                         uint64_t stream_number) {
    allocation *made = emu_run_folder() ? malloc(sizeof *made) : NULL;
    gm_map_entry *entry = made && ptr ? gm_map_insert(&live, ptr) : NULL;
    if (emu_run_folder() && (made == NULL || (ptr && entry == NULL))) {
        emu_tell("problem", "the host is out of memory, so a leak may have been missed");
    }
    if (made == NULL) {
        return;
    }
    *made = (allocation){.origin = gm_sim_get_origin(), .memory = memory, .holders = 1};
    made->record = (gm_record){.stream_id = stream_number,
                               .ptr = ptr,
                               .bytes = bytes,
                               .generation = ptr ? ++generations : 0,
                               .tag = {made->origin.text, strcspn(made->origin.text, ",")},
                               .device_ordinal = emu_current_device()};
    gm_error error;
    if (code != GM_CU_SUCCESS) {
        made->record.result = gm_cu_fail(&error, GM_CALL_cuMemAlloc, code);
        made->record.message = gm_text_of(error.message);
    }
    write_record(made);
    if (entry) {
        entry->pointer = made;
    } else {
        free(made);
    }
}

void emu_note_free(uint64_t ptr) {
    allocation *freed = gm_map_pointer(&live, ptr);
    if (freed && --freed->holders == 0) {
        freed->record.action = GM_ACTION_DEALLOCATE;
        write_record(freed);
        gm_map_remove(&live, ptr);
        free(freed);
    }
}

gm_cu_result emu_note_mapping(uint64_t ptr, gm_cu_physical physical) {
    allocation *mapped = gm_map_pointer(&live, EMU_PHYSICAL_KEY(physical));
    gm_map_entry *entry = mapped ? gm_map_insert(&mappings, ptr) : NULL;
    if (entry) {
        entry->number = mapped->record.ptr;
        mapped->holders++;
    }
    return GM_CU_SUCCESS;
}

gm_cu_result emu_note_unmapping(uint64_t ptr, uint64_t bytes) {
    for (uint64_t at = ptr; at < ptr + bytes;) {
        const gm_map_entry *entry = gm_map_find(&mappings, at);
        const allocation *mapped = entry ? gm_map_pointer(&live, entry->number) : NULL;
        if (mapped == NULL) {
            break;
        }
        gm_map_remove(&mappings, at);
        at += mapped->record.bytes;
        emu_note_free(mapped->record.ptr);
    }
    return GM_CU_SUCCESS;
}

static void tell_leak(uint64_t bytes, const char *origin) {
    emu_tell("leak", "%" PRIu64 " %s", bytes, origin);
}

void emu_report_leaks(int device) {
    for (int card = 0; card < emu_device_count(); card++) {
        if (device < 0 || card == device) {
            gm_sim_list_heap(emu_simulator(), card, tell_leak);
        }
    }
    gm_map kept = {0};
    for (gm_map_entry *entry = NULL; (entry = gm_map_next(&live, entry));) {
        allocation *left = entry->pointer;
        /* A pool's memory and physical memory outlive their context. */
        bool stays = device >= 0 && (left->record.device_ordinal != device ||
                                     left->memory == EMU_POOLED || left->memory == EMU_PHYSICAL);
        gm_map_entry *place = stays ? gm_map_insert(&kept, entry->key) : NULL;
        if (place) {
            place->pointer = left;
        } else {
            tell_leak(left->record.bytes, left->origin.text);
            free(left);
        }
    }
    gm_map_free(&live);
    live = kept;
}
