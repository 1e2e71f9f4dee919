/* The stand-in for NVIDIA's libcuda.so.1 and libcudart: one simulator behind CUDA's own symbols.
 *
 * driver_calls.h and runtime_calls.h have a row for each call, whose body uses the functions here
 * or the simulator's. dispatch.c holds one lock around each call. It guards all of this folder's
 * state, and is taken before the simulator's. A device is its ordinal, in both APIs. */
#pragma once

#include "emulate/types.h"
#include "sim/foreign.h"

#define SIM(name) gm_sim_api_##name

#define EMU_TRY(call)                                                                              \
    do {                                                                                           \
        gm_cu_result emu_result = (call);                                                          \
        if (emu_result != GM_CU_SUCCESS) {                                                         \
            return emu_result;                                                                     \
        }                                                                                          \
    } while (0)

/* dispatch.c */

/* The call in progress on this thread. */
const char *emu_call_name(void);
int emu_runtime_version(void); /* 12 or 13; 0 in a call of the driver */

bool emu_is_in_call(void);

/* For the thread of host functions, which may not call CUDA. */
void emu_forbid_calls(void);

/* Makes a call of our own, as from that place. False if this thread is already in one. */
bool emu_run_unasked(const char *name, const gm_sim_origin *origin, void (*run)(void *),
                     void *data);

gm_cu_result emu_last_error(bool clears);
gm_cu_result emu_find_call(const char *name, void **function, int version, uint64_t flags,
                           int *status);
gm_cu_result emu_refuse_private_table(const void **table);

/* machine.c */

gm_cu_result emu_start(void);

/* Success once it has started, but not in a child that was forked after that. */
gm_cu_result emu_readiness(void);
bool emu_is_forked(void);

gm_sim *emu_simulator(void);
int emu_device_count(void);

/* Passes on what has been found, before the program runs again. */
void emu_hand_back(void);

/* For emu_run_unasked. */
void emu_run_ahead(void *unused);

/* faults.c */

void emu_catch_faults(void);

/* Pages are protected only while a fault on them would come to us. */
bool emu_can_watch(void);

/* host_functions.c */

void emu_serve_host_functions(void);

/* journal.c: tells `gpumem exec` what happened. lua/gpumem/exec/journal.lua lists the subjects. */

/* The run's folder, or NULL if `gpumem exec` did not start this process. */
const char *emu_run_folder(void);

/* A number, at first 0, that all of the run's processes share. NULL if that fails. */
_Atomic uint64_t *emu_shared_counter(void);

void emu_tell(const char *subject, const char *format, ...) GM_PRINTF(2, 3);

/* Says that the call in progress, or that part of it, is not supported. */
gm_cu_result emu_unsupported(const char *what);

/* The same where the call is not to blame. */
gm_cu_result emu_cannot_run(const char *what);

/* site.c */

/* The innermost places in the program's own source that led here, as in "a.cu:7, from a.cu:31". */
gm_sim_origin emu_call_site(int most_places);

/* False for our own code and the system's libraries. */
bool emu_is_programs_code(uintptr_t address);

/* The file name of the library or program that made the call. It lasts as long as that does. */
const char *emu_calling_file(void);

/* contexts.c */

/* Makes a context current, as each call of the runtime does. */
gm_cu_result emu_prepare_runtime(void);

int emu_current_device(void); /* 0 if there is none */
gm_cu_result emu_check_device(int device);
gm_cu_result emu_device_of(gm_cu_context context, int *device);
int emu_ordinal_of(gm_cu_context context); /* -1 if it is none */
gm_cu_context emu_context_of(int device);
gm_cu_result emu_use_device(int device);
gm_cu_result emu_retain(gm_cu_context *context, int device);
gm_cu_result emu_release(int device);
gm_cu_result emu_reset(int device);
gm_cu_result emu_get_state(int device, unsigned *flags, int *is_active);
gm_cu_result emu_set_flags(int device, unsigned flags);
gm_cu_result emu_set_context(gm_cu_context context);
gm_cu_result emu_push_context(gm_cu_context context);
gm_cu_result emu_pop_context(gm_cu_context *context);
gm_cu_result emu_create_context(gm_cu_context *context, unsigned flags, int device);
gm_cu_result emu_destroy_context(gm_cu_context context);
gm_cu_result emu_synchronize(gm_cu_context context);

