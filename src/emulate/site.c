/* Where in the program a call comes from. It has its own lock, since it runs before a call's.
 * Without debugging information, a place is a function or a file, and an offset. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#include "base/map.h"
#include "base/size.h"
#include "emulate/emulate.h"
#include "emulate/lines.h"

enum {
    MOST_FRAMES = 48,
    MOST_PLACES = 3
};

/* What is known of one address of code. */
typedef struct {
    const char *file; /* of the library or program, without its folder */
    bool is_ours;
    bool is_system;  /* it is ours, or in one of the system's libraries */
    bool is_library; /* it is code that the program only calls */
    bool has_lines;
    int count;
    char places[MOST_PLACES][sizeof(gm_sim_origin)]; /* innermost first */
} frame;

typedef struct {
    uintptr_t addresses[MOST_FRAMES];
    int count;
} backtrace;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_inside; /* for a fault in here */
static gm_map frames;

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool starts_with_any(const char *text, const char *const *starts) {
    while (*starts && strncmp(text, *starts, strlen(*starts)) != 0) {
        starts++;
    }
    return *starts != NULL;
}

/* The toolkit's and the system's headers, and what nvcc generates. */
static bool is_library_source(const char *path) {
    static const char *const parts[] = {"/usr/include/",
                                        "/include/c++/",
                                        "/include/crt/",
                                        "/cuda_runtime",
                                        "/thrust/",
                                        "/cub/",
                                        "/include/cuda/",
                                        "/cccl/",
                                        "tmpxft_",
                                        "cudafe1",
                                        "/channel_descriptor.h",
                                        "/targets/x86_64-linux/",
                                        "/targets/sbsa-linux/"};
    for (size_t i = 0; i < GM_COUNT(parts); i++) {
        if (strstr(path, parts[i])) {
            return true;
        }
    }
    return false;
}

static void add_line(void *context, const char *path, int line) {
    frame *known = context;
    if (known->count < MOST_PLACES && !is_library_source(path)) {
        snprintf(known->places[known->count++], sizeof *known->places, "%.60s:%d", base_name(path),
                 line);
    }
}

static void name_without_lines(frame *known, uintptr_t address, const Dl_info *info) {
    static const char *const libraries[] = {"cuda", "thrust::", "cub::", "std::", "__", NULL};
    uint64_t offset;
    const char *linked = emu_function_at(address, &offset);
    gm_symbol symbol = {0};
    if (linked && gm_symbol_create(gm_text_of(linked), &symbol)) {
        known->is_library = starts_with_any(symbol.name, libraries);
        snprintf(known->places[0], sizeof *known->places, "%.*s+0x%x",
                 (int)gm_min(strcspn(symbol.name, "<,"), 60), symbol.name, (unsigned)offset);
    } else {
        snprintf(known->places[0], sizeof *known->places, "%.60s+0x%x", known->file,
                 (unsigned)(address - (uintptr_t)info->dli_fbase));
    }
    known->count = !known->is_library;
    free(symbol.linked);
}

static void describe(frame *known, uintptr_t address) {
    static const char *const ours[] = {"libcuda.so", "libgpumem_alloc", NULL};
    static const char *const system[] = {"libc.so",  "libc-",   "libstdc++", "libffi",
                                         "ld-linux", "libtsan", NULL};
    Dl_info info = {.dli_fname = "?"};
    dladdr((void *)address, &info);
    known->file = base_name(info.dli_fname);
    known->is_ours = starts_with_any(known->file, ours) || strstr(info.dli_fname, "/gpumem-exec/");
    known->is_system = known->is_ours || starts_with_any(known->file, system);
    known->is_library = known->is_system;
    known->has_lines = !known->is_library && emu_lines_at(address, add_line, known);
    if (!known->is_library && !known->has_lines) {
        name_without_lines(known, address, &info);
    }
}

static const frame *frame_at(uintptr_t address) {
    static const frame unknown = {.file = "?", .is_system = true, .is_library = true};
    gm_map_entry *entry = gm_map_insert(&frames, address);
    if (entry && entry->pointer == NULL && (entry->pointer = calloc(1, sizeof(frame)))) {
        describe(entry->pointer, address);
    }
    return entry && entry->pointer ? entry->pointer : &unknown;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data) {
    backtrace *trace = data;
    int is_exact = 0; /* a signal's frame; any other's address is that after its call */
    uintptr_t address = _Unwind_GetIPInfo(context, &is_exact);
    if (address != 0) {
        trace->addresses[trace->count++] = address - !is_exact;
    }
    return trace->count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* False if the frames cannot be looked at now. If true, call `leave`. */
static bool enter(backtrace *trace) {
    if (is_inside || emu_is_forked()) {
        return false;
    }
    is_inside = true;
    if (trace) {
        _Unwind_Backtrace(add_frame, trace);
    }
    pthread_mutex_lock(&lock);
    return true;
}

static void leave(void) {
    pthread_mutex_unlock(&lock);
    is_inside = false;
}

gm_sim_origin emu_call_site(int most_places) {
    gm_sim_origin origin = {""};
    backtrace trace = {0};
    if (!emu_run_folder() || !enter(&trace)) {
        return origin;
    }
    size_t length = 0;
    for (int i = 0; i < trace.count && most_places > 0; i++) {
        const frame *known = frame_at(trace.addresses[i]);
        for (int j = 0; j < known->count && most_places > 0; j++, most_places--) {
            const char *joint = length > 0 ? ", from " : "";
            /* A caller is worth naming only with its line. */
            if ((length > 0 && !known->has_lines) ||
                length + strlen(joint) + strlen(known->places[j]) >= sizeof origin.text) {
                most_places = 0;
                break;
            }
            length += (size_t)sprintf(origin.text + length, "%s%s", joint, known->places[j]);
        }
    }
    leave();
    return origin;
}

bool emu_is_programs_code(uintptr_t address) {
    if (!enter(NULL)) {
        return false;
    }
    bool is_system = frame_at(address)->is_system;
    leave();
    return !is_system;
}

const char *emu_calling_file(void) {
    const char *file = NULL;
    backtrace trace = {0};
    if (!enter(&trace)) {
        return program_invocation_short_name;
    }
    for (int i = 0; i < trace.count && file == NULL; i++) {
        const frame *known = frame_at(trace.addresses[i]);
        file = known->is_ours ? NULL : known->file;
    }
    leave();
    return file ? file : program_invocation_short_name;
}
