/* Parses whole numbers as programs and spreadsheets write them, whatever the locale. It rejects a
 * spelling that is ambiguous or may have lost digits. Each function returns NULL on success, or
 * else a reason that can follow the text in a message, such as "is negative". */
#pragma once

#include <stdint.h>

#include "base/text.h"

/* Reads "1024", "0x400", "1024.0", "1.024e3" or "1 048 576". "1,024" is read only if `comma_groups`
 * says that a comma cannot be the decimal mark. */
const char *gm_parse_unsigned(gm_text text, bool comma_groups, uint64_t *value);
const char *gm_parse_signed(gm_text text, bool comma_groups, int64_t *value);

/* Reads hexadecimal digits with or without "0x", or the "(nil)" that printf writes for NULL. */
const char *gm_parse_hexadecimal(gm_text text, uint64_t *value);
