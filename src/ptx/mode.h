/* PTX's types and modifiers. A gm_ptx_mode holds the modifiers of an opcode, as in
 * `.rn.ftz.f32`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "ptx/real.h"

typedef enum {
    GM_PTX_UNTYPED,
    GM_PTX_UNSIGNED,
    GM_PTX_SIGNED,
    GM_PTX_REAL,
    GM_PTX_PRED
} gm_ptx_type_kind;

typedef struct {
    uint8_t kind;   /* gm_ptx_type_kind */
    uint8_t bits;   /* of the whole; 0 for no type */
    uint8_t parts;  /* 2 for a packed pair such as f16x2 */
    uint8_t format; /* gm_ptx_format, of one part of a real */
} gm_ptx_type;

typedef enum {
    GM_PTX_GENERIC,
    GM_PTX_GLOBAL,
    GM_PTX_SHARED,
    GM_PTX_LOCAL,
    GM_PTX_CONST,
    GM_PTX_PARAM
} gm_ptx_space;

/* A comparison is the set of relations for which it holds. */
enum {
    GM_PTX_LESS = 1,
    GM_PTX_EQUAL = 2,
    GM_PTX_GREATER = 4,
    GM_PTX_UNORDERED = 8
};

enum {
    GM_PTX_FLUSH = 1 << 0,
    GM_PTX_SATURATE = 1 << 1,
    GM_PTX_SATURATE_FINITE = 1 << 2,
    GM_PTX_RELU = 1 << 3,
    GM_PTX_KEEP_NAN = 1 << 4,
    GM_PTX_XOR_SIGN = 1 << 5,
    GM_PTX_ABSOLUTE = 1 << 6,
    GM_PTX_INTEGRAL = 1 << 7, /* .rni, .rzi, .rmi and .rpi */
    GM_PTX_HIGH = 1 << 8,
    GM_PTX_CARRY_OUT = 1 << 9,
    GM_PTX_CLAMP = 1 << 10,
    GM_PTX_LEFT = 1 << 11,
    GM_PTX_SHIFT_AMOUNT = 1 << 12,
    GM_PTX_POLLS = 1 << 13, /* a load that a thread may repeat until another one stores */
    GM_PTX_PLUS_ONE = 1 << 14,
    GM_PTX_SCALE_7 = 1 << 15,
    GM_PTX_SCALE_15 = 1 << 16,
    GM_PTX_ARRIVE_ONLY = 1 << 17,
    GM_PTX_TRANSPOSE = 1 << 18,
    GM_PTX_SPARSE = 1 << 19,
    GM_PTX_DROP = 1 << 20,
    GM_PTX_EXPECT_BYTES = 1 << 21,
    GM_PTX_NO_COMPLETE = 1 << 22,
    GM_PTX_PARITY = 1 << 23
};

/* The modifier that selects an opcode's operation. */
typedef enum {
    GM_PTX_PLAIN,
    GM_PTX_ADD,
    GM_PTX_MIN,
    GM_PTX_MAX,
    GM_PTX_AND,
    GM_PTX_OR,
    GM_PTX_XOR,
    GM_PTX_INCREMENT,
    GM_PTX_DECREMENT,
    GM_PTX_EXCHANGE,
    GM_PTX_COMPARE_AND_SWAP,
    GM_PTX_COUNT,
    GM_PTX_UP,
    GM_PTX_DOWN,
    GM_PTX_BUTTERFLY,
    GM_PTX_INDEXED,
    GM_PTX_ALL,
    GM_PTX_ANY,
    GM_PTX_UNIFORM,
    GM_PTX_BALLOT,
    GM_PTX_FORWARD_EXTRACT,
    GM_PTX_BACKWARD_EXTRACT,
    GM_PTX_REPLICATE_8,
    GM_PTX_EDGE_CLAMP_LEFT,
    GM_PTX_EDGE_CLAMP_RIGHT,
    GM_PTX_REPLICATE_16,
    GM_PTX_FINITE,
    GM_PTX_INFINITE,
    GM_PTX_NUMBER,
    GM_PTX_NOT_A_NUMBER,
    GM_PTX_NORMAL,
    GM_PTX_SUBNORMAL,
    GM_PTX_MATRIX_A,
    GM_PTX_MATRIX_B
} gm_ptx_variant;

