/* Borrowed strings, and UTF-8. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A string that someone else owns. It may contain NULs, and need not end in one. */
typedef struct {
    const char *data;
    size_t length;
} gm_text;

#define GM_TEXT(literal) ((gm_text){(literal), sizeof(literal) - 1})

/* The two arguments for a "%.*s" in a message. A long text is truncated, to leave room for the
 * rest. */
#define GM_TEXT_ARGS(text) (int)gm_text_prefix((text), 300), (text).data

gm_text gm_text_of(const char *string);
bool gm_text_equals(gm_text text, const char *string);

/* Ignores the case of ASCII letters, whatever the locale. */
bool gm_text_equals_folded(gm_text text, const char *string);

/* Returns true if `set` contains the byte. It never contains NUL. */
bool gm_is_one_of(char byte, const char *set);

/* Removes the bytes that are in `set` from both ends. */
gm_text gm_text_strip(gm_text text, const char *set);

/* The length of the longest prefix within `limit` bytes that splits no character. */
size_t gm_text_prefix(gm_text text, size_t limit);

/* If `data` is longer than `limit` bytes, truncates it in place and ends it with an ellipsis.
 * Returns the new length. */
size_t gm_text_shorten(char *data, size_t length, size_t limit);

/* The length of the valid UTF-8 character that starts `text`, or 0 if none does. */
size_t gm_text_character(gm_text text);

/* Replaces control characters and bytes that are not UTF-8 with '?', so that the text cannot steer
 * a terminal. */
void gm_text_disarm(char *text, size_t length);
