#include "kernel/c_headers.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"

/* clang-format off */

/* libcu++ defines many of these macros too, to the same values in other words, so the warning about
 * that is turned off. Its types are the same as ours. */
#define HEADER(guard, text) \
    "#ifndef GPUMEM_" guard "\n#define GPUMEM_" guard "\n#pragma nv_diag_suppress 47\n" text "#endif\n"
#define DEFINE(name, value) "#define " name " " value "\n"
#define IN_STD(name) "namespace std { using ::" name "; }\n"
#define TYPE(name, type) "typedef " type " " name ";\n" IN_STD(name)

#define INTEGERS(name, NAME, type, most, most_unsigned) \
    TYPE(name "_t", "signed " type) TYPE("u" name "_t", "unsigned " type) \
    DEFINE(NAME "_MAX", most) DEFINE(NAME "_MIN", "(-" most " - 1)") \
    DEFINE("U" NAME "_MAX", most_unsigned)
#define WIDTH(bits, type, most, most_unsigned, suffix, unsigned_suffix) \
    INTEGERS("int" bits, "INT" bits, type, most, most_unsigned) \
    INTEGERS("int_least" bits, "INT_LEAST" bits, type, most, most_unsigned) \
    INTEGERS("int_fast" bits, "INT_FAST" bits, type, most, most_unsigned) \
    DEFINE("INT" bits "_C(x)", "x" suffix) DEFINE("UINT" bits "_C(x)", "x" unsigned_suffix)
#define MOST_64 "0x7fffffffffffffffLL"
#define MOST_U64 "0xffffffffffffffffULL"

static const char stdint_h[] = HEADER("STDINT",
    WIDTH("8", "char", "127", "255", "", "")
    WIDTH("16", "short", "32767", "65535", "", "")
    WIDTH("32", "int", "2147483647", "4294967295U", "", "##U")
    WIDTH("64", "long long", MOST_64, MOST_U64, "##LL", "##ULL")
    INTEGERS("intptr", "INTPTR", "long long", MOST_64, MOST_U64)
    INTEGERS("intmax", "INTMAX", "long long", MOST_64, MOST_U64)
    DEFINE("INTMAX_C(x)", "x##LL") DEFINE("UINTMAX_C(x)", "x##ULL")
    DEFINE("PTRDIFF_MAX", "0x7fffffffffffffffL") DEFINE("PTRDIFF_MIN", "(-PTRDIFF_MAX - 1)")
    DEFINE("SIZE_MAX", "0xffffffffffffffffUL") IN_STD("size_t"));

#define RANGE(NAME, UNSIGNED, most, most_unsigned) \
    DEFINE(NAME "_MAX", most) DEFINE(NAME "_MIN", "(-" most " - 1)") \
    DEFINE(UNSIGNED "_MAX", most_unsigned)

static const char limits_h[] = HEADER("LIMITS",
    DEFINE("CHAR_BIT", "8")
    DEFINE("CHAR_MAX", "('\\xff' > 0 ? 255 : 127)") DEFINE("CHAR_MIN", "('\\xff' > 0 ? 0 : -128)")
    RANGE("SCHAR", "UCHAR", "127", "255")
    RANGE("SHRT", "USHRT", "32767", "65535")
    RANGE("INT", "UINT", "2147483647", "4294967295U")
    RANGE("LONG", "ULONG", "0x7fffffffffffffffL", "0xffffffffffffffffUL")
    RANGE("LLONG", "ULLONG", MOST_64, MOST_U64));

