/* What happens around every call: finding its row, the lock, starting up, and the last error. */
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "emulate/emulate.h"
#include "emulate/gate.h"
#include "emulate/tables.h"

enum {
    LONGEST_SYMBOL = 128
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    gm_sim_caller caller;
    gm_sim_origin origin;
    const char *name;
    int runtime;
} visit;

static _Thread_local const visit *current;
static _Thread_local gm_cu_result last_error;

const char *emu_call_name(void) {
    return current->name;
}

int emu_runtime_version(void) {
    return current->runtime;
}

static const visit host_function = {.name = "a host function"};

void emu_forbid_calls(void) {
    current = &host_function;
}

bool emu_is_in_call(void) {
    return current && current != &host_function;
}

gm_cu_result emu_last_error(bool clears) {
    gm_cu_result code = last_error;
    last_error = clears ? GM_CU_SUCCESS : code;
    emu_excuse_failure(EMU_DROPPED);
    emu_excuse_failure(EMU_RETURNED);
    return code;
}

static void swap_with_simulator(visit *call) {
    gm_sim_swap_caller(&call->caller);
    gm_sim_swap_origin(&call->origin);
}

/* In a forked child, the lock may be held by a thread that is not there. */
static void begin(visit *call) {
    if (!emu_is_forked()) {
        pthread_mutex_lock(&lock);
    }
    call->name = call->caller.call;
    call->caller.is_never_hidden = emu_run_folder() == NULL; /* gpumem takes us for a GPU then */
    current = call;
    swap_with_simulator(call);
}

static void end(visit *call, bool used_device) {
    if (used_device && emu_readiness() == GM_CU_SUCCESS) {
        emu_hand_back();
    }
    swap_with_simulator(call);
    current = NULL;
    if (!emu_is_forked()) {
        pthread_mutex_unlock(&lock);
    }
}

bool emu_run_unasked(const char *name, const gm_sim_origin *origin, void (*run)(void *),
                     void *data) {
    if (current) {
        return false;
    }
    visit call = {.caller.call = name, .origin = *origin};
    begin(&call);
    run(data);
    end(&call, true);
    return true;
}

/* Without the suffix for per-thread default streams. */
static size_t plain_length(const char *symbol) {
    const char *suffix = strstr(symbol, "_pt");
    return suffix ? (size_t)(suffix - symbol) : strlen(symbol);
}

static const emu_call *find_row(const emu_gate *gate) {
    gm_text plain = {gate->name, plain_length(gate->name)};
    const emu_call *row = gate->runtime ? emu_runtime_calls : emu_driver_calls;
    while (row->name && !(gm_text_equals(plain, row->symbol) &&
                          (!gate->runtime || row->version == 0 || row->version == gate->runtime))) {
        row++;
    }
    return row;
}

static uintptr_t invoke(const emu_call *row, const uintptr_t *words) {
    return emu_invoke((emu_function *)row->function, words);
}

static gm_cu_result run_row(const emu_gate *gate, const emu_call *row, const uintptr_t *words) {
    if (row->function == NULL) {
        return emu_unsupported(NULL);
    }
    EMU_TRY(gate->runtime ? emu_prepare_runtime() : emu_readiness());
    return (gm_cu_result)invoke(row, words);
}

uintptr_t gm_standin_call(emu_gate *gate, const uintptr_t *words) {
    const emu_call *row = atomic_load(&gate->call);
    if (row == NULL) {
        row = find_row(gate);
        atomic_store(&gate->call, row);
    }
    if (current) {
        if (row->is_anytime) {
            return invoke(row, words);
        }
        emu_tell("finding", "DriverMisuse: a host function calls %s (%s), but may not call CUDA",
                 gate->name, emu_call_site(1).text);
        return GM_CU_NOT_PERMITTED;
    }
    visit call = {.caller = {.call = row->name ? row->name : gate->name,
                             .null_is_per_thread = plain_length(gate->name) < strlen(gate->name)},
                  .runtime = gate->runtime};
    if (!row->is_anytime) {
        call.origin = emu_call_site(1);
    }
    begin(&call);
    uintptr_t result = row->is_anytime ? invoke(row, words) : (unsigned)run_row(gate, row, words);
    if (gate->runtime && !row->is_anytime && result != GM_CU_SUCCESS && result != GM_CU_NOT_READY) {
        last_error = (gm_cu_result)result;
    }
    end(&call, !row->is_anytime);
    return result;
}