/* devices.c */

gm_cu_result emu_get_properties(char *properties, int device);
gm_cu_result emu_get_uuid(void *uuid, int device);
gm_cu_result emu_get_bus_id(char *text, int size, int device);
gm_cu_result emu_find_by_bus_id(int *device, const char *text);
gm_cu_result emu_get_capability(int *major, int *minor, int device);
gm_cu_result emu_get_priorities(int *least, int *greatest);
gm_cu_result emu_can_reach(int *answer, int device, int peer);
gm_cu_result emu_get_link(int *value, int attribute, int device, int peer);
gm_cu_result emu_reach_context(gm_cu_context peer, bool reaches);
gm_cu_result emu_get_limit(size_t *value, int limit);
gm_cu_result emu_set_limit(int limit, size_t value);

/* errors.c */

gm_cu_result emu_name_driver_error(gm_cu_result code, const char **name);
gm_cu_result emu_explain_driver_error(gm_cu_result code, const char **text);
const char *emu_name_runtime_error(gm_cu_result code, bool in_words);

/* memory.c. `place` is where a pointer or a gm_cu_ptr goes. */

typedef enum {
    EMU_DEVICE,
    EMU_PINNED,
    EMU_MANAGED,
    EMU_POOLED,
    EMU_PHYSICAL /* of cuMemCreate */
} emu_memory;

gm_cu_result emu_allocate(void *place, size_t bytes, emu_memory memory, unsigned flags);
gm_cu_result emu_allocate_rows(void *place, size_t *pitch, size_t width, size_t height);
gm_cu_result emu_allocate_box(emu_pitched *box, emu_extent extent);
gm_cu_result emu_free(gm_cu_ptr ptr, emu_memory memory);

gm_cu_result emu_register_host(void *host, size_t bytes, unsigned flags);
gm_cu_result emu_create_physical(gm_cu_physical *physical, size_t bytes,
                                 const gm_cu_physical_properties *properties, gm_cu_flags flags);

/* Takes the result of a call that frees `ptr`, and gives it back. */
gm_cu_result emu_end_free(gm_cu_ptr ptr, gm_cu_result result);

/* A NULL pool is the current one of the stream's device. */
gm_cu_result emu_allocate_on(void *place, size_t bytes, gm_cu_pool pool, gm_cu_stream stream);
gm_cu_result emu_free_on(gm_cu_ptr ptr, gm_cu_stream stream);

/* What a captured allocation or free does at each launch of its graph. */
typedef struct {
    gm_cu_ptr ptr;
    size_t bytes;
    gm_cu_pool pool;
} emu_memory_node;

gm_cu_result emu_run_allocation(emu_memory_node node, gm_cu_stream stream);

gm_cu_result emu_get_pool(gm_cu_pool *pool, int device, bool is_default);
gm_cu_result emu_set_pool(int device, gm_cu_pool pool);
gm_cu_result emu_destroy_pool(gm_cu_pool pool);

gm_cu_result emu_describe_pointer(emu_pointer_attributes *attributes, const void *pointer);
gm_cu_result emu_get_pointer_attributes(unsigned count, const int *attributes, void **values,
                                        gm_cu_ptr ptr, bool must_be_known);
gm_cu_result emu_get_range(gm_cu_ptr *base, size_t *bytes, gm_cu_ptr ptr);
gm_cu_result emu_get_device_pointer(void *place, void *host);
gm_cu_result emu_get_host_flags(unsigned *flags, void *host);

/* For the hints about managed memory, which change nothing here. */
gm_cu_result emu_check_managed(gm_cu_ptr ptr, size_t bytes, gm_cu_stream stream);
gm_cu_result emu_prefetch(gm_cu_ptr ptr, size_t bytes, gm_cu_location location,
                          gm_cu_stream stream);

/* ledger.c: the program's allocations, for the log and for leaks. */

void emu_open_log(void);

/* `ptr` is 0 if it failed with that code. */
void emu_note_allocation(uint64_t ptr, uint64_t bytes, gm_cu_result code, emu_memory memory,
                         uint64_t stream_number);
void emu_note_free(uint64_t ptr);

