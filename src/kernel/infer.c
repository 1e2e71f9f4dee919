/* Infers a signature. The types come from the demangler, so they have one spelling, with no typedef
 * or macro left. A type that is not known here is left to the PTX, which is never wrong. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "kernel/kernel.h"

/* `vector` is the name of CUDA's vector types of it, up to their length. */
static const struct {
    const char *scalar;
    const char *vector;
    const char *dtype;
} types[] = {
    {"float", "float", "f32"},
    {"double", "double", "f64"},
    {"__half", "__half", "f16"},
    {"__nv_bfloat16", "__nv_bfloat16", "bf16"},
    {"bool", NULL, "u8"},
    {"signed char", "char", "i8"},
    {"unsigned char", "uchar", "u8"},
    {"short", "short", "i16"},
    {"unsigned short", "ushort", "u16"},
    {"int", "int", "i32"},
    {"unsigned int", "uint", "u32"},
    {"long", "long", "i64"},
    {"unsigned long", "ulong", "u64"},
    {"long long", "longlong", "i64"},
    {"unsigned long long", "ulonglong", "u64"},
};

static bool drop_suffix(gm_text *text, const char *suffix) {
    size_t length = strlen(suffix);
    bool has =
        text->length >= length && !memcmp(text->data + text->length - length, suffix, length);
    text->length -= has ? length : 0;
    return has;
}

/* Returns true if const was among them. */
static bool drop_qualifiers(gm_text *type) {
    drop_suffix(type, " restrict");
    drop_suffix(type, " volatile");
    return drop_suffix(type, " const");
}

static const gm_dtype *scalar_dtype(gm_text type) {
    for (size_t i = 0; i < GM_COUNT(types); i++) {
        if (gm_text_equals(type, types[i].scalar)) {
            return gm_dtype_named(gm_text_of(types[i].dtype));
        }
    }
    return NULL;
}

/* As in float4, __half2 and double4_32a. */
static const gm_dtype *vector_dtype(gm_text type) {
    (void)(drop_suffix(&type, "_16a") || drop_suffix(&type, "_32a"));
    if (type.length == 0 || !gm_is_one_of(type.data[--type.length], "1234")) {
        return NULL;
    }
    for (size_t i = 0; i < GM_COUNT(types); i++) {
        if (types[i].vector && gm_text_equals(type, types[i].vector)) {
            return gm_dtype_named(gm_text_of(types[i].dtype));
        }
    }
    return NULL;
}

/* Leaves what is pointed to. A pointer to an array, `float (*) [4]`, points to its elements. */
static bool drop_pointer(gm_text *type) {
    const char *open =
        drop_suffix(type, "]") ? memmem(type->data, type->length, " (*) [", 6) : NULL;
    if (open) {
        type->length = (size_t)(open - type->data);
    }
    return open || drop_suffix(type, "*") || drop_suffix(type, "&");
}

/* False if the type says no more than the PTX does. */
static bool from_source(gm_text type, gm_parameter *parameter) {
    drop_qualifiers(&type);
    if (!drop_pointer(&type)) {
        const gm_dtype *dtype = scalar_dtype(type);
        return dtype && gm_parameter_named(gm_text_of(dtype->name), parameter);
    }
    gm_parameter_named(drop_qualifiers(&type) ? GM_TEXT("in") : GM_TEXT("inout"), parameter);
    parameter->element = scalar_dtype(type) ? scalar_dtype(type) : vector_dtype(type);
    return true;
}

/* PTX keeps neither an integer's sign nor the difference between a pointer and an integer. False
 * for untyped bits that may be a float as well as an integer. */
static bool from_ptx(const gm_ptx_parameter *declared, gm_parameter *parameter) {
    static const char *const integers[][3] = {{"i8 or u8", "u8", "i8"},
                                              {"i16 or u16", "u16", "i16"},
                                              {"i32 or u32", "u32", "i32"},
                                              {"inout or an integer", "u64", "i64"}};
    if (declared->type_class == GM_PTX_FLOAT) {
        return gm_parameter_named(gm_text_of(declared->type), parameter);
    }
    if (strcmp(declared->type, "b8") == 0 || declared->bytes > sizeof(uint64_t)) {
        return gm_parameter_named(GM_TEXT("struct"), parameter);
    }
    bool may_be_pointer = declared->bytes == sizeof(uint64_t);
    *parameter = (gm_parameter){.kind = GM_PARAMETER_NUMBER};
    if (may_be_pointer) {
        gm_parameter_named(GM_TEXT("inout"), parameter);
    }
    if (declared->type_class == GM_PTX_BITS) {
        return may_be_pointer;
    }
    const char *const *names = integers[__builtin_ctz(declared->bytes)];
    parameter->name = names[0];
    parameter->dtype = gm_dtype_named(gm_text_of(names[1]));
    parameter->negative = gm_dtype_named(gm_text_of(names[2]));
    return true;
}

/* Takes the last type off a list. */
static gm_text pop_type(gm_text *list) {
    const char *comma = gm_symbol_find_last(*list, ',');
    size_t kept = comma ? (size_t)(comma - list->data) : 0;
    gm_text type = gm_text_strip((gm_text){list->data + kept, list->length - kept}, ", ");
    list->length = kept;
    return type;
}

/* The list inside the last parentheses. It is empty unless it has `count` types. */
static gm_text list_in(const char *text, size_t count) {
    const char *close = strrchr(text, ')');
    const char *open =
        close ? gm_symbol_find_last((gm_text){text, (size_t)(close + 1 - text)}, '(') : NULL;
    gm_text list = open ? (gm_text){open + 1, (size_t)(close - open - 1)} : GM_TEXT("");
    size_t found = 0;
    for (gm_text rest = list; rest.length > 0;) {
        found += pop_type(&rest).length > 0;
    }
    return found == count ? list : GM_TEXT("");
}

static gm_kind infer(const gm_ptx_kernel *declaration, gm_text list, gm_parameter *signature,
                     gm_error *error) {
    for (size_t i = declaration->parameter_count; i-- > 0;) {
        const gm_ptx_parameter *declared = &declaration->parameters[i];
        gm_text type = pop_type(&list);
        while (type.length == 0 && list.length > 0) {
            type = pop_type(&list); /* an empty pack leaves its comma */
        }
        if (!(from_source(type, &signature[i]) && gm_parameter_matches(&signature[i], declared)) &&
            !from_ptx(declared, &signature[i])) {
            return gm_fail(error, GM_INVALID_ARGUMENT,
                           "parameter %zu of kernel '%.200s' is .%s in the PTX, which does not say "
                           "how to encode a number; give a signature",
                           i + 1, declaration->name, declared->type);
        }
        signature[i].is_inferred = true;
    }
    return GM_OK;
}

gm_kind gm_infer_signature(const gm_module *module, const gm_ptx_kernel *declaration,
                           gm_parameter *signature, gm_error *error) {
    const char *answer =
        gm_pairs_find(&module->image.types, gm_text_of(declaration->symbol.linked));
    gm_symbol reflected = {.name = declaration->symbol.parameters};
    if (answer && !gm_symbol_create(gm_text_of(answer), &reflected)) {
        return gm_fail_host_memory(error);
    }
    gm_kind kind =
        infer(declaration, list_in(reflected.name, declaration->parameter_count), signature, error);
    free(reflected.linked);
    return kind;
}
