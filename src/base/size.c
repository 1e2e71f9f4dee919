#include "base/size.h"

#include <inttypes.h>
#include <stdio.h>

__extension__ typedef unsigned __int128 wide;

static const struct {
    const char *name;
    uint64_t bytes;
} units[] = {
    {"", 1},
    {"b", 1},
    {"kib", GM_KIB},
    {"mib", GM_MIB},
    {"gib", GM_GIB},
    {"tib", GM_GIB << 10},
    {"pib", GM_GIB << 20},
    {"kb", 1000},
    {"mb", 1000000},
    {"gb", 1000000000},
    {"tb", 1000000000000},
    {"pb", 1000000000000000},
};

static uint64_t unit_bytes(gm_text name) {
    for (size_t i = 0; i < GM_COUNT(units); i++) {
        if (gm_text_equals_folded(name, units[i].name)) {
            return units[i].bytes;
        }
    }
    return 0;
}

const char *gm_size_parse(gm_text text, uint64_t *bytes) {
    text = gm_text_strip(text, " ");
    const char *at = text.data;
    const char *end = at + text.length;
    wide number = 0;
    wide divisor = 1;
    int digits = 0;
    bool in_fraction = false;
    for (; at < end && ((*at >= '0' && *at <= '9') || (*at == '.' && !in_fraction)); at++) {
        if (*at == '.') {
            in_fraction = true;
            continue;
        }
        if (++digits > 22) {
            return "it has too many digits";
        }
        number = number * 10 + (unsigned)(*at - '0');
        divisor *= in_fraction ? 10 : 1;
    }
    if (digits == 0) {
        return at < end && *at == '-' ? "it is negative" : "it does not start with a number";
    }
    uint64_t unit = unit_bytes(gm_text_strip((gm_text){at, (size_t)(end - at)}, " "));
    if (unit == 0) {
        return "the unit must be B, KiB, MiB, GiB, TiB, kB, MB, GB or TB";
    }
    if (unit == 1 && number % divisor != 0) {
        return "it is not a whole number of bytes";
    }
    wide total = (number * unit + divisor / 2) / divisor;
    if (total > GM_SIZE_MAX) {
        return "it is too large";
    }
    *bytes = (uint64_t)total;
    return NULL;
}

gm_size_words gm_size_format(uint64_t bytes) {
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned scale = bytes == 0 ? 0 : (63U - (unsigned)__builtin_clzll(bytes)) / 10;
    wide unit = (wide)1 << (10 * scale);
    unsigned hundredths = (unsigned)(((wide)bytes * 100 + unit / 2) / unit) % 1000000;
    unsigned whole = hundredths / 100;
    unsigned fraction = hundredths % 100;
    gm_size_words words;
    if (fraction == 0) {
        snprintf(words.text, sizeof words.text, "%u %s", whole, names[scale]);
    } else if (fraction % 10 == 0) {
        snprintf(words.text, sizeof words.text, "%u.%u %s", whole, fraction / 10, names[scale]);
    } else {
        snprintf(words.text, sizeof words.text, "%u.%02u %s", whole, fraction, names[scale]);
    }
    return words;
}