/* Physical memory has this in place of an address. It lasts until it is released and unmapped. */
#define EMU_PHYSICAL_KEY(handle) (~(uint64_t)(handle))
gm_cu_result emu_note_mapping(uint64_t ptr, gm_cu_physical physical);
gm_cu_result emu_note_unmapping(uint64_t ptr, uint64_t bytes);

/* Reports what the device still has, or any device if that is -1, and forgets it. */
void emu_report_leaks(int device);

/* modules.c */

/* Takes PTX or a fat binary. */
gm_cu_result emu_load_module(gm_cu_module *module, const void *image, unsigned option_count,
                             gm_cu_jit_option *options, void **values);
gm_cu_result emu_load_units(gm_cu_module *module, const void *const *images);
gm_cu_result emu_load_file(gm_cu_module *module, const char *path);
gm_cu_result emu_get_function(gm_cu_function *function, gm_cu_module module, const char *name);

/* registry.c: the kernels and variables that nvcc's generated code registers. */

void *emu_register_binary(const emu_wrapper *wrapper);

/* `pointer` is where a managed variable's address goes, and NULL for anything else. */
gm_cu_result emu_register(void *binary, const void *host, const char *name, void **pointer);
gm_cu_result emu_load_binary(void *binary);

/* In a call of the runtime, `given` is the kernel's function on the host. */
gm_cu_result emu_resolve_function(gm_cu_function *function, const void *given);
gm_cu_result emu_resolve_symbol(gm_cu_ptr *ptr, size_t *bytes, const void *symbol);
void emu_forget_modules(int device);

/* operation.c: work for a stream or a graph. */

typedef struct {
    int kind;             /* of node */
    gm_cu_result failure; /* if its arguments were wrong, in which case it owns nothing */
    gm_sim_launch launch;
    gm_buffer arguments; /* owned */
    gm_sim_transfer transfer;
    size_t depth;
    size_t to_slice; /* the bytes from each slice of rows to the next */
    size_t from_slice;
    emu_host_node host;
    emu_memory_node memory;
    gm_cu_event event;
    emu_graph *child; /* owned */
} emu_operation;

/* Queues it on the stream, or adds it to the graph that the stream captures. These take the
 * operation. The second waits as much as cudaMemcpy does. */
gm_cu_result emu_issue(emu_operation operation, gm_cu_stream stream);
gm_cu_result emu_issue_now(emu_operation operation);

gm_cu_result emu_perform(emu_operation *operation, gm_cu_stream stream);
emu_operation emu_copy_operation(const emu_operation *operation);
void emu_drop_operation(emu_operation *operation);

emu_operation emu_host_call(const emu_host_node *host);
emu_operation emu_event_step(int kind, gm_cu_event event);
emu_operation emu_child(const emu_graph *graph);
gm_cu_result emu_add_callback(gm_cu_stream stream, emu_stream_callback callback, void *data);

/* transfers.c */

emu_operation emu_copy_rows(gm_cu_ptr to, size_t to_pitch, gm_cu_ptr from, size_t from_pitch,
                            size_t width, size_t height, int direction);
emu_operation emu_copy(gm_cu_ptr to, gm_cu_ptr from, size_t bytes, int direction);
emu_operation emu_copy_peer(gm_cu_ptr to, int target, gm_cu_ptr from, int source, size_t bytes);
emu_operation emu_copy_symbol(const void *symbol, size_t offset, const void *other, size_t bytes,
                              int direction, bool is_target);
emu_operation emu_copy_box(const emu_copy_3d *copy);
emu_operation emu_driver_copy_rows(const gm_cu_copy_2d *copy);
emu_operation emu_driver_copy_box(const gm_cu_peer_copy_3d *copy);
emu_operation emu_fill_rows(const emu_fill_node *fill);
emu_operation emu_fill(gm_cu_ptr ptr, unsigned value, unsigned element_bytes, size_t count);
emu_operation emu_fill_box(emu_pitched box, int value, emu_extent extent);

/* kernels.c */

emu_operation emu_kernel(const emu_kernel_node *kernel, bool is_cooperative);
gm_cu_result emu_launch_configured(const emu_launch_config *config, const void *function,
                                   void **arguments, void **extra);

/* The two halves of <<<>>>, and the launch that follows them, whose result nvcc drops. */
gm_cu_result emu_push_shape(emu_dim grid, emu_dim block, size_t shared_bytes, gm_cu_stream stream);
gm_cu_result emu_pop_shape(emu_dim *grid, emu_dim *block, size_t *shared_bytes,
                           gm_cu_stream *stream);
