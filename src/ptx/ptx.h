/* A parser and interpreter of PTX. It knows nothing of streams or allocations: a kernel reaches
 * global memory only through the launch's `touch` or `map` callback. The caller owns each module,
 * and must use it and its launches from one thread at a time. */
#pragma once

#include <stdint.h>

#include "base/findings.h"
#include "base/status.h"
#include "base/symbol.h"

typedef enum {
    GM_PTX_BITS, /* .b8 to .b64, and arrays, which are how structs are passed */
    GM_PTX_INTEGER,
    GM_PTX_FLOAT
} gm_ptx_class;

typedef struct {
    const char *type; /* as written, without the dot: "u64", or "b8" for an array */
    gm_ptx_class type_class;
    uint32_t offset; /* in the packed arguments */
    uint32_t bytes;
} gm_ptx_parameter;

/* The signature of an .entry. The module owns its strings and arrays. */
typedef struct {
    const char *name; /* symbol.name, which is the one to show */
    gm_symbol symbol;
    const gm_ptx_parameter *parameters;
    size_t parameter_count;
    uint32_t parameter_bytes;
    uint32_t shared_bytes;      /* static; known only in a module that can run */
    uint32_t most_threads;      /* from .maxntid; 0 if not given */
    uint32_t required_block[3]; /* from .reqntid; 0 if not given */

    /* These too are known only in a module that can run. */
    bool uses_heap;       /* it can reach malloc or free */
    bool may_signal_host; /* it can reach a volatile or system-scope access or fence */
    const char *refusal;  /* why it cannot run, as in "PTX line 5: ..."; NULL if it can */
} gm_ptx_kernel;

enum {
    GM_PTX_PROCESSORS = 4 /* %smid stays below it */
};

typedef struct gm_ptx_module gm_ptx_module;

/* Fails with Compile and the line if the PTX is malformed, or if something unsupported leaves no
 * kernel that can run. Otherwise only the kernels that reach it get a `refusal`. The module does
 * not keep `source`. */
gm_kind gm_ptx_load(gm_text source, gm_ptx_module **out, gm_error *error);

/* Reads only the kernels' declarations and the variables' names, and skips everything else, so it
 * takes any PTX that a real GPU would. The module cannot run. */
gm_kind gm_ptx_load_signatures(gm_text source, gm_ptx_module **out, gm_error *error);

void gm_ptx_free(gm_ptx_module *module);

/* Links separately compiled units into the text of one module, and appends that to `merged`. What
 * is wrong with a unit is left for gm_ptx_load to find. False if the host is out of memory. */
bool gm_ptx_merge(const gm_text *units, size_t count, gm_buffer *merged);

size_t gm_ptx_kernel_count(const gm_ptx_module *module);
const gm_ptx_kernel *gm_ptx_kernel_at(const gm_ptx_module *module, size_t index);

/* The number in .version: 801 for 8.1. */
unsigned gm_ptx_version(const gm_ptx_module *module);

/* The number in .target: 75 for sm_75. */
unsigned gm_ptx_target(const gm_ptx_module *module);

/* The device memory that the module's own variables need; perhaps 0. */
uint64_t gm_ptx_global_bytes(const gm_ptx_module *module);

/* Whether any of them is __managed__. */
bool gm_ptx_has_managed(const gm_ptx_module *module);

typedef struct {
    gm_symbol symbol;
    uint64_t offset; /* this and the rest are known only in a module that can run */
    uint64_t bytes;
    bool is_constant;
} gm_ptx_variable;

/* The global and constant variables, owned by the module. Both kinds lie in device memory, where
 * the host can write them. Gaps between the global ones let an overrun be detected. */
const gm_ptx_variable *gm_ptx_variables(const gm_ptx_module *module, size_t *count);

/* Sets the variables' base address, a multiple of 512, and writes their initial values to
 * `image`, which is zeroed. If they need any memory, call this once before any launch. */
void gm_ptx_place_globals(gm_ptx_module *module, uint64_t base, uint8_t *image);

/* The memory behind malloc and free in kernels. It lies outside [first_address, end_address), and
 * the interpreter checks accesses to it. The caller owns it, and keeps one for each context. */
typedef struct gm_ptx_heap gm_ptx_heap;

#define GM_PTX_USUAL_HEAP_BYTES (UINT64_C(8) << 20) /* CUDA's default */
#define GM_PTX_MOST_HEAP_BYTES (UINT64_C(2) << 30)

/* NULL if the host is out of memory. */
gm_ptx_heap *gm_ptx_heap_create(uint64_t bytes);
void gm_ptx_heap_destroy(gm_ptx_heap *heap);

/* Labels the blocks that are allocated from now on. The text must outlive them. */
void gm_ptx_heap_label(gm_ptx_heap *heap, const char *label);

/* Visits each block that has a label. */
void gm_ptx_heap_list(const gm_ptx_heap *heap, void (*visit)(uint64_t bytes, const char *label));

