/* A loaded module: what load/ makes and run/ executes. The module owns everything here. Its arrays
 * move while it loads, so its parts refer to each other by index. */
#pragma once

#include <assert.h>

#include "base/array.h"
#include "base/map.h"
#include "ptx/mode.h"
#include "ptx/ptx.h"

enum {
    GM_PTX_LANES = 32,
    GM_PTX_MOST_ELEMENTS = 8,
    GM_PTX_WIDEST_ACCESS = 32,
    GM_PTX_MOST_LOCAL_BYTES = 512 * 1024,
    GM_PTX_MOST_SHARED_BYTES = 227 * 1024,
    GM_PTX_RESERVED_SHARED_BYTES = 1024,

    /* Each frame's first register holds where its lanes return to. */
    GM_PTX_RETURN_SLOT = 0,

    /* In the param space, a kernel's arguments start here. Lower addresses are local memory, which
     * holds the parameters of calls. */
    GM_PTX_ARGUMENTS = 1 << 30,

    GM_PTX_FUNCTION_SPACING = 16
};

/* Each space but the global one has 4 GiB of generic addresses, above the host's and below the
 * device's. Functions' addresses follow, and then the heap's. */
#define GM_PTX_WINDOWS (UINT64_C(1) << 48)
#define GM_PTX_FUNCTIONS (GM_PTX_WINDOWS + (UINT64_C(8) << 32))
#define GM_PTX_HEAP (GM_PTX_WINDOWS + (UINT64_C(9) << 32))

static inline uint64_t gm_ptx_window(gm_ptx_space space) {
    return space <= GM_PTX_GLOBAL ? 0 : GM_PTX_WINDOWS + ((uint64_t)space << 32);
}

typedef enum {
    GM_PTX_SINK,
    GM_PTX_REGISTER,  /* `slot`, plus `value` */
    GM_PTX_PREDICATE, /* `slot`, with the lanes in `value` inverted */
    GM_PTX_IMMEDIATE,
    GM_PTX_SPECIAL,   /* special register number `slot`, component `value` */
    GM_PTX_IN_GLOBAL, /* `value` bytes into the module's variables */
    GM_PTX_IN_SHARED, /* `value` bytes into shared variable number `slot` */
    GM_PTX_IN_FRAME   /* `value` bytes into the local frame; as a parameter, `slot` is its size */
} gm_ptx_operand_kind;

typedef struct {
    uint8_t kind;
    uint8_t bits;
    uint8_t scale; /* for `array[register]`: the element's size, or else 0 */
    uint32_t slot;
    uint32_t index_slot;
    uint64_t value;
} gm_ptx_operand;

/* A range of the module's operand array. */
typedef struct {
    uint32_t first;
    uint32_t count;
} gm_ptx_operands;

typedef enum {
    GM_PTX_WEAK,
    GM_PTX_UNCACHED,   /* volatile, or bypassing the L1 cache */
    GM_PTX_INDIVISIBLE /* an atomic, a volatile load of a flag, or the load before a swap loop */
} gm_ptx_strength;

/* How junk in an instruction's sources reaches its results. See check/junk.c. */
typedef enum {
    GM_PTX_JUNK_ENDS,
    GM_PTX_JUNK_IF_ANY,
    GM_PTX_JUNK_IF_ALL,
    GM_PTX_JUNK_MULTIPLIED,
    GM_PTX_JUNK_SELECTED,
    GM_PTX_JUNK_SHUFFLED,
    GM_PTX_JUNK_IN_MEMORY /* ld, st, atom and red */
} gm_ptx_junk_rule;

/* What the checks know of an instruction before it runs. */
typedef struct {
    uint32_t variable;      /* 1 + the shared variable that its address derives from, or 0 */
    uint8_t strength;       /* gm_ptx_strength */
    uint8_t junk_rule;      /* gm_ptx_junk_rule */
    uint8_t conflict_class; /* equal for instructions that the race check treats alike */
    bool updates;           /* what it stores is not one of its operands */
    bool observes;          /* it reads atomically, and the thread acts on the value */
    bool is_polled;         /* a loop waits for that value */
    bool is_glance; /* a volatile load of each thread's own element, tested but not in a loop */
    bool needs_far_fence; /* a compare-and-swap that a fence of block scope follows */
    bool is_async;
    bool may_copy_padding;
    bool may_be_merged; /* a store that may stand for those of several branches */
    bool orders_warps;  /* it can order threads other than by a barrier of the whole block */
    bool orders_blocks;
} gm_ptx_traits;

typedef struct gm_ptx_machine gm_ptx_machine;
typedef struct gm_ptx_form gm_ptx_form;

typedef void gm_ptx_execute(gm_ptx_machine *machine);

