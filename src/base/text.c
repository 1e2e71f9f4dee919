#include "base/text.h"

#include <stdint.h>
#include <string.h>

gm_text gm_text_of(const char *string) {
    return (gm_text){string, strlen(string)};
}

bool gm_text_equals(gm_text text, const char *string) {
    return text.length == strlen(string) &&
           (text.length == 0 || memcmp(text.data, string, text.length) == 0);
}

static int fold(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool gm_text_equals_folded(gm_text text, const char *string) {
    if (text.length != strlen(string)) {
        return false;
    }
    for (size_t i = 0; i < text.length; i++) {
        if (fold(text.data[i]) != fold(string[i])) {
            return false;
        }
    }
    return true;
}

bool gm_is_one_of(char byte, const char *set) {
    return byte != '\0' && strchr(set, byte) != NULL;
}

gm_text gm_text_strip(gm_text text, const char *set) {
    while (text.length > 0 && gm_is_one_of(text.data[0], set)) {
        text.data++;
        text.length--;
    }
    while (text.length > 0 && gm_is_one_of(text.data[text.length - 1], set)) {
        text.length--;
    }
    return text;
}

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

size_t gm_text_prefix(gm_text text, size_t limit) {
    if (text.length <= limit) {
        return text.length;
    }
    size_t end = limit;
    while (end > 0 && limit - end < 3 && is_continuation(text.data[end])) {
        end--;
    }
    return end;
}

size_t gm_text_shorten(char *data, size_t length, size_t limit) {
    static const char ellipsis[] = {'\xE2', '\x80', '\xA6'};
    if (length <= limit) {
        return length;
    }
    size_t kept = gm_text_prefix((gm_text){data, length}, limit - sizeof ellipsis);
    memcpy(data + kept, ellipsis, sizeof ellipsis);
    return kept + sizeof ellipsis;
}

size_t gm_text_character(gm_text text) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text.length == 0) {
        return 0;
    }
    unsigned char lead = (unsigned char)text.data[0];
    if (lead < 0x80) {
        return 1;
    }
    size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC0 || lead > 0xF4 || length > text.length) {
        return 0;
    }
    uint32_t point = lead & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(text.data[i])) {
            return 0;
        }
        point = point << 6 | ((unsigned char)text.data[i] & 0x3FU);
    }
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point < smallest[length] || point > 0x10FFFF || surrogate ? 0 : length;
}

void gm_text_disarm(char *text, size_t length) {
    for (size_t i = 0, step; i < length; i += step) {
        const unsigned char *at = (const unsigned char *)text + i;
        step = gm_text_character((gm_text){text + i, length - i});
        /* C2 80 to C2 9F are controls too. */
        if (step == 0 || at[0] < ' ' || at[0] == 0x7F || (at[0] == 0xC2 && at[1] < 0xA0)) {
            text[i] = '?';
            step = 1;
        }
    }
}