/* A GPU's floats are the host's, so the compiler of this file knows their limits. */
#define SPELL(value) #value
#define SPELLED(value) SPELL(value)
#define LIMIT(TYPE, NAME) DEFINE(#TYPE "_" #NAME, SPELLED(__##TYPE##_##NAME##__))
#define LIMITS(TYPE, most, least, least_denormal, epsilon) \
    DEFINE(#TYPE "_MAX", most) DEFINE(#TYPE "_MIN", least) \
    DEFINE(#TYPE "_TRUE_MIN", least_denormal) DEFINE(#TYPE "_EPSILON", epsilon) \
    LIMIT(TYPE, MANT_DIG) LIMIT(TYPE, DIG) LIMIT(TYPE, DECIMAL_DIG) LIMIT(TYPE, MIN_EXP) \
    LIMIT(TYPE, MAX_EXP) LIMIT(TYPE, MIN_10_EXP) LIMIT(TYPE, MAX_10_EXP)

static const char float_h[] = HEADER("FLOAT",
    DEFINE("FLT_RADIX", "2")
    LIMITS(FLT, "3.40282346638528860e38f", "1.17549435082228751e-38f", "1.40129846432481707e-45f",
           "1.1920928955078125e-7f")
    LIMITS(DBL, "1.7976931348623157e308", "2.2250738585072014e-308", "4.9406564584124654e-324",
           "2.2204460492503131e-16"));

/* NVRTC has no built-in constant for these, but it folds the divisions without a warning. */
#define NOT_FINITE DEFINE("INFINITY", "(1.0f / 0.0f)") DEFINE("NAN", "(-(0.0f / 0.0f))")

#define BOTH(name) IN_STD(name) IN_STD(name "f")
#define FOUR(a, b, c, d) BOTH(a) BOTH(b) BOTH(c) BOTH(d)

/* NVRTC declares the functions itself. */
static const char math_h[] = HEADER("MATH",
    NOT_FINITE DEFINE("HUGE_VALF", "(1.0f / 0.0f)") DEFINE("HUGE_VAL", "(1.0 / 0.0)")
    DEFINE("M_E", "2.7182818284590452354") DEFINE("M_LOG2E", "1.4426950408889634074")
    DEFINE("M_LOG10E", "0.43429448190325182765") DEFINE("M_LN2", "0.69314718055994530942")
    DEFINE("M_LN10", "2.30258509299404568402") DEFINE("M_PI", "3.14159265358979323846")
    DEFINE("M_PI_2", "1.57079632679489661923") DEFINE("M_PI_4", "0.78539816339744830962")
    DEFINE("M_1_PI", "0.31830988618379067154") DEFINE("M_2_PI", "0.63661977236758134308")
    DEFINE("M_2_SQRTPI", "1.12837916709551257390") DEFINE("M_SQRT2", "1.41421356237309504880")
    DEFINE("M_SQRT1_2", "0.70710678118654752440")
    FOUR("acos", "acosh", "asin", "asinh") FOUR("atan", "atan2", "atanh", "cbrt")
    FOUR("ceil", "copysign", "cos", "cosh") FOUR("erf", "erfc", "exp", "exp2")
    FOUR("expm1", "fabs", "fdim", "floor") FOUR("fma", "fmax", "fmin", "fmod")
    FOUR("frexp", "hypot", "ilogb", "ldexp") FOUR("lgamma", "llrint", "llround", "log")
    FOUR("log10", "log1p", "log2", "logb") FOUR("lrint", "lround", "modf", "nan")
    FOUR("nearbyint", "nextafter", "pow", "remainder") FOUR("remquo", "rint", "round", "scalbln")
    FOUR("scalbn", "sin", "sinh", "sqrt") BOTH("tan") BOTH("tanh") BOTH("tgamma") BOTH("trunc")
    IN_STD("abs") IN_STD("isfinite") IN_STD("isinf") IN_STD("isnan") IN_STD("signbit"));

static const char stddef_h[] = HEADER("STDDEF",
    DEFINE("offsetof(type, member)", "((size_t)__INTADDR__(&((type *)0)->member))")
    IN_STD("size_t") IN_STD("ptrdiff_t") TYPE("nullptr_t", "decltype(nullptr)"));

static const struct {
    const char *names[2];
    const char *text;
} all[] = {
    {{"stdint.h", "cstdint"}, stdint_h},
    {{"limits.h", "climits"}, limits_h},
    {{"float.h", "cfloat"}, float_h},
    {{"math.h", "cmath"}, math_h},
    {{"stddef.h", "cstddef"}, stddef_h},
    {{"stdio.h", "cstdio"}, IN_STD("printf")},
    {{"stdlib.h", "cstdlib"}, IN_STD("malloc") IN_STD("free") IN_STD("abs") IN_STD("size_t")},
    {{"string.h", "cstring"}, IN_STD("memcpy") IN_STD("memset") IN_STD("size_t")},
    {{"assert.h", "cassert"}, "\n"},
    {{"stdbool.h", "cstdbool"}, "\n"},
};

/* clang-format on */

/* nvcc defines INFINITY and NAN for a source that includes nothing. */
#define IMPLICIT "gpumem_implicit.h"
static const char implicit_h[] = HEADER("IMPLICIT", NOT_FINITE);

_Static_assert(2 * GM_COUNT(all) + 1 <= GM_MOST_C_HEADERS, "each must fit under both its names");

/* False if it is there already. */
static bool add(gm_c_headers *headers, const char *name, const char *text) {
    for (int i = 0; i < headers->count; i++) {
        if (strcmp(headers->names[i], name) == 0) {
            return false;
        }
    }
    headers->names[headers->count] = name;
    headers->texts[headers->count++] = text;
    return true;
}

void gm_c_headers_begin(gm_c_headers *headers, const gm_paths *toolkit_folders) {
    headers->count = 0;
    for (size_t folder = 0; folder < toolkit_folders->count; folder++) {
        for (size_t i = 0; i < GM_COUNT(all); i++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/%s", toolkit_folders->items[folder], all[i].names[0]);
            if (access(path, F_OK) == 0) {
                add(headers, all[i].names[0], all[i].text);
            }
        }
    }
}

bool gm_c_headers_add_missing(gm_c_headers *headers, const char *log, const char **option) {
    for (size_t i = 0; i < 2 * GM_COUNT(all); i++) {
        const char *name = all[i / 2].names[i % 2];
        char complaint[48];
        snprintf(complaint, sizeof complaint, "open source file \"%s\"", name);
        if (strstr(log, complaint)) {
            return add(headers, name, all[i / 2].text);
        }
    }
    *option = "--pre-include=" IMPLICIT;
    return (strstr(log, "\"INFINITY\" is undefined") || strstr(log, "\"NAN\" is undefined")) &&
           add(headers, IMPLICIT, implicit_h);
}

bool gm_c_headers_describe(gm_buffer *description) {
    bool added = gm_buffer_append(description, implicit_h, sizeof implicit_h);
    for (size_t i = 0; added && i < GM_COUNT(all); i++) {
        added = gm_buffer_append(description, all[i].text, strlen(all[i].text) + 1);
    }
    return added;
}
