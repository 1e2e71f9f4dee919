#include "format/skim.h"

#include "format/scan.h"

static bool is_space(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

/* Takes white space, and then `byte` if that is next. */
static bool take_byte(gm_skim *skim, char byte) {
    size_t at = 0;
    while (at < skim->rest.length && is_space(skim->rest.data[at])) {
        at++;
    }
    bool found = at < skim->rest.length && skim->rest.data[at] == byte;
    skim->rest = gm_text_from(skim->rest, at + found);
    return found;
}

gm_skim gm_skim_open(gm_text text) {
    gm_skim skim = {.rest = text};
    skim.closer = take_byte(&skim, '{') ? '}' : ']';
    skim.is_broken = skim.closer == ']' && !take_byte(&skim, '[');
    return skim;
}

/* The position of the quote that closes the string at `at`; the length or more if none does. */
static size_t end_of_string(gm_text text, size_t at) {
    for (at++; at < text.length && text.data[at] != '"'; at++) {
        at += text.data[at] == '\\';
    }
    return at;
}

gm_text gm_skim_take(gm_skim *skim) {
    gm_text text = skim->rest;
    size_t at = 0;
    for (size_t depth = 0; at < text.length; at++) {
        char byte = text.data[at];
        bool closes = byte == '}' || byte == ']';
        if (depth == 0 && (closes || byte == ',' || byte == ':' || is_space(byte))) {
            break;
        }
        at = byte == '"' ? end_of_string(text, at) : at;
        depth = depth + (byte == '{' || byte == '[') - closes;
    }
    /* At least the container's own end must follow. */
    skim->is_broken |= at == 0 || at >= text.length;
    at = at < text.length ? at : text.length;
    skim->rest = gm_text_from(text, at);
    return (gm_text){text.data, at};
}

bool gm_skim_next(gm_skim *skim) {
    take_byte(skim, ',');
    if (skim->is_broken || take_byte(skim, skim->closer)) {
        return false;
    }
    if (skim->closer == '}') {
        gm_text key = gm_skim_take(skim);
        skim->is_broken |= key.length < 2 || key.data[0] != '"' || !take_byte(skim, ':');
        skim->key = skim->is_broken ? key : (gm_text){key.data + 1, key.length - 2};
        skim->is_broken |= take_byte(skim, ',');
    }
    return !skim->is_broken;
}