/* Computes all 32 lanes from four sources. */
typedef void gm_ptx_loop(const gm_ptx_mode *mode, uint64_t *restrict result,
                         const uint64_t *const *sources);

typedef struct {
    gm_ptx_execute *execute;
    gm_ptx_loop *loop; /* the form's loop for this host, if it has one */
    const gm_ptx_form *form;
    gm_ptx_mode mode;
    gm_ptx_traits traits;
    gm_ptx_operands results; /* each element of a vector is one operand */
    gm_ptx_operands sources;
    gm_ptx_operands targets; /* a branch's instructions */

    uint32_t guard; /* a predicate's slot, or 0 */
    uint32_t guard_inversion;

    /* Among diverged lanes, those at the lowest rank run first, so that they catch up. */
    uint32_t rank;
    bool is_join_point; /* diverged lanes may reconverge here */

    uint32_t function;
    uint32_t line;
    uint32_t source_file; /* from .loc */
    uint32_t source_line;
} gm_ptx_instruction;

/* A function that the driver supplies. */
typedef struct {
    const char *name;
    size_t parameter_count;
    gm_ptx_execute *execute;
    bool uses_heap;
    bool needs_one_thread;
} gm_ptx_builtin;

typedef struct {
    char *name;
    char *refusal; /* describes the first unsupported thing in it, or is NULL */
    bool is_kernel;
    bool is_defined;
    bool is_address_taken;
    bool calls_indirectly;
    const gm_ptx_builtin *builtin;
    uint32_t alias_of; /* 1 + the index of the function that it aliases, or 0 */
    gm_ptx_operands results;
    gm_ptx_operands parameters;
    uint32_t entry;
    uint32_t end; /* the instruction before it is a return */
    uint32_t register_count;
    uint32_t frame_bytes;
} gm_ptx_function;

typedef struct {
    uint32_t bytes;
    uint32_t alignment;
    bool is_dynamic;
    char *name;
} gm_ptx_shared_variable;

typedef struct {
    uint32_t variable;
    uint32_t offset;
} gm_ptx_placement;

typedef struct {
    gm_ptx_kernel kernel; /* first, so that its pointer can be cast to the entry */
    GM_ARRAY(gm_ptx_parameter) parameters;
    GM_ARRAY(gm_ptx_placement) placements; /* of the shared variables that it can reach */
    uint32_t function;
    uint32_t line;

    /* Sums over the functions that it can reach, which bound a thread's stack unless it recurses.
     */
    uint64_t register_count;
    uint64_t frame_bytes;

    /* Its blocks stay on one host thread: to keep printf in order, because the heap has no lock, or
     * because recursion may need all the host memory that a launch is allowed. */
    bool needs_one_thread;

    /* True if it can reach an instruction with that trait. */
    bool orders_warps;
    bool orders_blocks;
} gm_ptx_entry;

/* Initialized bytes of the global variables. Their contents follow each other in `contents`. */
typedef struct {
    uint64_t offset;
    uint64_t bytes;
} gm_ptx_extent;

/* An initializer that holds the address of a global variable, or one byte of it. */
typedef struct {
    uint64_t offset;
    uint64_t target;
    uint8_t space;
    uint8_t bytes;
    uint8_t shift;
} gm_ptx_relocation;

struct gm_ptx_module {
    unsigned version;
    unsigned target;
    bool can_run;
    bool has_managed;
    bool has_reserved_shared; /* only if it asks where that is, since it can hide an overrun */
    GM_ARRAY(gm_ptx_entry) entries;
    GM_ARRAY(gm_ptx_function) functions;
    GM_ARRAY(gm_ptx_instruction) code;
    GM_ARRAY(gm_ptx_operand) operands;
    GM_ARRAY(gm_ptx_shared_variable) shared_variables;
    gm_map files; /* .file's number to its name */

    gm_buffer constants;       /* the first contents of the constant space */
    uint64_t constants_offset; /* of that space among the variables, after the global ones */
    GM_ARRAY(gm_ptx_variable) variables;
    uint64_t global_bytes;
    uint64_t global_base;
    GM_ARRAY(gm_ptx_extent) extents;
    gm_buffer contents;
    GM_ARRAY(gm_ptx_relocation) relocations;
};

static inline uint64_t gm_ptx_function_address(size_t index) {
    return GM_PTX_FUNCTIONS + index * GM_PTX_FUNCTION_SPACING;
}

/* NULL if no function is there. */
static inline const gm_ptx_function *gm_ptx_function_at(const gm_ptx_module *module,
                                                        uint64_t address) {
    uint64_t index = (address - GM_PTX_FUNCTIONS) / GM_PTX_FUNCTION_SPACING;
    bool exists = index < module->functions.count && address % GM_PTX_FUNCTION_SPACING == 0;
    return exists ? &module->functions.items[index] : NULL;
}
