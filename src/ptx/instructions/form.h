/* The instruction tables. A form is one row: an opcode, its modifiers and operands, and the code
 * that runs it. Each file here is one family. The decoder takes the first form that matches. */
#pragma once

#include "ptx/program.h"

/* One lane's sources. A register holds its value zero-extended, and results are cut to fit. */
typedef struct {
    const gm_ptx_mode *mode;
    uint64_t a;
    uint64_t b;
    uint64_t c;
    uint64_t d;
} gm_ptx_lane;

typedef uint64_t gm_ptx_lane_function(gm_ptx_lane in);
typedef struct gm_ptx_collective gm_ptx_collective;

/* Which sources the result inherits its origin from. See run/origin.h. */
typedef enum {
    GM_PTX_PASSES_NONE,
    GM_PTX_PASSES_FIRST,
    GM_PTX_PASSES_EITHER,
    GM_PTX_PASSES_ADDEND,
    GM_PTX_PASSES_ALIGNED, /* either, if only its low bits change */
    GM_PTX_PASSES_AGREED,  /* the first two, if they have the same */
    GM_PTX_PASSES_CHOSEN   /* the same, or the one of them that `lane` picks in every lane */
} gm_ptx_passing;

/* An instruction's effect on control flow. */
typedef enum {
    GM_PTX_CONTINUES,
    GM_PTX_BRANCHES,
    GM_PTX_CALLS,
    GM_PTX_RETURNS,
    GM_PTX_ABORTS
} gm_ptx_flow;

/* The registers that hold one lane's part of a matrix. */
typedef struct {
    gm_ptx_type type;
    size_t count;
} gm_ptx_registers;

struct gm_ptx_form {
    const char *opcode;

    /* Groups of words, in any order but for types: "lo|hi [cc] u32|s32". One word of each group
     * must be there, unless the group is in brackets. */
    const char *words;

    /* One item an operand, as in "=A A w". A result starts with `=`. Then comes its type:
     *   A B C    the instruction's first, second and third type
     *   W H Q    twice, half and a quarter of the first
     *   h w q    16, 32 and 64 bits
     *   f p n    f32, a predicate, and an integer of any width
     *   m s g    an address in the instruction's space, in the shared one and in the global one
     *   F        a matrix fragment: the vector that `fragment` describes
     * and then any of:
     *   +        a wider register will do
     *   * 2 4    a vector, of the instruction's length or of that one
     *   |        a predicate may follow after a bar; a sink stands in if none does
     *   .        a video selector may follow
     *   ?        it may be left out
     * NULL where the parser has a grammar of its own: branches and calls. */
    const char *operands;

    /* Set one of these three: a function of one lane's sources, that function vectorized by
     * GM_PTX_VECTORIZE, or a handler for the whole instruction, which may call `lane` itself. */
    gm_ptx_lane_function *lane;
    gm_ptx_loop *const *loops;
    gm_ptx_execute *execute;
    gm_ptx_execute *execute_wide; /* optional: the same, compiled for hosts with wide vectors */

    uint64_t (*collective)(const gm_ptx_collective *group); /* a warp collective's result */
    gm_ptx_registers (*fragment)(const gm_ptx_mode *mode, size_t operand);
    bool is_partwise; /* `lane` takes one part of a packed pair at a time */
    gm_ptx_passing passing;
    gm_ptx_flow flow;
};

/* Each table ends with a form whose opcode is NULL. */
extern const gm_ptx_form gm_ptx_atomic_forms[];
extern const gm_ptx_form gm_ptx_barrier_forms[];
extern const gm_ptx_form gm_ptx_bit_forms[];
extern const gm_ptx_form gm_ptx_collective_forms[];
extern const gm_ptx_form gm_ptx_compare_forms[];
extern const gm_ptx_form gm_ptx_control_forms[];
extern const gm_ptx_form gm_ptx_convert_forms[];
extern const gm_ptx_form gm_ptx_float_forms[];
extern const gm_ptx_form gm_ptx_integer_forms[];
extern const gm_ptx_form gm_ptx_load_store_forms[];
extern const gm_ptx_form gm_ptx_matrix_move_forms[];
extern const gm_ptx_form gm_ptx_mbarrier_forms[];
extern const gm_ptx_form gm_ptx_memory_forms[];
extern const gm_ptx_form gm_ptx_mma_forms[];
extern const gm_ptx_form gm_ptx_move_forms[];
extern const gm_ptx_form gm_ptx_native_forms[];
extern const gm_ptx_form gm_ptx_video_forms[];

/* Stands in for an instruction that cannot be run. No kernel that reaches one is launched. */
extern const gm_ptx_form gm_ptx_unsupported_form;