typedef enum {
    GM_PTX_LOAD,
    GM_PTX_STORE,
    GM_PTX_ATOMIC
} gm_ptx_access_kind;

/* Consecutive elements of global memory that one instruction touches for neighbouring threads. */
typedef struct {
    uint64_t ptr;
    uint64_t bytes; /* a whole number of elements */
    uint32_t element_bytes;
    gm_ptx_access_kind kind;

    /* The pointer argument that the address was computed from, or 0 if that is not certain. It lets
     * the caller detect an overrun that lands in another allocation. */
    uint64_t origin;

    /* Where the first element was accessed. */
    uint32_t line;
    uint32_t source_file; /* for gm_ptx_file_name */
    uint32_t source_line; /* 0 if the PTX does not say */
    uint32_t block[3];
    uint32_t thread[3];
} gm_ptx_access;

/* The name that a .file directive gives to the number, or NULL. */
const char *gm_ptx_file_name(const gm_ptx_module *module, uint32_t number);

/* A bug among the threads of a launch. Its message is `opening`, then the place of `ptr` if that is
 * not 0, and then `rest`. */
typedef struct {
    gm_finding_kind kind;
    const char *space; /* "global", "shared", "local" or NULL */
    uint64_t ptr;
    uint64_t count; /* how often it happened at its pair of lines */
    char opening[544];
    char rest[512];
} gm_ptx_finding;

/* A range of global memory that is contiguous in the host. */
typedef struct {
    uint64_t first;
    uint64_t bytes;
    uint8_t *host;
} gm_ptx_mapping;

typedef struct {
    uint32_t grid[3]; /* the caller has checked these against the device's limits */
    uint32_t block[3];
    uint32_t shared_bytes;    /* dynamic */
    const uint8_t *arguments; /* the kernel's parameter_bytes */
    uint64_t seed;            /* decides the schedule, and uninitialized values */

    gm_ptx_heap *heap;       /* if NULL, malloc fails */
    uint64_t grid_workspace; /* the address of a cooperative launch's barrier, or 0 */

    /* Global addresses lie in [first_address, end_address), within 2^49 to 2^53. A 64-bit argument
     * in that range is taken for a pointer. */
    uint64_t first_address;
    uint64_t end_address;

    /* The same holds for this range of the host's own addresses, which may be empty. */
    uint64_t first_host_address;
    uint64_t end_host_address;

    /* A launch times out after this many warp instructions in which no block ends. */
    uint64_t step_limit;

    /* Returns the host address of the access, valid during this instruction, or NULL if the first
     * element is illegal. If it shortens `access->bytes`, it is called again for the rest. */
    uint8_t *(*touch)(void *context, gm_ptx_access *access);

    /* If this is set, the launch is unchecked: `touch` is not called, blocks start in order, and
     * they may run on several host threads. It returns a mapping that holds `ptr` and lasts for the
     * launch, or one of 0 bytes for an illegal address. Any thread may call it, one at a time. */
    gm_ptx_mapping (*map)(void *context, uint64_t ptr);

    /* If this is set, the launch's threads are checked against each other, in at most `check_bytes`
     * of host memory. It takes each finding when the launch has ended. It excludes `map`. */
    void (*report)(void *context, const gm_ptx_finding *finding);
    uint64_t check_bytes;

    /* Takes the output of one printf, on the caller's thread. */
    void (*print)(void *context, gm_text text);

    void *context;
} gm_ptx_launch;

static inline bool gm_ptx_is_global_address(const gm_ptx_launch *launch, uint64_t address) {
    return (address >= launch->first_address && address < launch->end_address) ||
           (address >= launch->first_host_address && address < launch->end_host_address);
}

typedef enum {
    GM_PTX_FINISHED,
    GM_PTX_ILLEGAL_ADDRESS,
    GM_PTX_MISALIGNED_ADDRESS,
    GM_PTX_INVALID_ADDRESS_SPACE,
    GM_PTX_ILLEGAL_INSTRUCTION,
    GM_PTX_INVALID_PC,
    GM_PTX_STACK_OVERFLOW,
    GM_PTX_TRAP,
    GM_PTX_ASSERT,
    GM_PTX_TIMEOUT, /* a deadlock too */
    GM_PTX_HOST_MEMORY
} gm_ptx_ending;

typedef struct {
    gm_ptx_ending ending;
    uint64_t instructions;   /* counted once a warp */
    bool has_unchecked_part; /* the checks ran out of memory, and may have missed a bug */

    /* Describes a failure, as in "kernel 'scale', block (3,0,0), thread (17,0,0), PTX line 42: a
     * 4-byte store to 0x10, an illegal address". */
    char message[768];
} gm_ptx_outcome;

void gm_ptx_run(const gm_ptx_module *module, const gm_ptx_kernel *kernel,
                const gm_ptx_launch *launch, gm_ptx_outcome *outcome);
