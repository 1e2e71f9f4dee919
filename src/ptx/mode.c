#include "ptx/mode.h"

#include "base/size.h"

static const struct {
    const char *name;
    gm_ptx_type type;
} types[] = {
    {"b1", {GM_PTX_UNTYPED, 1, 1, 0}},
    {"b8", {GM_PTX_UNTYPED, 8, 1, 0}},
    {"b16", {GM_PTX_UNTYPED, 16, 1, 0}},
    {"b32", {GM_PTX_UNTYPED, 32, 1, 0}},
    {"b64", {GM_PTX_UNTYPED, 64, 1, 0}},
    {"b128", {GM_PTX_UNTYPED, 128, 1, 0}},
    {"u2", {GM_PTX_UNSIGNED, 2, 1, 0}},
    {"u4", {GM_PTX_UNSIGNED, 4, 1, 0}},
    {"u8", {GM_PTX_UNSIGNED, 8, 1, 0}},
    {"u16", {GM_PTX_UNSIGNED, 16, 1, 0}},
    {"u32", {GM_PTX_UNSIGNED, 32, 1, 0}},
    {"u64", {GM_PTX_UNSIGNED, 64, 1, 0}},
    {"u16x2", {GM_PTX_UNSIGNED, 32, 2, 0}},
    {"s2", {GM_PTX_SIGNED, 2, 1, 0}},
    {"s4", {GM_PTX_SIGNED, 4, 1, 0}},
    {"s8", {GM_PTX_SIGNED, 8, 1, 0}},
    {"s16", {GM_PTX_SIGNED, 16, 1, 0}},
    {"s32", {GM_PTX_SIGNED, 32, 1, 0}},
    {"s64", {GM_PTX_SIGNED, 64, 1, 0}},
    {"s16x2", {GM_PTX_SIGNED, 32, 2, 0}},
    {"f16", {GM_PTX_REAL, 16, 1, GM_PTX_F16}},
    {"f16x2", {GM_PTX_REAL, 32, 2, GM_PTX_F16}},
    {"bf16", {GM_PTX_REAL, 16, 1, GM_PTX_BF16}},
    {"bf16x2", {GM_PTX_REAL, 32, 2, GM_PTX_BF16}},
    {"tf32", {GM_PTX_REAL, 32, 1, GM_PTX_TF32}},
    {"f32", {GM_PTX_REAL, 32, 1, GM_PTX_F32}},
    {"f32x2", {GM_PTX_REAL, 64, 2, GM_PTX_F32}},
    {"f64", {GM_PTX_REAL, 64, 1, GM_PTX_F64}},
    {"e4m3", {GM_PTX_REAL, 8, 1, GM_PTX_E4M3}},
    {"e5m2", {GM_PTX_REAL, 8, 1, GM_PTX_E5M2}},
    {"e4m3x2", {GM_PTX_REAL, 16, 2, GM_PTX_E4M3}},
    {"e5m2x2", {GM_PTX_REAL, 16, 2, GM_PTX_E5M2}},
    {"pred", {GM_PTX_PRED, 1, 1, 0}},
};

typedef struct {
    const char *name;
    uint32_t flags;
    uint8_t rounding;
    uint8_t variant;
    uint8_t space;
    uint8_t comparison;
    uint8_t elements;
    uint8_t order;
    uint8_t scope;
} meaning;