/* The newest form of the call that the version knew. `*is_known` tells whether there is any. */
static const emu_call *find_form(const char *name, int version, bool *is_known) {
    const emu_call *best = NULL;
    for (const emu_call *row = emu_driver_calls; row->name; row++) {
        if (strcmp(row->name, name) == 0) {
            *is_known = true;
            best = row->version <= version && (!best || row->version > best->version) ? row : best;
        }
    }
    return best;
}

static void (*find_export(const char *symbol, bool is_per_thread))(void) {
    static const char *const suffixes[] = {"_ptsz", "_ptds", ""};
    void (*function)(void) = NULL;
    for (size_t i = is_per_thread ? 0 : 2; i < GM_COUNT(suffixes) && function == NULL; i++) {
        char full[LONGEST_SYMBOL];
        snprintf(full, sizeof full, "%s%s", symbol, suffixes[i]);
        function = emu_driver_export(full);
    }
    return function;
}

gm_cu_result emu_find_call(const char *name, void **function, int version, uint64_t flags,
                           int *status) {
    int newest;
    SIM(cuDriverGetVersion)(&newest);
    if (name == NULL || function == NULL || version > newest || flags > EMU_LOOKUP_PER_THREAD) {
        return GM_CU_INVALID_VALUE;
    }
    bool is_supported = false;
    const emu_call *form = find_form(name, version, &is_supported);
    /* Any form of an unsupported call serves, since it only says that it is not supported. */
    void (*found)(void) = NULL;
    if (form) {
        found = find_export(form->symbol, flags == EMU_LOOKUP_PER_THREAD);
    } else if (!is_supported && !strchr(name, '_')) {
        found = find_export(name, false);
    }
    memcpy((void *)function, (void *)&found, sizeof found);
    if (status == NULL) {
        return found ? GM_CU_SUCCESS : GM_CU_NOT_FOUND;
    }
    *status = found ? 0 : is_supported ? EMU_LOOKUP_TOO_OLD : EMU_LOOKUP_NOT_FOUND;
    return GM_CU_SUCCESS;
}

static const char *closed_library_of(const char *file) {
    static const char *const libraries[][2] = {
        {"libcublas", "cuBLAS"},     {"libcudnn", "cuDNN"},       {"libcufft", "cuFFT"},
        {"libcurand", "cuRAND"},     {"libcusolver", "cuSOLVER"}, {"libcusparse", "cuSPARSE"},
        {"libcutensor", "cuTENSOR"}, {"libnccl", "NCCL"},         {"libnpp", "NPP"},
        {"libnvjpeg", "nvJPEG"},     {"libcupti", "CUPTI"}};
    for (size_t i = 0; i < GM_COUNT(libraries); i++) {
        if (strncmp(file, libraries[i][0], strlen(libraries[i][0])) == 0) {
            return libraries[i][1];
        }
    }
    return NULL;
}

/* These tables are undocumented, and NVIDIA's own runtime cannot start without them. */
gm_cu_result emu_refuse_private_table(const void **table) {
    const char *file = emu_calling_file();
    const char *library = closed_library_of(file);
    if (library) {
        emu_tell("refusal",
                 "Unsupported: the program calls %s (%s), which is closed and runs only "
                 "on NVIDIA's own driver",
                 library, file);
    } else if (strncmp(file, "libcudart", strlen("libcudart")) == 0) {
        emu_tell("refusal",
                 "Unsupported: the program loads NVIDIA's own %s; gpumem stands in only "
                 "for libcudart.so.12 and libcudart.so.13, and only under those names",
                 file);
    } else if (strncmp(file, "libnv", strlen("libnv")) != 0) { /* the compilers do without */
        emu_tell("refusal",
                 "Unsupported: %s is linked to the static CUDA runtime, which is nvcc's "
                 "default; link it with '-cudart shared', or in CMake set "
                 "CMAKE_CUDA_RUNTIME_LIBRARY=Shared",
                 file);
    }
    EMU_TRY(gm_sim_answer(table, NULL));
    return GM_CU_NOT_SUPPORTED;
}
