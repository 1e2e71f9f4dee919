/* Whole numbers as programs and spreadsheets write them. A spelling that has two readings, or that
 * may have lost digits, is refused. Each function returns NULL, or the end of a sentence that
 * starts with the text: "is negative". The locale plays no part. */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* Reads "1024", "0x400", "1024.0", "1.024e3" or "1 048 576". "1,024" is read only if `comma_groups`
 * says that a comma cannot be the decimal mark. */
const char *gm_parse_unsigned(gm_text text, bool comma_groups, uint64_t *value);
const char *gm_parse_signed(gm_text text, bool comma_groups, int64_t *value);

/* Hexadecimal digits with or without "0x", or C's "(nil)". */
const char *gm_parse_hexadecimal(gm_text text, uint64_t *value);