static const meaning meanings[] = {
    {"rz", .rounding = GM_PTX_TOWARD_ZERO},
    {"rm", .rounding = GM_PTX_DOWNWARD},
    {"rp", .rounding = GM_PTX_UPWARD},
    {"rna", .rounding = GM_PTX_NEAREST_AWAY},
    {"rni", .flags = GM_PTX_INTEGRAL},
    {"rzi", .flags = GM_PTX_INTEGRAL, .rounding = GM_PTX_TOWARD_ZERO},
    {"rmi", .flags = GM_PTX_INTEGRAL, .rounding = GM_PTX_DOWNWARD},
    {"rpi", .flags = GM_PTX_INTEGRAL, .rounding = GM_PTX_UPWARD},

    {"ftz", .flags = GM_PTX_FLUSH},
    {"sat", .flags = GM_PTX_SATURATE},
    {"satfinite", .flags = GM_PTX_SATURATE_FINITE},
    {"relu", .flags = GM_PTX_RELU},
    {"NaN", .flags = GM_PTX_KEEP_NAN},
    {"xorsign", .flags = GM_PTX_XOR_SIGN},
    {"abs", .flags = GM_PTX_ABSOLUTE},
    {"cc", .flags = GM_PTX_CARRY_OUT},
    {"clamp", .flags = GM_PTX_CLAMP},
    {"l", .flags = GM_PTX_LEFT},
    {"shiftamt", .flags = GM_PTX_SHIFT_AMOUNT},
    {"cv", .flags = GM_PTX_POLLS},
    {"cg", .flags = GM_PTX_POLLS},
    {"po", .flags = GM_PTX_PLUS_ONE},
    {"shr7", .flags = GM_PTX_SCALE_7},
    {"shr15", .flags = GM_PTX_SCALE_15},
    {"arrive", .flags = GM_PTX_ARRIVE_ONLY},
    {"trans", .flags = GM_PTX_TRANSPOSE},
    {"sp", .flags = GM_PTX_SPARSE},
    {"sp::ordered_metadata", .flags = GM_PTX_SPARSE},
    {"arrive_drop", .flags = GM_PTX_DROP},
    {"expect_tx", .flags = GM_PTX_EXPECT_BYTES},
    {"noComplete", .flags = GM_PTX_NO_COMPLETE},
    {"parity", .flags = GM_PTX_PARITY},

    {"volatile", .order = GM_PTX_VOLATILE, .flags = GM_PTX_POLLS},
    {"relaxed", .order = GM_PTX_RELAXED, .flags = GM_PTX_POLLS},
    {"acquire", .order = GM_PTX_ACQUIRE, .flags = GM_PTX_POLLS},
    {"release", .order = GM_PTX_RELEASE},
    {"acq_rel", .order = GM_PTX_ACQUIRE_RELEASE},
    {"sc", .order = GM_PTX_SEQUENTIAL},
    {"cta", .scope = GM_PTX_BLOCK_SCOPE},
    {"cluster", .scope = GM_PTX_BLOCK_SCOPE},
    {"gpu", .scope = GM_PTX_GPU_SCOPE},
    {"gl", .scope = GM_PTX_GPU_SCOPE},
    {"sys", .scope = GM_PTX_SYSTEM_SCOPE},

    {"global", .space = GM_PTX_GLOBAL},
    {"shared", .space = GM_PTX_SHARED},
    {"shared::cta", .space = GM_PTX_SHARED},
    {"shared::cluster", .space = GM_PTX_SHARED},
    {"local", .space = GM_PTX_LOCAL},
    {"const", .space = GM_PTX_CONST},
    {"param", .space = GM_PTX_PARAM},
    {"param::entry", .space = GM_PTX_PARAM},
    {"param::func", .space = GM_PTX_PARAM},

    {"v2", .elements = 2},
    {"v4", .elements = 4},
    {"v8", .elements = 8},
    {"x2", .elements = 2},
    {"x4", .elements = 4},

    {"eq", .comparison = GM_PTX_EQUAL},
    {"ne", .comparison = GM_PTX_LESS | GM_PTX_GREATER},
    {"lt", .comparison = GM_PTX_LESS},
    {"le", .comparison = GM_PTX_LESS | GM_PTX_EQUAL},
    {"gt", .comparison = GM_PTX_GREATER},
    {"ge", .comparison = GM_PTX_GREATER | GM_PTX_EQUAL},
    {"lo", .comparison = GM_PTX_LESS},
    {"ls", .comparison = GM_PTX_LESS | GM_PTX_EQUAL},
    {"hi", .comparison = GM_PTX_GREATER, .flags = GM_PTX_HIGH},
    {"hs", .comparison = GM_PTX_GREATER | GM_PTX_EQUAL},
    {"equ", .comparison = GM_PTX_UNORDERED | GM_PTX_EQUAL},
    {"neu", .comparison = GM_PTX_UNORDERED | GM_PTX_LESS | GM_PTX_GREATER},
    {"ltu", .comparison = GM_PTX_UNORDERED | GM_PTX_LESS},
    {"leu", .comparison = GM_PTX_UNORDERED | GM_PTX_LESS | GM_PTX_EQUAL},
    {"gtu", .comparison = GM_PTX_UNORDERED | GM_PTX_GREATER},
    {"geu", .comparison = GM_PTX_UNORDERED | GM_PTX_GREATER | GM_PTX_EQUAL},
    {"num", .comparison = GM_PTX_LESS | GM_PTX_EQUAL | GM_PTX_GREATER},
    {"nan", .comparison = GM_PTX_UNORDERED},

    {"add", .variant = GM_PTX_ADD},
    {"min", .variant = GM_PTX_MIN},
    {"max", .variant = GM_PTX_MAX},
    {"and", .variant = GM_PTX_AND},
    {"or", .variant = GM_PTX_OR},
    {"xor", .variant = GM_PTX_XOR},
    {"inc", .variant = GM_PTX_INCREMENT},
    {"dec", .variant = GM_PTX_DECREMENT},
    {"exch", .variant = GM_PTX_EXCHANGE},
    {"cas", .variant = GM_PTX_COMPARE_AND_SWAP},
    {"popc", .variant = GM_PTX_COUNT},
    {"up", .variant = GM_PTX_UP},
    {"down", .variant = GM_PTX_DOWN},
    {"bfly", .variant = GM_PTX_BUTTERFLY},
    {"idx", .variant = GM_PTX_INDEXED},
    {"all", .variant = GM_PTX_ALL},
    {"any", .variant = GM_PTX_ANY},
    {"uni", .variant = GM_PTX_UNIFORM},
    {"ballot", .variant = GM_PTX_BALLOT},
    {"f4e", .variant = GM_PTX_FORWARD_EXTRACT},
    {"b4e", .variant = GM_PTX_BACKWARD_EXTRACT},
    {"rc8", .variant = GM_PTX_REPLICATE_8},
    {"ecl", .variant = GM_PTX_EDGE_CLAMP_LEFT},
    {"ecr", .variant = GM_PTX_EDGE_CLAMP_RIGHT},
    {"rc16", .variant = GM_PTX_REPLICATE_16},
    {"finite", .variant = GM_PTX_FINITE},
    {"infinite", .variant = GM_PTX_INFINITE},
    {"number", .variant = GM_PTX_NUMBER},
    {"notanumber", .variant = GM_PTX_NOT_A_NUMBER},
    {"normal", .variant = GM_PTX_NORMAL},
    {"subnormal", .variant = GM_PTX_SUBNORMAL},
    {"a", .variant = GM_PTX_MATRIX_A},
    {"b", .variant = GM_PTX_MATRIX_B},
};

