#include "format/number.h"

#include "base/size.h"
#include "format/scan.h"

static const char not_a_number[] = "is not a whole number";
static const char too_large[] = "is too large";

int gm_hexadecimal_digit(char digit) {
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

static bool has_hexadecimal_prefix(gm_text text) {
    return text.length > 2 && text.data[0] == '0' && (text.data[1] | 0x20) == 'x';
}

const char *gm_parse_hexadecimal(gm_text text, uint64_t *value) {
    text = gm_text_trim(text);
    *value = 0;
    if (text.length == 0) {
        return "is empty";
    }
    if (text.data[0] == '(' && gm_text_equals_folded(text, "(nil)")) {
        return NULL;
    }
    for (size_t i = has_hexadecimal_prefix(text) ? 2 : 0; i < text.length; i++) {
        int digit = gm_hexadecimal_digit(text.data[i]);
        if (digit < 0) {
            return "is not a hexadecimal number";
        }
        if (*value >> 60 != 0) {
            return too_large;
        }
        *value = *value << 4 | (uint64_t)digit;
    }
    return NULL;
}

static size_t count_digits(gm_text text) {
    size_t count = 0;
    while (count < text.length && text.data[count] >= '0' && text.data[count] <= '9') {
        count++;
    }
    return count;
}

/* Moves `count` digits from the start of `rest` to the end of `value`. False on overflow. */
static bool take_digits(gm_text *rest, size_t count, uint64_t *value) {
    for (size_t i = 0; i < count; i++) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, (unsigned)(rest->data[i] - '0'), value)) {
            return false;
        }
    }
    *rest = gm_text_from(*rest, count);
    return true;
}

static bool starts_group(gm_text text, gm_text mark) {
    return gm_text_starts_with(text, mark) && count_digits(gm_text_from(text, mark.length)) == 3;
}

/* The thousands separator that starts `text`, if three digits follow it; else empty. */
static gm_text group_mark(gm_text text) {
    static const char *const marks[] = {
        ",", ".", " ", "'", "_", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99",
    };
    for (size_t i = 0; i < GM_COUNT(marks); i++) {
        if (starts_group(text, gm_text_of(marks[i]))) {
            return gm_text_of(marks[i]);
        }
    }
    return GM_TEXT("");
}

static const char *take_groups(gm_text *rest, bool comma_groups, uint64_t *value) {
    gm_text mark = group_mark(*rest);
    if (mark.length == 0) {
        return NULL;
    }
    bool may_be_decimal = mark.data[0] == '.' || (mark.data[0] == ',' && !comma_groups);
    if (may_be_decimal && rest->length == mark.length + 3) {
        return "could be a fraction or thousands; write it as plain digits";
    }
    while (starts_group(*rest, mark)) {
        *rest = gm_text_from(*rest, mark.length);
        if (!take_digits(rest, 3, value)) {
            return too_large;
        }
    }
    return NULL;
}

/* Takes a decimal mark and its digits off `rest`, and gives the digits. */
static gm_text take_fraction(gm_text *rest) {
    if (rest->length < 2 || (rest->data[0] != '.' && rest->data[0] != ',')) {
        return GM_TEXT("");
    }
    gm_text digits = {rest->data + 1, count_digits(gm_text_from(*rest, 1))};
    *rest = gm_text_from(*rest, 1 + digits.length);
    return digits;
}

static bool starts_exponent(gm_text text) {
    return text.length > 1 && (text.data[0] | 0x20) == 'e';
}

/* Numerical tools write 4096 as 4.096000e+03, which is exact. A spreadsheet writes 4.10E+03, which
 * is not: so the fraction must spell out every digit, of a number that a float can hold. */
static const char *apply_exponent(gm_text text, gm_text *fraction, uint64_t *value) {
    text = gm_text_from(text, text.data[1] == '+' ? 2 : 1);
    uint64_t exponent = 0;
    if (text.length == 0 || !take_digits(&text, count_digits(text), &exponent) || text.length > 0) {
        return not_a_number;
    }
    if (exponent > fraction->length || !take_digits(fraction, exponent, value) || *value >> 53) {
        return "has an exponent, so digits may be lost; write it as plain digits";
    }
    return NULL;
}

static const char *check_zeros(gm_text fraction) {
    for (size_t i = 0; i < fraction.length; i++) {
        if (fraction.data[i] != '0') {
            return not_a_number;
        }
    }
    return NULL;
}

/* Reads what follows the first run of digits. */
static const char *parse_tail(gm_text tail, bool may_group, bool comma_groups, uint64_t *value) {
    gm_text rest = tail;
    gm_text fraction = take_fraction(&rest);
    const char *problem = NULL;
    if (starts_exponent(rest)) {
        problem = apply_exponent(rest, &fraction, value);
        return problem ? problem : check_zeros(fraction);
    }
    problem = may_group ? take_groups(&tail, comma_groups, value) : NULL;
    fraction = take_fraction(&tail);
    return problem ? problem : tail.length > 0 ? not_a_number : check_zeros(fraction);
}

static const char *parse_magnitude(gm_text text, bool comma_groups, uint64_t *value) {
    if (has_hexadecimal_prefix(text)) {
        return gm_parse_hexadecimal(text, value);
    }
    size_t digits = count_digits(text);
    *value = 0;
    if (digits == 0) {
        return not_a_number;
    }
    if (!take_digits(&text, digits, value)) {
        return too_large;
    }
    if (text.length == 0) {
        return NULL;
    }
    return parse_tail(text, digits <= 3 && *value > 0, comma_groups, value);
}

static const char *parse(gm_text text, bool comma_groups, bool *negative, uint64_t *magnitude) {
    text = gm_text_trim(text);
    if (text.length == 0) {
        return "is empty";
    }
    *negative = text.data[0] == '-';
    bool has_sign = *negative || text.data[0] == '+';
    return parse_magnitude(gm_text_from(text, has_sign ? 1 : 0), comma_groups, magnitude);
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
