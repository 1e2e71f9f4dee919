#include "format/scan.h"

#define NO_BREAK_SPACE GM_TEXT("\xC2\xA0")

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

gm_text gm_text_trim(gm_text text) {
    while (text.length > 0) {
        if (is_space(text.data[0])) {
            text = gm_text_from(text, 1);
        } else if (is_space(text.data[text.length - 1])) {
            text.length--;
        } else if (gm_text_starts_with(text, NO_BREAK_SPACE)) {
            text = gm_text_from(text, NO_BREAK_SPACE.length);
        } else if (gm_text_ends_with(text, NO_BREAK_SPACE)) {
            text.length -= NO_BREAK_SPACE.length;
        } else {
            break;
        }
    }
    return text;
}

gm_text gm_text_take_line(gm_text *rest) {
    gm_text line = {rest->data, 0};
    while (line.length < rest->length && line.data[line.length] != '\n' &&
           line.data[line.length] != '\r') {
        line.length++;
    }
    *rest = gm_text_from(*rest, line.length);
    if (rest->length > 0) {
        *rest = gm_text_from(*rest, gm_text_starts_with(*rest, GM_TEXT("\r\n")) ? 2 : 1);
    }
    return line;
}

gm_excerpt gm_text_excerpt(gm_text text) {
    enum {
        LONGEST = 80
    };
    gm_excerpt excerpt;
    size_t used = 0;
    while (used < text.length && used <= LONGEST) {
        size_t length = gm_text_character(gm_text_from(text, used));
        unsigned char lead = (unsigned char)text.data[used];
        bool is_c1 = length == 2 && lead == 0xC2 && (unsigned char)text.data[used + 1] < 0xA0;
        if (length == 0 || lead < ' ' || lead == 0x7F || is_c1) {
            excerpt.text[used++] = '?';
        } else {
            memcpy(excerpt.text + used, text.data + used, length);
            used += length;
        }
    }
    excerpt.text[gm_text_shorten(excerpt.text, used, LONGEST)] = '\0';
    return excerpt;
}