gm_cu_result emu_launch(const emu_kernel_node *kernel, bool is_cooperative, gm_cu_stream stream);

gm_cu_result emu_get_function_attributes(emu_function_attributes *attributes, const void *given);
gm_cu_result emu_set_function_attribute(const void *given, int attribute, int value);
gm_cu_result emu_get_function_name(const char **name, const void *given);
gm_cu_result emu_count_residents(int *blocks, const void *given, int threads, size_t shared_bytes);
gm_cu_result emu_suggest_block(int *least_grid, int *threads, gm_cu_function function,
                               size_t (*shared_for)(int), size_t shared_bytes, int most_threads);

/* unchecked.c */

typedef enum {
    EMU_DROPPED,  /* by <<<>>>; only asking for the last error excuses it */
    EMU_RETURNED, /* also excused by naming an error, or by a later launch, which may be a fallback
                   */
    EMU_FAILURE_KINDS
} emu_failure;

/* For the call in progress. The text says what was lost. */
void emu_note_failure(emu_failure kind, gm_cu_result code, const char *format, ...) GM_PRINTF(3, 4);
void emu_excuse_failure(emu_failure kind);
const char *emu_explain_runtime_error(gm_cu_result code, bool in_words);
void emu_report_failures(void);

/* streams.c */

gm_cu_result emu_create_stream(gm_cu_stream *stream, unsigned flags, int priority);
gm_cu_result emu_describe_stream(gm_cu_stream stream, unsigned *flags, int *device,
                                 gm_cu_context *context);

/* A graph's own stream, on the current device. */
gm_cu_result emu_create_branch(gm_cu_stream *stream, uint64_t number);

/* capture.c */

gm_cu_result emu_begin_capture(gm_cu_stream stream, int mode);
gm_cu_result emu_end_capture(gm_cu_stream stream, emu_graph **graph);
gm_cu_result emu_exchange_capture_mode(int *mode);

/* Any of the results but `status` may be NULL. */
gm_cu_result emu_describe_capture(gm_cu_stream stream, int *status, unsigned long long *id,
                                  emu_graph **graph, emu_node *const **last, size_t *count);

/* If the stream captures, takes the operation and sets `*is_taken`. */
gm_cu_result emu_capture(emu_operation *operation, gm_cu_stream stream, bool *is_taken);

/* These fail, and spoil the capture, if the stream captures or this thread has begun to. */
gm_cu_result emu_check_uncaptured(gm_cu_stream stream);
gm_cu_result emu_check_no_capture(void);

/* An external event is one that the graph itself records or waits for. */
gm_cu_result emu_record(gm_cu_event event, gm_cu_stream stream, bool is_external);
gm_cu_result emu_wait(gm_cu_stream stream, gm_cu_event event, bool is_external);
gm_cu_result emu_check_event(gm_cu_event event);

/* graph.c */

gm_cu_result emu_create_graph(emu_graph **graph);
gm_cu_result emu_clone_graph(emu_graph **clone, const emu_graph *graph);
gm_cu_result emu_destroy_graph(emu_graph *graph);
gm_cu_result emu_check_graph(const emu_graph *graph);
gm_cu_result emu_add_node(emu_node **node, emu_graph *graph, emu_node *const *before, size_t count,
                          emu_operation operation);
gm_cu_result emu_add_edges(emu_graph *graph, emu_node *const *from, emu_node *const *to,
                           size_t count);
gm_cu_result emu_list_nodes(emu_graph *graph, emu_node **nodes, size_t *count, bool only_roots);
gm_cu_result emu_get_node_kind(emu_node *node, int *kind);
gm_cu_result emu_find_in_clone(emu_node **found, emu_node *original, const emu_graph *clone);

/* `clone` is NULL to change the node itself. */
gm_cu_result emu_change_node(emu_graph *clone, emu_node *node, emu_operation operation);
gm_cu_result emu_update_graph(emu_graph *clone, const emu_graph *graph, emu_update_result *result);

/* graph_launch.c */

gm_cu_result emu_instantiate(emu_graph **clone, const emu_graph *graph, uint64_t flags);
gm_cu_result emu_launch_graph(emu_graph *graph, gm_cu_stream stream);