static bool spells(gm_text word, const char *name) {
    return word.length > 0 && word.data[0] == name[0] && gm_text_equals(word, name);
}

const char *gm_ptx_type_find(gm_text word, gm_ptx_type *type) {
    for (size_t i = 0; i < GM_COUNT(types); i++) {
        if (spells(word, types[i].name)) {
            *type = types[i].type;
            return types[i].name;
        }
    }
    return NULL;
}

static void add_type(gm_ptx_mode *mode, gm_ptx_type type) {
    if (type.bits == 128) { /* kept as a vector of two halves */
        type.bits = 64;
        mode->elements = 2;
    }
    for (size_t i = 0; i < GM_COUNT(mode->types); i++) {
        if (mode->types[i].bits == 0) {
            mode->types[i] = type;
            return;
        }
    }
}

/* Reads a word such as m16n8k16. The forms list the valid shapes, so this need not check them. */
static void add_shape(gm_ptx_matrix_shape *shape, gm_text word) {
    uint16_t *size = &shape->m;
    for (size_t i = 1; i < word.length; i++) {
        char next = word.data[i];
        if (next == 'n' || next == 'k') {
            size = next == 'n' ? &shape->n : &shape->k;
        } else {
            *size = (uint16_t)(*size * 10 + next - '0');
        }
    }
}

void gm_ptx_mode_add(gm_ptx_mode *mode, gm_text word) {
    gm_ptx_type type;
    if (gm_ptx_type_find(word, &type)) {
        add_type(mode, type);
        return;
    }
    if (word.length > 1 && word.data[0] == 'm' && word.data[1] >= '1' && word.data[1] <= '9') {
        add_shape(&mode->shape, word);
        return;
    }
    if (spells(word, "row") || spells(word, "col")) {
        mode->shape.is_column_major[mode->shape.layout_count++ % 2] = spells(word, "col");
        return;
    }
    for (const meaning *entry = meanings; entry < meanings + GM_COUNT(meanings); entry++) {
        if (spells(word, entry->name)) {
            mode->flags |= entry->flags;
            mode->rounding |= entry->rounding;
            mode->comparison |= entry->comparison;
            mode->variant = mode->variant ? mode->variant : entry->variant; /* as in .xor.popc */
            mode->order = entry->order ? entry->order : mode->order;
            mode->scope = entry->scope ? entry->scope : mode->scope;
            mode->space = entry->space ? entry->space : mode->space;
            mode->elements = entry->elements ? entry->elements : mode->elements;
            return;
        }
    }
}
