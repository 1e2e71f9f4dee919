/* A decimal number is rewritten as plain digits for strtoull. strtod would follow the locale, and
 * would hide lost digits. */
#include "format/number.h"

#include <errno.h>
#include <stdlib.h>

#include "base/size.h"
#include "format/scan.h"

#define DIGITS "0123456789"

static const char not_a_number[] = "is not a whole number";
static const char too_large[] = "is too large";

typedef char spelling[80];

static const char *copy(gm_text text, spelling out) {
    text = gm_text_trim(text);
    if (text.length == 0) {
        return "is empty";
    }
    if (text.length >= sizeof(spelling) || memchr(text.data, '\0', text.length) != NULL) {
        return not_a_number;
    }
    memcpy(out, text.data, text.length);
    out[text.length] = '\0';
    return NULL;
}

static const char *convert(const char *digits, int base, uint64_t *value) {
    errno = 0;
    *value = strtoull(digits, NULL, base);
    return errno == ERANGE ? too_large : NULL;
}

static bool has_hexadecimal_prefix(const char *text) {
    return text[0] == '0' && gm_is_one_of(text[1], "xX");
}

static const char *parse_hexadecimal(const char *text, uint64_t *value) {
    text += has_hexadecimal_prefix(text) ? 2 : 0;
    if (text[0] == '\0' || text[strspn(text, DIGITS "abcdefABCDEF")] != '\0') {
        return "is not a hexadecimal number";
    }
    return convert(text, 16, value);
}

const char *gm_parse_hexadecimal(gm_text text, uint64_t *value) {
    spelling own;
    const char *problem =
        copy(gm_text_equals_folded(gm_text_trim(text), "(nil)") ? GM_TEXT("0") : text, own);
    return problem ? problem : parse_hexadecimal(own, value);
}

/* Removes the marks between thousands from `rest`, which follows the first digits. */
static const char *join_groups(char *rest, bool comma_groups) {
    static const char *const marks[] = {",", ".", " ", "\xC2\xA0", "\xE2\x80\xAF"};
    if (strlen(rest) == 4 && strspn(rest + 1, DIGITS) == 3 &&
        (rest[0] == '.' || (rest[0] == ',' && !comma_groups))) {
        return "could be a fraction or thousands; write it as plain digits";
    }
    const char *first = rest;
    for (size_t i = 0; i < GM_COUNT(marks) && rest == first; i++) {
        size_t length = strlen(marks[i]);
        while (strncmp(rest, marks[i], length) == 0 && strspn(rest + length, DIGITS) == 3) {
            memmove(rest, rest + length, strlen(rest + length) + 1);
            rest += 3;
        }
    }
    return NULL;
}

/* Numerical tools write 4096 as 4.096000e+03, which is exact. A spreadsheet writes 4.10E+03, which
 * is not: so the fraction must spell out every digit, of a number that a float can hold. */
static const char *parse_decimal(char *text, bool comma_groups, uint64_t *value) {
    static const char lost[] = "has an exponent, so digits may be lost; write it as plain digits";
    size_t whole = strspn(text, DIGITS);
    bool has_exponent = strpbrk(text + whole, "eE") != NULL;
    bool may_group = whole >= 1 && whole <= 3 && text[0] != '0' && !has_exponent;
    const char *problem = may_group ? join_groups(text + whole, comma_groups) : NULL;
    char *point = text + strspn(text, DIGITS);
    char *fraction = point + gm_is_one_of(*point, ".,");
    size_t places = strspn(fraction, DIGITS);
    char *end = fraction + places;
    size_t shift = 0;
    if (gm_is_one_of(end[0], "eE") && strspn(end + 1 + (end[1] == '+'), DIGITS) > 0) {
        shift = strtoull(end + 1, &end, 10);
    }
    if (problem != NULL || whole == 0 || *end != '\0') {
        return problem ? problem : not_a_number;
    }
    if (shift > places || shift + strspn(fraction + shift, "0") < places) {
        return shift > places ? lost : not_a_number;
    }
    memmove(point, fraction, shift);
    point[shift] = '\0';
    problem = convert(text, 10, value);
    return has_exponent && *value >> 53 ? lost : problem;
}

static const char *parse(gm_text text, bool comma_groups, bool *negative, uint64_t *magnitude) {
    spelling own;
    const char *problem = copy(text, own);
    if (problem != NULL) {
        return problem;
    }
    *negative = own[0] == '-';
    char *digits = own + gm_is_one_of(own[0], "+-");
    return has_hexadecimal_prefix(digits) ? parse_hexadecimal(digits, magnitude)
                                          : parse_decimal(digits, comma_groups, magnitude);
}

const char *gm_parse_unsigned(gm_text text, bool comma_groups, uint64_t *value) {
    bool negative = false;
    const char *problem = parse(text, comma_groups, &negative, value);
    return problem == NULL && negative ? "is negative" : problem;
}

const char *gm_parse_signed(gm_text text, bool comma_groups, int64_t *value) {
    bool negative = false;
    uint64_t magnitude = 0;
    const char *problem = parse(text, comma_groups, &negative, &magnitude);
    if (problem != NULL || magnitude > INT64_MAX) {
        return problem ? problem : too_large;
    }
    *value = negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return NULL;
}