#define GM_PTX_SIGNED_TYPES "s16|s32|s64"
#define GM_PTX_UNSIGNED_TYPES "u16|u32|u64"
#define GM_PTX_INTEGER_TYPES GM_PTX_SIGNED_TYPES "|" GM_PTX_UNSIGNED_TYPES
#define GM_PTX_BIT_TYPES "b16|b32|b64"
#define GM_PTX_REGISTER_TYPES GM_PTX_INTEGER_TYPES "|" GM_PTX_BIT_TYPES "|f32|f64"
#define GM_PTX_ROUNDINGS "rn|rz|rm|rp"
#define GM_PTX_SCOPES "cta|cluster|gpu|sys"
#define GM_PTX_SHARED_SPACES "shared|shared::cta|shared::cluster"
#define GM_PTX_SPACES "global|local|const|param|param::entry|param::func|" GM_PTX_SHARED_SPACES
#define GM_PTX_EVICTIONS "L2::evict_normal|L2::evict_first|L2::evict_last|L2::evict_unchanged"
#define GM_PTX_PREFETCHES "[L2::64B|L2::128B|L2::256B]"

#define GM_PTX_INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)
#define GM_PTX_WIDE_TARGET __attribute__((target("avx2,fma")))
static inline bool gm_ptx_host_is_wide(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#else
#define GM_PTX_WIDE_TARGET
static inline bool gm_ptx_host_is_wide(void) {
    return false;
}
#endif

/* The copy of the mode tells the compiler that no result can change it. */
#define GM_PTX_DEFINE_LOOP(name, function)                                                         \
    static void name(const gm_ptx_mode *mode, uint64_t *restrict result,                           \
                     const uint64_t *const *sources) {                                             \
        const gm_ptx_mode fixed = *mode;                                                           \
        const uint64_t *a = sources[0];                                                            \
        const uint64_t *b = sources[1];                                                            \
        const uint64_t *c = sources[2];                                                            \
        const uint64_t *d = sources[3];                                                            \
        for (size_t i = 0; i < GM_PTX_LANES; i++) {                                                \
            result[i] = function((gm_ptx_lane){&fixed, a[i], b[i], c[i], d[i]});                   \
        }                                                                                          \
    }

/* Defines `function_loops`: a loop for any host, and one for those with wide vectors. They compute
 * idle lanes too, so the function must be defined for any sources. */
#define GM_PTX_VECTORIZE(function)                                                                 \
    GM_PTX_DEFINE_LOOP(function##_portable, function)                                              \
    GM_PTX_WIDE_TARGET GM_PTX_DEFINE_LOOP(                                                         \
        function##_wide, function) static gm_ptx_loop *const function##_loops[] = {                \
        function##_portable, function##_wide}

/* Applies `function` to each part of the first type, which may be a packed pair. */
static inline uint64_t gm_ptx_each_part(gm_ptx_lane in, gm_ptx_lane_function *function) {
    gm_ptx_type type = in.mode->types[0];
    if (type.parts == 1) {
        return function(in);
    }
    unsigned bits = type.bits / 2U;
    uint64_t ones = gm_ptx_ones(bits);
    uint64_t low = function((gm_ptx_lane){in.mode, in.a & ones, in.b & ones, in.c & ones, 0});
    uint64_t high = function((gm_ptx_lane){in.mode, in.a >> bits, in.b >> bits, in.c >> bits, 0});
    return (low & ones) | high << bits;
}

/* A real source of the given type, flushed if the instruction says so. */
static inline double gm_ptx_real_source(const gm_ptx_mode *mode, gm_ptx_type type, uint64_t bits) {
    bool flushes = gm_ptx_has(mode, GM_PTX_FLUSH);
    return gm_ptx_widen(type.format, flushes ? gm_ptx_flush(type.format, bits) : bits);
}

/* Applies .sat and .relu to a real result of the first type. */
uint64_t gm_ptx_limit_real(const gm_ptx_mode *mode, uint64_t bits);

/* The lesser or greater of `a` and `b`, one part of a real type, as min and max have it. */
uint64_t gm_ptx_extreme_real(const gm_ptx_mode *mode, uint64_t a, uint64_t b, bool greater);

/* Two integers of the first type, combined as the variant says: add, min, max, and, or, xor. */
uint64_t gm_ptx_combine(const gm_ptx_mode *mode, uint64_t a, uint64_t b);

/* The built-in function with this name and number of parameters, or NULL. */
const gm_ptx_builtin *gm_ptx_builtin_find(const char *name, size_t parameter_count);

/* True if a call's results and arguments match the function's declaration. */
bool gm_ptx_call_fits(const gm_ptx_module *module, const gm_ptx_instruction *call,
                      const gm_ptx_function *callee);