/* The memory order and the scope as they were written. Each instruction has its own defaults. */
typedef enum {
    GM_PTX_DEFAULT_ORDER,
    GM_PTX_VOLATILE,
    GM_PTX_RELAXED,
    GM_PTX_ACQUIRE,
    GM_PTX_RELEASE,
    GM_PTX_ACQUIRE_RELEASE,
    GM_PTX_SEQUENTIAL
} gm_ptx_memory_order;

typedef enum {
    GM_PTX_DEFAULT_SCOPE,
    GM_PTX_BLOCK_SCOPE, /* a cluster's too, since each block is a cluster of its own */
    GM_PTX_GPU_SCOPE,
    GM_PTX_SYSTEM_SCOPE
} gm_ptx_scope;

/* The modifiers of a matrix instruction: `.m16n8k16.row.col`. */
typedef struct {
    uint16_t m;
    uint16_t n;
    uint16_t k;
    uint8_t layout_count;
    bool is_column_major[2]; /* in the order written */
} gm_ptx_matrix_shape;

/* What follows a video instruction's operand: `.b3210` has 8 bits, 4 digits and picks 0x3210. */
typedef struct {
    uint8_t bits; /* 0 if there is none */
    uint8_t digits;
    uint16_t picks;
    bool negated;
} gm_ptx_selector;

typedef struct {
    gm_ptx_type types[4]; /* in the order written */
    uint32_t flags;
    uint8_t rounding;   /* gm_ptx_rounding */
    uint8_t variant;    /* gm_ptx_variant */
    uint8_t space;      /* gm_ptx_space; the last if there are two */
    uint8_t comparison; /* relations */
    uint8_t elements;   /* of a vector; else 1 */
    uint8_t order;      /* gm_ptx_memory_order */
    uint8_t scope;      /* gm_ptx_scope */
    gm_ptx_matrix_shape shape;
    gm_ptx_selector selectors[4];
} gm_ptx_mode;

/* Looks up a type. Returns its name as a static string, or NULL if `word` is not a type. */
const char *gm_ptx_type_find(gm_text word, gm_ptx_type *type);

/* Applies one modifier to the mode. Those with no effect here, such as cache hints, are ignored. */
void gm_ptx_mode_add(gm_ptx_mode *mode, gm_text word);

static inline bool gm_ptx_has(const gm_ptx_mode *mode, uint32_t flag) {
    return (mode->flags & flag) != 0;
}

/* `bits` is from 1 to 64 in these. */
static inline uint64_t gm_ptx_ones(unsigned bits) {
    return UINT64_MAX >> (64 - bits);
}

static inline int64_t gm_ptx_signed(uint64_t value, unsigned bits) {
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return (int64_t)(((value & gm_ptx_ones(bits)) ^ sign) - sign);
}

/* The low bits of `value`, extended to 64 as the type asks. */
static inline uint64_t gm_ptx_extend(uint64_t value, gm_ptx_type type) {
    uint64_t sign = (uint64_t)(type.kind == GM_PTX_SIGNED) << (type.bits - 1);
    return ((value & gm_ptx_ones(type.bits)) ^ sign) - sign;
}

/* Maps integers of the type to unsigned ones in the same order. */
static inline uint64_t gm_ptx_ordinal(uint64_t value, gm_ptx_type type) {
    return value ^ (uint64_t)(type.kind == GM_PTX_SIGNED) << (type.bits - 1);
}

/* The nearest value that an integer type of at most 32 bits holds. */
static inline int64_t gm_ptx_clamp(int64_t value, gm_ptx_type type) {
    bool is_signed = type.kind == GM_PTX_SIGNED;
    int64_t most = (int64_t)(gm_ptx_ones(type.bits) >> is_signed);
    int64_t least = is_signed ? -most - 1 : 0;
    return value < least ? least : value > most ? most : value;
}

/* The type of one part of a packed pair. */
static inline gm_ptx_type gm_ptx_part(gm_ptx_type type) {
    return (gm_ptx_type){type.kind, (uint8_t)(type.bits >> (type.parts == 2)), 1, type.format};
}
